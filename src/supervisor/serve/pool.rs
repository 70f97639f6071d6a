//! The threads that receive calls. Each serves the call that it received, since handing it to
//! another costs more than most calls.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::Resource;
use parking_lot::{Condvar, Mutex};

use super::traffic::Traffic;
use crate::debug::OrLog;
use crate::sys::backoff::wait_until;
use crate::sys::ids::Tid;
use crate::sys::notify::{Listener, Notification};
use crate::sys::process;

/// One thread for each call that blocks. Past this, a further call that blocks fails.
const MOST_THREADS: usize = 4096;
const STACK: usize = 2 << 20;
/// With a lower limit on descriptors, guard serves one call at a time unless it blocks.
const AMPLE_DESCRIPTORS: u64 = 1024;
/// How long a thread that is not needed stays around.
const LINGER: Duration = Duration::from_secs(2);
/// How long the end of a run waits for a call that is stuck, as in a dead file system.
const LAST_CALLS: Duration = Duration::from_secs(2);

/// What the pool's threads do.
pub trait Service: Send + Sync {
    /// Receives and serves calls until the pool no longer needs this thread.
    fn serve_calls(&self);
}

pub struct Pool {
    pub listener: Listener,
    service: Weak<dyn Service>,
    /// Threads that wait for a call, or are on their way there.
    receiving: AtomicUsize,
    /// Threads that serve a call and have not said that they will block.
    working: AtomicUsize,
    /// How many of those there should be at most.
    cores: usize,
    most_threads: usize,
    /// Calls that may still record or change something.
    unfinished: AtomicUsize,
    pub has_few_descriptors: bool,
    pub traffic: Traffic,
    spares: Mutex<Spares>,
    spare_wanted: Condvar,
    stopped: AtomicBool,
}

#[derive(Default)]
struct Spares {
    threads: usize,
    parked: usize,
    /// Parked threads that were told to receive again, and have not woken yet.
    called: usize,
}

impl Pool {
    /// The [`FirstThread`] counts as receiving from the start.
    pub fn new(listener: Listener, service: Weak<dyn Service>) -> Self {
        let count = |cpus: CpuSet| {
            (0..CpuSet::count())
                .filter(|&cpu| cpus.is_set(cpu) == Ok(true))
                .count()
        };
        Self {
            listener,
            service,
            receiving: 1.into(),
            working: 0.into(),
            cores: sched_getaffinity(Tid::own().into()).map_or(1, count),
            // Stacks get half of a limited address space, since guard cannot go on without a heap.
            most_threads: MOST_THREADS
                .min(process::soft_limit(Tid::own(), Resource::RLIMIT_AS) as usize / 2 / STACK),
            unfinished: 0.into(),
            has_few_descriptors: process::soft_limit(Tid::own(), Resource::RLIMIT_NOFILE)
                < AMPLE_DESCRIPTORS,
            traffic: Traffic::default(),
            spares: Mutex::new(Spares {
                threads: 1,
                ..Spares::default()
            }),
            spare_wanted: Condvar::new(),
            stopped: false.into(),
        }
    }

    /// Waits for the next call, and says whether that has left no thread receiving.
    pub(super) fn receive(&self) -> nix::Result<Option<(Notification, bool)>> {
        while !self.stopped.load(SeqCst) {
            let notification = match self.listener.receive() {
                Ok(notification) => notification,
                Err(Errno::ENOENT) if self.listener.is_deserted() => break,
                Err(Errno::ENOENT | Errno::EINTR) => continue,
                Err(errno) => return Err(errno),
            };
            self.unfinished.fetch_add(1, SeqCst);
            self.traffic.count_call(notification.tid);
            let can_grow = self.working.fetch_add(1, SeqCst) + 1 < self.cores && self.is_crowded();
            let was_last = self.receiving.fetch_sub(1, SeqCst) == 1;
            return Ok(Some((
                notification,
                was_last && !(can_grow && self.add_receiver()),
            )));
        }
        Ok(None)
    }

