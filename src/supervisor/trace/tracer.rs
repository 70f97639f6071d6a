//! The tracer's thread, and what guard's other threads can ask of it.

use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

use super::births::{self, Births, Half};
use super::debuggers::Debuggers;
use super::quota::{Notice, Quota};
use super::signals::{Traps, socket_of};
use super::stopped::Stopped;
use super::traced::{Serial, Traced, Tracing, collect_stop};
use crate::debug::OrLog;
use crate::request::Programs;
use crate::sys::ids::{Pid, Tid};

use crate::sys::process::{self, Event};

use crate::sys::ptrace::{self, Stop};

use crate::sys::registers::Syscall;
use crate::sys::signals;

type Notify = Box<dyn Fn(Notice) + Send + Sync>;
type Job = Box<dyn FnOnce(&Arc<Tracer>) + Send>;
/// Gets the process, stopped before its first instruction, or `None` if the exec has failed.
pub(super) type ExecCheck = Box<dyn FnOnce(Option<Hold>) + Send>;

pub struct Tracer {
    /// Guard's own child.
    pub(super) leader: Pid,
    pub(super) leader_status: OnceLock<ExitStatus>,
    traps: Traps,
    pub(super) threads: Mutex<FxHashMap<Tid, Traced>>,
    /// A thread is being kept in a stop, or has left the table.
    pub(super) changed: Condvar,
    pub(super) births: Mutex<Births>,
    pub(super) quota: Mutex<Quota>,
    pub(super) notify: Notify,
    /// The new threads that are over the limit, each with what lets its maker go on.
    pub(super) refused: Mutex<FxHashMap<Tid, Box<dyn FnOnce() + Send>>>,
    next_hold: AtomicU64,
    pub(super) execs: Mutex<FxHashMap<Tid, ExecCheck>>,
    pub debuggers: Debuggers,
    jobs: Sender<Job>,
    own_thread: OnceLock<Tid>,
    is_stopped: AtomicBool,
}

impl Tracer {
    /// Starts tracing `agent`, which is waiting in its first exec. The run may have `limit`
    /// threads, and `notify` hears what comes of that.
    pub fn start(
        agent: Pid,
        leader: Pid,
        traps: Traps,
        limit: usize,
        notify: Notify,
    ) -> std::io::Result<Arc<Self>> {
        let (jobs, queue) = mpsc::channel();
        let tracer = Arc::new(Self {
            leader,
            leader_status: OnceLock::new(),
            traps,
            threads: Mutex::default(),
            changed: Condvar::new(),
            births: Mutex::default(),
            quota: Mutex::new(Quota::new(limit, agent.into())),
            notify,
            refused: Mutex::default(),
            next_hold: 0.into(),
            execs: Mutex::default(),
            debuggers: Debuggers::default(),
            jobs,
            own_thread: OnceLock::new(),
            is_stopped: false.into(),
        });
        let own = tracer.clone();
        std::thread::Builder::new()
            .name("guard-tracer".into())
            .spawn(move || {
                own.own_thread.get_or_init(Tid::own);
                // If this fails, the exec's handler tries again and says why.
                own.seize(agent.into()).or_log();
                own.run(&queue);
            })?;
        Ok(tracer)
    }

