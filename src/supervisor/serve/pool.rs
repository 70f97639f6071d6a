//! The threads that receive calls. Each serves the call that it received, since a hand-over costs more than a call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::Resource;
use parking_lot::{Condvar, Mutex};

use super::traffic::Traffic;
use crate::supervisor::Supervisor;
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::caller::fd_cache;
use crate::sys::backoff::wait_until;
use crate::sys::notify::Notification;
use crate::sys::process;

/// One thread for each call that blocks. Past this, further calls wait for a thread.
const MOST_THREADS: usize = 4096;
/// With a lower limit on descriptors, guard serves one call at a time unless it blocks, and keeps no handles.
const AMPLE_DESCRIPTORS: u64 = 1024;
/// How long a thread that is not needed stays around.
const LINGER: Duration = Duration::from_secs(2);
/// How long the end of a run waits for a call that is stuck, as in a dead file system or with a slow model.
const LAST_CALLS: Duration = Duration::from_secs(2);

pub struct Pool {
    /// Threads that wait for a call, or are on their way there.
    receiving: AtomicUsize,
    /// Threads that serve a call and have not said that they will wait.
    working: AtomicUsize,
    /// How many of those there should be at most.
    cores: usize,
    /// Calls that may still record or change something.
    undecided: AtomicUsize,
    is_frugal: bool,
    pub traffic: Traffic,
    spares: Mutex<Spares>,
    spare_wanted: Condvar,
    stopped: AtomicBool,
    failure: OnceLock<Errno>,
}

#[derive(Default)]
struct Spares {
    threads: usize,
    parked: usize,
    /// Parked threads that were called up and have not woken yet.
    called: usize,
}

impl Pool {
    pub fn new() -> Self {
        let cpus = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0));
        let cores = cpus.map_or(1, |cpus| {
            (0..nix::sched::CpuSet::count())
                .filter(|&cpu| cpus.is_set(cpu) == Ok(true))
                .count()
        });
        Self {
            receiving: 1.into(),
            working: 0.into(),
            cores,
            undecided: 0.into(),
            is_frugal: process::soft_limit(0, Resource::RLIMIT_NOFILE) < AMPLE_DESCRIPTORS,
            traffic: Traffic::default(),
            spares: Mutex::new(Spares {
                threads: 1,
                ..Spares::default()
            }),
            spare_wanted: Condvar::new(),
            stopped: false.into(),
            failure: OnceLock::new(),
        }
    }

    /// Waits for the calls whose callers have died, so that what they did is in the records.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        wait_until(LAST_CALLS, || self.undecided.load(SeqCst) == 0);
    }

    /// Why calls could not be received, if so.
    pub fn failure(&self) -> anyhow::Result<()> {
        match self.failure.get() {
            Some(errno) => anyhow::bail!(
                "the kernel took the filter but does not deliver its calls: {}",
                errno.desc()
            ),
            None => Ok(()),
        }
    }

    /// How many calls were received, and whether a thread is ready for the next.
    pub fn progress(&self) -> (u64, bool) {
        (self.traffic.received(), self.receiving.load(SeqCst) > 0)
    }

    /// Whether several callers seem to be at work at once, and guard can afford to serve them so.
    pub fn is_crowded(&self) -> bool {
        !self.is_frugal && self.traffic.is_crowded()
    }

    /// Whether the kernel is likely to move a caller to an idle CPU as it gives it a descriptor. The scout keeps
    /// one from being idle.
    pub fn would_move_caller(&self, is_scout_out: bool) -> bool {
        self.cores > 1 + usize::from(is_scout_out)
            && !self.traffic.is_parallel()
            && !self.traffic.is_reading()
    }

    /// Whether the run seems to leave a CPU for the scout.
    pub fn may_have_spare_cpu(&self) -> bool {
        self.cores > 1 && !self.is_frugal && !self.traffic.is_parallel()
    }

    /// Returns when this thread should receive again, or false if it should end.
    fn rest(&self) -> bool {
        if self.is_frugal {
            fd_cache::release();
        }
        let wanted = 1 + usize::from(self.is_crowded());
        if self
            .receiving
            .try_update(SeqCst, SeqCst, |count| {
                (count < wanted).then_some(count + 1)
            })
            .is_ok()
        {
            return true;
        }
        fd_cache::release();
        let mut spares = self.spares.lock();
        spares.parked += 1;
        self.spare_wanted
            .wait_while_for(&mut spares, |spares| spares.called == 0, LINGER);
        let is_called = spares.called > 0;
        *if is_called {
            &mut spares.called
        } else {
            &mut spares.parked
        } -= 1;
        is_called
    }
}

/// A thread that starts before there is a supervisor. A new pool counts it as receiving.
pub struct FirstThread(mpsc::SyncSender<Arc<Supervisor>>);

