//! Watches the time, the memory, and the processes that the tracer cannot count.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;

use super::cgroup::Cgroup;
use super::{memory, stderr};
use crate::debug::OrLog;
use crate::policy::Limits;
use crate::session::Session;
use crate::supervisor::process::{Membership, Processes};
use crate::supervisor::trace::{Notice, Tracer, Traps};
use crate::sys::ids::Pid;
use crate::sys::process::kill;
use crate::sys::procfs::{self, Summary};
use crate::text;

/// The status that `timeout` gives. The agent's own may be 0.
const OUT_OF_TIME: i32 = 124;
/// How long the agent has between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// About as many bytes a second as a process can fill.
const FASTEST_GROWTH: f64 = 4e9;
/// The monitor sleeps at least this many times as long as it works.
const REST: u32 = 10;

pub struct Monitor {
    session: Arc<Session>,
    processes: Arc<Processes>,
    limits: Limits,
    tracer: OnceLock<Weak<Tracer>>,
    has_untraced: AtomicBool,
    is_out_of_time: AtomicBool,
    /// Held while the thread works.
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    cgroup: Option<Cgroup>,
    memory_kills: u64,
    /// When the agent gets its next signal.
    deadline: Option<Instant>,
    has_thread: bool,
    is_over: bool,
}

impl Monitor {
    /// The run's cgroup, if its policy sets limits that need one and guard may make it.
    pub fn prepare(session: &Session) -> Option<Cgroup> {
        let limits = &session.context.policy.limits;
        limits.memory_mb.or(limits.processes)?;
        let cgroup = Cgroup::create(limits).or_log()?;
        session.context.workspace.protect(&cgroup.parent);
        Some(cgroup)
    }