    /// Ends the tracer's thread, and with it any tracee that is left.
    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.submit(Box::new(|_| {}));
    }

    fn run(self: &Arc<Self>, jobs: &Receiver<Job>) {
        while !self.is_stopped.load(SeqCst) {
            jobs.try_iter().for_each(|job| job(self));
            match process::peek(true) {
                Ok(Some((tid, Event::Ended(status)))) => self.collect(tid, status),
                Ok(Some((tid, Event::Trapped(status)))) => {
                    self.on_stop(tid, Stop::from_status(status))
                }
                Ok(None) | Err(Errno::EINTR) => {}
                // Nothing is traced.
                Err(_) => jobs.recv().into_iter().for_each(|job| job(self)),
            }
        }
    }

    fn on_stop(self: &Arc<Self>, tid: Tid, stop: Stop) {
        if stop == Stop::Exec {
            return self.on_exec(tid);
        }
        if stop == Stop::Exit {
            return self.on_exit(tid);
        }
        if stop == Stop::Fork
            && let Ok(new) = ptrace::other_thread(tid)
        {
            self.on_fork(tid, new);
        }
        let mut threads = self.threads.lock();
        let Some(thread) = threads.get_mut(&tid) else {
            drop(threads);
            return self.on_first_stop(tid, stop);
        };
        if !thread.is_held() {
            self.resume(&mut threads, tid, stop);
        } else {
            // Otherwise the kernel would report this stop again.
            collect_stop(tid);
            thread.kept = Some(stop);
            self.changed.notify_all();
        }
    }

    fn on_fork(self: &Arc<Self>, maker: Tid, new: Tid) {
        if !is_process(new) {
            let mut threads = self.threads.lock();
            threads
                .entry(maker)
                .and_modify(|maker| maker.is_only_thread = false);
        }
        // It has gone on without a role, and may run another program by now.
        if self.traces(new) {
            return;
        }
        let earlier = self.births.lock().pair(new, Half::Maker);
        if matches!(earlier, Some(Half::Ended(_))) {
            return;
        }
        Programs::of_run().forked(maker.0, new.0, || is_process(new));
        self.admit(maker, new);
        if let Some(Half::Stopped(stop, _)) = earlier {
            self.let_start(new, stop);
        }
    }

    /// The thread is new, and has run nothing yet.
    fn on_first_stop(self: &Arc<Self>, tid: Tid, stop: Stop) {
        let mut births = self.births.lock();
        if births
            .pair(tid, Half::Stopped(stop, Instant::now()))
            .is_some()
        {
            drop(births);
            return self.let_start(tid, stop);
        }
        // Otherwise the kernel would report this stop again.
        collect_stop(tid);
        self.set_timer(&mut births);
    }

    fn let_start(&self, tid: Tid, stop: Stop) {
        let mut thread = Traced::default();
        thread.is_only_thread = is_process(tid);
        let is_refused = self.end_if_refused(tid, &mut thread);
        self.threads.lock().insert(tid, thread);
        if is_refused {
            return self.resume(&mut self.threads.lock(), tid, stop);
        }
        if stop == Stop::Group {
            ptrace::listen(tid)
        } else {
            ptrace::resume(tid, stop.signal())
        }
        .or_log();
    }

    fn set_timer(self: &Arc<Self>, births: &mut Births) {
        if births.has_timer || !births.is_waiting() {
            return;
        }
        let tracer = self.clone();
        let timer = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(births::PATIENCE);
            if !tracer.is_stopped.load(SeqCst) {
                tracer.on_own_thread(Self::start_overdue);
            }
        });
        births.has_timer = timer.or_log().is_some();
    }

    fn start_overdue(self: &Arc<Self>) {
        let overdue = self.births.lock().take_overdue();
        for (tid, stop) in overdue {
            self.let_start(tid, stop);
        }
        let mut births = self.births.lock();
        births.has_timer = false;
        self.set_timer(&mut births);
    }

    pub(super) fn resume(&self, threads: &mut FxHashMap<Tid, Traced>, tid: Tid, stop: Stop) {
        let resumed = threads
            .get_mut(&tid)
            .map(|thread| thread.resume(tid, stop, &self.traps));
        match resumed {
            Some(Ok(Tracing::Ended)) => {
                threads.remove(&tid);
                Programs::of_run().forget(tid.0);
                self.changed.notify_all();
            }
            // A thread that is stuck in its stop would be reported for ever.
            Some(Err(errno)) if errno != Errno::ESRCH => {
                process::kill(Pid(tid.0), libc::SIGKILL).or_log();
            }
            _ => {}
        }
    }

    fn on_exec(self: &Arc<Self>, tid: Tid) {
        // An exec by another thread than the first takes the first one's id. The kernel then takes
        // no request until the stop has been collected.
        collect_stop(tid);
        let Ok(former) = ptrace::other_thread(tid) else {
            return;
        };
        if former != tid {
            Programs::of_run().forget(former.0);
        }
        let check = self.execs.lock().remove(&former);
        let mut threads = self.threads.lock();
        let actions = threads.remove(&former).map(|thread| thread.actions);
        let thread = threads
            .entry(tid)
            .insert_entry(Traced::default())
            .into_mut();
        thread.actions = actions.unwrap_or_default();
        thread.is_only_thread = true;
        thread.kept = Some(Stop::Exec);
        let hold = self.add_hold(tid, thread);
        drop(threads);
        // The program runs when the last hold is dropped, so this one outlasts a check that fails.
        let is_checked = check
            .is_some_and(|check| catch_unwind(AssertUnwindSafe(|| check(self.hold(tid)))).is_ok());
        if !is_checked {
            hold.kill();
        }
    }

    fn submit(&self, job: Job) {
        self.jobs.send(job).ok();
        self.wake();
    }

    fn wake(&self) {
        if let Some(&thread) = self.own_thread.get() {
            process::kill_thread(Pid::own(), thread, signals::INTERRUPT as i32).or_log();
        }
    }

    /// Runs `job` on the tracer's thread, from which alone the kernel takes requests.
    pub(super) fn on_own_thread<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Arc<Self>) -> T + Send + 'static,
    ) -> Option<T> {
        if self.own_thread.get() == Some(&Tid::own()) {
            return Some(job(self));
        }
        let (sender, result) = mpsc::sync_channel(1);
        self.submit(Box::new(move |tracer| drop(sender.send(job(tracer)))));
        loop {
            // Only a signal ends a wait for tracees, and one that comes just before it is lost.
            match result.recv_timeout(Duration::from_millis(1)) {
                Err(RecvTimeoutError::Timeout) => self.wake(),
                result => return result.ok(),
            }
        }
    }

    fn seize(&self, tid: Tid) -> nix::Result<()> {
        let mut threads = self.threads.lock();
        if let Entry::Vacant(entry) = threads.entry(tid) {
            ptrace::seize(tid)?;
            entry.insert(Traced::default());
        }
        Ok(())
    }

    pub fn traces(&self, tid: Tid) -> bool {
        self.threads.lock().contains_key(&tid)
    }

    pub fn serial_of(&self, tid: Tid) -> Option<Serial> {
        Some(self.threads.lock().get(&tid)?.serial)
    }

    /// False also where that is not known.
    pub fn is_only_thread(&self, tid: Tid) -> bool {
        let threads = self.threads.lock();
        threads
            .get(&tid)
            .is_some_and(|thread| thread.is_only_thread)
    }

    /// Makes sure that a thread which waits in a call is traced. `EPERM` if a debugger has it.
    pub fn adopt(self: &Arc<Self>, tid: Tid) -> nix::Result<()> {
        if self.traces(tid) {
            return Ok(());
        }
        self.on_own_thread(move |tracer| tracer.seize(tid))
            .unwrap_or(Err(Errno::ESRCH))
    }

    /// Has `check` run on the tracer's thread when the exec of `tid` has succeeded. A program that
    /// starts without a check is killed. The kernel reports no failed exec, so `check` learns of
    /// one when the thread tries another, or ends.
    pub fn expect_exec(&self, tid: Tid, check: impl FnOnce(Option<Hold>) + Send + 'static) {
        let failed = self.execs.lock().insert(tid, Box::new(check));
        failed.into_iter().for_each(|check| check(None));
    }

    /// Guard is about to let the kernel make `call`, which may block there.
    pub fn note_resumed(&self, tid: Tid, call: &Syscall) {
        if call.number == libc::SYS_connect {
            let socket = socket_of(tid, call);
            self.threads
                .lock()
                .entry(tid)
                .and_modify(|thread| thread.earlier.connecting = socket);
        }
    }

    /// Traces a caller again whose debugger has ended, or that was started under one.
    pub fn take_back(self: &Arc<Self>, tid: Tid) {
        let debuggers = &self.debuggers;
        let is_loose = debuggers.has_met_one() && !self.traces(tid) && !debuggers.have(tid);
        if is_loose && self.adopt(tid).is_err() {
            debuggers.note_present(tid);
        }
    }

    /// Waits until `tid` is no longer traced. False if that took longer than `patience`.
    pub fn wait_until_detached(&self, tid: Tid, patience: Duration) -> bool {
        let mut threads = self.threads.lock();
        !self
            .changed
            .wait_while_for(&mut threads, |threads| threads.contains_key(&tid), patience)
            .timed_out()
    }

    /// Keeps `tid` in its next stop, if it comes to one. `None` if it is not traced.
    pub fn hold(self: &Arc<Self>, tid: Tid) -> Option<Hold> {
        Some(self.add_hold(tid, self.threads.lock().get_mut(&tid)?))
    }

    pub(super) fn add_hold(self: &Arc<Self>, tid: Tid, thread: &mut Traced) -> Hold {
        let number = self.next_hold.fetch_add(1, SeqCst);
        thread.holds.push(number);
        Hold {
            tracer: self.clone(),
            tid,
            number,
        }
    }

    /// Whether anyone holds `tid`, and the stop that it is being kept in.
    pub fn held(&self, tid: Tid) -> Option<Option<Stop>> {
        let threads = self.threads.lock();
        threads
            .get(&tid)
            .filter(|thread| !thread.holds.is_empty())
            .map(|thread| thread.kept)
    }

    /// Lets a thread go on, whoever holds it.
    pub fn break_holds(self: &Arc<Self>, tid: Tid) {
        // An interruption has it leave whatever call it may be waiting in by now.
        self.hold(tid)
            .into_iter()
            .for_each(|hold| hold.then(|_| {}));
        self.release(tid, |_| true);
    }

    fn release(self: &Arc<Self>, tid: Tid, is_released: impl Fn(u64) -> bool) {
        let needs_tracer = self.threads.lock().get_mut(&tid).is_some_and(|thread| {
            thread.holds.retain(|&number| !is_released(number));
            thread.call.take_if(|(number, _)| is_released(*number));
            match thread.kept {
                Some(_) => thread.holds.is_empty(),
                None => !thread.actions.is_empty(),
            }
        });
        self.changed.notify_all();
        if needs_tracer {
            self.on_own_thread(move |tracer| tracer.attend_to(tid));
        }
    }

    /// Lets a thread that nobody holds go on from its stop, or has a thread stop for its actions.
    fn attend_to(&self, tid: Tid) {
        let mut threads = self.threads.lock();
        let Some(thread) = threads.get_mut(&tid) else {
            return;
        };
        if let Some(stop) = thread.kept.take_if(|_| thread.holds.is_empty()) {
            self.resume(&mut threads, tid, stop);
        } else if thread.kept.is_none() && !thread.actions.is_empty() {
            ptrace::interrupt(tid).or_log();
        }
    }
}