    /// The calling thread is about to block in the middle of a call.
    pub(super) fn note_blocked(&self) {
        self.working.fetch_sub(1, SeqCst);
        // If no thread is started now, the watchdog starts one once calls have stalled.
        if !self.has_few_descriptors {
            self.ensure_receiver();
        }
    }

    /// Whether a thread receives, or is about to.
    pub(super) fn ensure_receiver(&self) -> bool {
        self.has_receiver() || self.add_receiver()
    }

    /// Counts the calling thread as receiving again.
    pub(super) fn rejoin(&self) {
        self.receiving.fetch_add(1, SeqCst);
    }

    pub(super) fn note_served(&self, was_blocked: bool) {
        self.unfinished.fetch_sub(1, SeqCst);
        if !was_blocked {
            self.working.fetch_sub(1, SeqCst);
        }
    }

    /// Counts the calling thread as receiving again, if another receiver is wanted.
    pub fn try_rejoin(&self) -> bool {
        let wanted = 1 + usize::from(self.is_crowded());
        self.receiving
            .try_update(SeqCst, SeqCst, |count| {
                (count < wanted).then_some(count + 1)
            })
            .is_ok()
    }

    /// Returns when the calling thread should receive again, or false if it should end.
    pub fn park(&self) -> bool {
        let mut spares = self.spares.lock();
        spares.parked += 1;
        self.spare_wanted
            .wait_while_for(&mut spares, |spares| spares.called == 0, LINGER);
        if spares.called > 0 {
            spares.called -= 1;
            return true;
        }
        spares.parked -= 1;
        spares.threads -= 1;
        false
    }

    /// Wakes a parked thread or starts a new one, and says whether it could.
    fn add_receiver(&self) -> bool {
        let mut spares = self.spares.lock();
        self.receiving.fetch_add(1, SeqCst);
        if spares.parked > 0 {
            spares.parked -= 1;
            spares.called += 1;
            self.spare_wanted.notify_one();
            return true;
        }
        let service = self
            .service
            .upgrade()
            .filter(|_| spares.threads < self.most_threads);
        let has_started =
            service.is_some_and(|service| spawn(move || service.serve_calls()).or_log().is_some());
        if has_started {
            spares.threads += 1;
        } else {
            self.receiving.fetch_sub(1, SeqCst);
        }
        has_started
    }

    /// Waits for the calls whose callers have died, so that what they did is in the records.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        wait_until(LAST_CALLS, || self.unfinished.load(SeqCst) == 0);
    }

    pub(super) fn has_receiver(&self) -> bool {
        self.receiving.load(SeqCst) > 0
    }

    /// Whether several callers seem to be at work at once, and guard can afford to serve them so.
    pub fn is_crowded(&self) -> bool {
        !self.has_few_descriptors && self.traffic.is_crowded()
    }

    /// Whether the kernel is likely to move a caller to an idle CPU as it gives it a descriptor.
    pub(super) fn would_move_caller(&self) -> bool {
        self.cores > 1 && !self.traffic.is_parallel() && !self.traffic.is_reading()
    }
}

/// A thread that starts before there is a pool, while the kernel compiles the filter.
pub struct FirstThread(mpsc::SyncSender<Arc<dyn Service>>);

impl FirstThread {
    pub fn start(prepare: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel::<Arc<dyn Service>>(1);
        spawn(move || {
            // The first call will meet the same fault, and be refused.
            catch_unwind(AssertUnwindSafe(prepare)).or_log();
            if let Ok(service) = receiver.recv() {
                service.serve_calls();
            }
        })?;
        Ok(Self(sender))
    }

    pub fn serve(self, service: Arc<dyn Service>) {
        self.0.send(service).or_log();
    }
}

fn spawn(body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let name = crate::approval::control::SUPERVISOR_THREAD.into();
    std::thread::Builder::new()
        .name(name)
        .stack_size(STACK)
        .spawn(body)
        .map(drop)
}