impl FirstThread {
    pub fn start(prepare: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let body = move || {
            // The call itself will meet the same fault, and be refused.
            let _ = catch_unwind(AssertUnwindSafe(prepare));
            receiver.recv().iter().for_each(work);
        };
        spawn(body).map(|()| Self(sender))
    }

    pub fn serve(self, supervisor: &Arc<Supervisor>) {
        let _ = self.0.send(supervisor.clone());
    }
}

fn spawn(body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let name = crate::approval::control::SUPERVISOR_THREAD.into();
    std::thread::Builder::new()
        .name(name)
        .stack_size(2 << 20)
        .spawn(body)
        .map(drop)
}

fn work(supervisor: &Arc<Supervisor>) {
    if let Err(errno) = supervisor
        .identities
        .shed_capabilities()
        .and_then(|()| receive_calls(supervisor))
    {
        let _ = supervisor.pool.failure.set(errno);
        let _ = process::kill(supervisor.processes.agent as i32, libc::SIGKILL);
    }
    supervisor.pool.spares.lock().threads -= 1;
}

/// Calls up a parked thread, or starts a new one.
pub fn add_receiver(supervisor: &Arc<Supervisor>) -> std::io::Result<()> {
    let pool = &supervisor.pool;
    let mut spares = pool.spares.lock();
    if spares.parked == 0 && spares.threads == MOST_THREADS {
        return Ok(());
    }
    pool.receiving.fetch_add(1, SeqCst);
    if spares.parked > 0 {
        (spares.parked, spares.called) = (spares.parked - 1, spares.called + 1);
        pool.spare_wanted.notify_one();
        return Ok(());
    }
    let supervisor = supervisor.clone();
    let started = spawn(move || work(&supervisor));
    match started {
        Ok(()) => spares.threads += 1,
        Err(_) => drop(pool.receiving.fetch_sub(1, SeqCst)),
    }
    started
}

/// The calling thread is about to wait for something slow.
pub fn step_aside(supervisor: &Arc<Supervisor>) {
    supervisor.pool.working.fetch_sub(1, SeqCst);
    if supervisor.pool.receiving.load(SeqCst) == 0 && !supervisor.pool.is_frugal {
        // If no thread is started now, the watchdog starts one once calls have stalled.
        let _ = add_receiver(supervisor);
    }
}

fn receive_calls(supervisor: &Arc<Supervisor>) -> nix::Result<()> {
    let pool = &supervisor.pool;
    while !pool.stopped.load(SeqCst) {
        let notification = match supervisor.listener.receive() {
            Ok(notification) => notification,
            Err(Errno::ENOENT) if supervisor.listener.is_deserted() => break,
            Err(Errno::ENOENT | Errno::EINTR) => continue,
            Err(errno) => return Err(errno),
        };
        pool.traffic.count_call(notification.tid);
        let working = pool.working.fetch_add(1, SeqCst) + 1;
        let can_grow = working < pool.cores && pool.is_crowded();
        if pool.receiving.fetch_sub(1, SeqCst) == 1
            && !(can_grow && add_receiver(supervisor).is_ok())
        {
            // Any call can block unannounced, as on a file system that a process of the run serves.
            supervisor.watchdog.rouse(supervisor);
        }
        if !serve(supervisor, notification) {
            pool.working.fetch_sub(1, SeqCst);
        }
        if !pool.rest() {
            break;
        }
    }
    Ok(())
}

/// Returns whether the thread stepped aside meanwhile.
fn serve(supervisor: &Arc<Supervisor>, notification: Notification) -> bool {
    supervisor.pool.undecided.fetch_add(1, SeqCst);
    let mut call = Call::new(supervisor, notification);
    let mut outcome = handle(&call, notification.number);
    // It may be guard that has run out, and other calls will soon give theirs back.
    for _ in 0..if supervisor.pool.is_frugal { 100 } else { 0 } {
        let is_callers_fault = || {
            call.inquiry
                .known()
                .is_some_and(|maker| maker.has_no_room(call.tid()))
        };
        if !matches!(outcome, Err(Errno::EMFILE)) || is_callers_fault() {
            break;
        }
        call.start_over();
        std::thread::sleep(Duration::from_millis(2));
        outcome = handle(&call, notification.number);
    }
    supervisor.pool.undecided.fetch_sub(1, SeqCst);
    supervisor
        .pool
        .traffic
        .count_answer(matches!(outcome, Ok(Reply::Descriptor { .. })) && !call.holds_tree());
    call.finish(outcome);
    call.has_stepped_aside()
}

fn handle(call: &Call, number: i32) -> Outcome {
    let run = || {
        call.supervisor.drafts.settle(call)?;
        call.supervisor
            .handlers
            .of(number)
            .map_or(Err(Errno::ENOSYS), |handler| handler(call))
    };
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        Err(call.refuse_route(
            "this call",
            "guard failed while judging it; please report that",
            Errno::EACCES,
        ))
    })
}