/// Whether `tid` is the first thread of its process.
fn is_process(tid: Tid) -> bool {
    process::kill_thread(Pid(tid.0), tid, 0) != Err(Errno::ESRCH)
}

/// While this lives, its thread does not go on from a stop.
pub struct Hold {
    pub(super) tracer: Arc<Tracer>,
    pub tid: Tid,
    pub(super) number: u64,
}

impl Hold {
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Traced) -> T) -> Option<T> {
        let mut threads = self.tracer.threads.lock();
        threads
            .get_mut(&self.tid)
            .filter(|thread| thread.holds.contains(&self.number))
            .map(action)
    }

    /// False once the thread has ended. Until then its id is its own.
    pub fn is_valid(&self) -> bool {
        self.with(|_| ()).is_some()
    }

    /// For a thread that is in its stop: false if it has been killed, even if it has not ended yet.
    pub fn is_alive(&self) -> bool {
        let tid = self.tid;
        self.is_valid() && self.tracer.on_own_thread(move |_| ptrace::is_alive(tid)) == Some(true)
    }

    /// Has the thread stop before it runs any more code of its own. A call that sleeps is restarted
    /// afterwards, unless guard has received it.
    pub fn interrupt(&self) {
        let tid = self.tid;
        self.tracer
            .on_own_thread(move |_| ptrace::interrupt(tid).or_log());
    }

    /// Whether the thread is in a stop, or has ended.
    pub fn has_stopped(&self) -> bool {
        self.with(|thread| thread.kept.is_some()) != Some(false)
    }

    /// Has `action` run on the tracer's thread when this one next leaves a call. Until then it runs
    /// no code of its own.
    pub fn then(self, action: impl FnOnce(&mut Stopped) + Send + 'static) {
        self.with(|thread| thread.actions.push(Box::new(action)));
    }

    pub fn kill(self) {
        // Under the lock, the thread cannot be collected and its id be given to another.
        self.with(|_| process::kill(Pid(self.tid.0), libc::SIGKILL).or_log());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.tracer
            .release(self.tid, |number| number == self.number);
    }
}