    pub fn new(session: &Arc<Session>, processes: &Arc<Processes>) -> Arc<Self> {
        Arc::new(Self {
            session: session.clone(),
            processes: processes.clone(),
            limits: session.context.policy.limits,
            tracer: OnceLock::new(),
            has_untraced: false.into(),
            is_out_of_time: false.into(),
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Puts the agent, which waits in its first exec, under the tracer and the limits.
    pub fn start_tracer(
        self: &Arc<Self>,
        traps: Traps,
        cgroup: Option<Cgroup>,
    ) -> anyhow::Result<Arc<Tracer>> {
        let (monitor, Processes { agent, leader, .. }) = (self.clone(), &*self.processes);
        let notify = Box::new(move |notice| monitor.notice(notice));
        let tracer = Tracer::start(*agent, *leader, traps, self.limits.most_processes(), notify);
        let tracer = tracer.context("cannot start a thread")?;
        self.tracer.get_or_init(|| Arc::downgrade(&tracer));
        let mut state = self.state.lock();
        state.cgroup = cgroup.filter(|it| it.add(self.processes.agent).or_log().is_some());
        state.deadline = self.limits.time().map(|time| Instant::now() + time);
        if state.deadline.is_some() || self.limits.memory_mb.is_some() {
            self.wake(&mut state).context("cannot watch the limits")?;
        }
        Ok(tracer)
    }

    /// Takes in what the tracer has seen.
    fn notice(self: &Arc<Self>, notice: Notice) {
        let limit = self.limits.most_processes();
        match notice {
            Notice::Refused(tid) => {
                let text = format!(
                    "a new process was refused: the run was at its limit of {limit} processes and threads; see [limits] processes"
                );
                self.session.records.warn(tid.0, "limit.processes", &text);
            }
            Notice::Storm => self.report_storm(),
            Notice::Untraced if self.has_untraced.swap(true, SeqCst) => {}
            Notice::Untraced => _ = self.wake(&mut self.state.lock()).or_log(),
        }
    }

    /// The agent has ended, and its id may soon be another's.
    pub fn agent_ended(&self) {
        self.state.lock().deadline = None;
    }

    /// Every process has ended. Returns the run's status if that was for want of time.
    pub fn finish(&self) -> Option<ExitStatus> {
        let mut state = self.state.lock();
        self.report_memory_kills(&mut state);
        (state.is_over, state.cgroup) = (true, None);
        self.changed.notify_all();
        let status = ExitStatus::from_raw(OUT_OF_TIME << 8);
        self.is_out_of_time.load(SeqCst).then_some(status)
    }

    fn wake(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        if !state.has_thread {
            let monitor = self.clone();
            let builder = std::thread::Builder::new().name("guard-limits".into());
            builder.spawn(move || monitor.watch())?;
            state.has_thread = true;
        }
        self.changed.notify_all();
        Ok(())
    }

    fn watch(&self) {
        let mut state = self.state.lock();
        while !state.is_over {
            let start = Instant::now();
            let pauses = [self.check_memory(&mut state), self.check_untraced(&state)];
            let pause = pauses.into_iter().flatten().min();
            let pause = pause.map(|pause| pause.max(start.elapsed() * REST));
            let until = pause.map(|pause| Instant::now() + pause);
            self.check_time(&mut state);
            match until.into_iter().chain(state.deadline).min() {
                Some(until) => _ = self.changed.wait_until(&mut state, until),
                None => self.changed.wait(&mut state),
            }
        }
    }

    fn check_time(&self, state: &mut State) {
        if state.deadline.take_if(|it| *it <= Instant::now()).is_none() {
            return;
        }
        let agent = self.processes.agent;
        if self.is_out_of_time.swap(true, SeqCst) {
            kill(agent, libc::SIGKILL).or_log();
            return;
        }
        let minutes = self.limits.minutes.map_or(0.0, |minutes| minutes.0);
        let text =
            format!("the run was ended at its limit of {minutes} minutes; see [limits] minutes");
        self.report(agent, "limit.time", &text);
        kill(agent, libc::SIGTERM)
            .and(kill(agent, libc::SIGCONT))
            .or_log();
        state.deadline = Some(Instant::now() + GRACE);
    }

    /// Kills the largest process if all together are over the limit. Returns when to look again.
    fn check_memory(&self, state: &mut State) -> Option<Duration> {
        let limit = self.limits.memory_bytes()?;
        if state.cgroup.is_some() {
            self.report_memory_kills(state);
            return Some(LONGEST_PAUSE);
        }
        let members = self.members();
        let mut used: u64 = members.iter().copied().map(memory::at_most).sum();
        if used > limit {
            let shares = members.iter().map(|&pid| (memory::share(pid), pid.0));
            let shares: Vec<_> = shares.collect();
            used = shares.iter().map(|(share, _)| share).sum();
            self.kill_largest(shares, used.saturating_sub(limit));
        }
        let soonest = Duration::from_secs_f64(limit.saturating_sub(used) as f64 / FASTEST_GROWTH);
        Some(soonest.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    fn kill_largest(&self, mut shares: Vec<(u64, u32)>, mut excess: u64) {
        shares.sort_unstable();
        while excess > 0
            && let Some((share, pid)) = shares.pop()
        {
            excess = excess.saturating_sub(share);
            if let Ok(Summary { name, .. }) = Summary::of(Pid(pid)) {
                self.report_memory(Pid(pid), &name);
                kill(Pid(pid), libc::SIGKILL).or_log();
            }
        }
    }

    fn report_memory_kills(&self, state: &mut State) {
        let kills = state.cgroup.as_ref().map_or(0, Cgroup::memory_kills);
        if kills > std::mem::replace(&mut state.memory_kills, kills) {
            self.report_memory(Pid(0), "a process");
        }
    }

    fn report_memory(&self, pid: Pid, what: &str) {
        if let Some(limit) = self.limits.memory_mb {
            let text = format!(
                "{what} was killed: the run was over its limit of {limit} MB of memory; see [limits] memory_mb"
            );
            self.report(pid, "limit.memory", &text);
        }
    }

    /// A process under a debugger, or one that has asked not to be traced, forks unseen.
    fn check_untraced(&self, state: &State) -> Option<Duration> {
        if !self.has_untraced.load(SeqCst) || state.cgroup.is_some() {
            return None;
        }
        let limit = self.limits.most_processes();
        let threads = |pid| Summary::of(pid).map_or(0, |summary| summary.threads as usize);
        if threads_on_machine().is_none_or(|all| all > limit)
            && self.members().into_iter().map(threads).sum::<usize>() > limit
        {
            self.end_untraced();
        }
        Some(LONGEST_PAUSE / 4)
    }

    /// Stops them all first: otherwise each one that is killed makes room for another.
    fn end_untraced(&self) {
        const MOST_ROUNDS: usize = 100;
        let mut stopped = FxHashSet::default();
        for _ in 0..MOST_ROUNDS {
            let before = stopped.len();
            for pid in procfs::processes() {
                if !stopped.contains(&pid) && !self.is_traced(pid) && self.is_member(pid) {
                    kill(pid, libc::SIGSTOP).or_log();
                    stopped.insert(pid);
                }
            }
            if stopped.len() == before {
                break;
            }
        }
        if !stopped.is_empty() {
            self.report_storm();
        }
        for pid in stopped {
            kill(pid, libc::SIGKILL).or_log();
        }
    }

    fn report_storm(&self) {
        let limit = self.limits.most_processes();
        let text = format!(
            "a fork storm was stopped at the limit of {limit} processes and threads, and those that forked were killed; see [limits] processes"
        );
        self.report(Pid(0), "limit.storm", &text);
    }

    fn members(&self) -> Vec<Pid> {
        let has_untraced = self.has_untraced.load(SeqCst);
        procfs::processes()
            .filter(|&pid| self.is_traced(pid) || has_untraced && self.is_member(pid))
            .collect()
    }

    fn is_traced(&self, pid: Pid) -> bool {
        let tracer = self.tracer.get().and_then(Weak::upgrade);
        tracer.is_some_and(|tracer| tracer.traces(pid.into()))
    }

    fn is_member(&self, pid: Pid) -> bool {
        self.processes.membership(pid) == Ok(Membership::InRun)
    }

    /// Says it at once, since what is killed cannot, and again in the closing summary.
    fn report(&self, pid: Pid, id: &str, text: &str) {
        self.session.records.warn(pid.0, id, text);
        let line = format!("guard: {}\n", text::show(text));
        if stderr::tell(pid, line.as_bytes()).is_err() {
            text::stderr::write(line.as_bytes());
        }
    }
}

/// From `/proc/loadavg`, whose fourth word is `RUNNING/ALL`.
fn threads_on_machine() -> Option<usize> {
    let text = std::fs::read_to_string("/proc/loadavg").ok()?;
    text.split_once('/')?.1.split(' ').next()?.parse().ok()
}
