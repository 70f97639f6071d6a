//! Looks after calls that block: it keeps a thread receiving, and interrupts a call whose caller
//! would have been. The kernel announces neither a stalled thread nor another process's pending
//! signal, so the watchdog looks at each tick. It sleeps while there is nothing to look after.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use super::pool::Pool;
use crate::debug::OrLog;
use crate::sys::ids::{Pid, Tid};
use crate::sys::notify::Notification;
use crate::sys::procfs::Fields;
use crate::sys::{process, signals};

pub const TICK: Duration = Duration::from_millis(10);

pub struct Watchdog {
    pool: Arc<Pool>,
    thread: OnceLock<Option<Thread>>,
    is_enabled: AtomicBool,
    is_awake: AtomicBool,
    is_stopped: AtomicBool,
    blocked: Mutex<Vec<Arc<Blocked>>>,
}

/// Why a blocked call should end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    CallerGone,
    /// A signal is pending that only the caller can take.
    OwnSignal,
    /// A signal is pending for the caller's process, and no other thread has taken it. That is not
    /// certain enough to ask for a restart, which without a signal shows as an unknown errno.
    SharedSignal,
}

/// One of guard's threads, blocked on behalf of a caller.
struct Blocked {
    call: Notification,
    thread: Tid,
    ending: OnceLock<Ending>,
    /// A signal for the caller's process was pending at the last look.
    was_pending: AtomicBool,
}

/// While this lives, the watchdog may interrupt the thread that made it.
pub struct Watch<'a>(&'a Watchdog, Arc<Blocked>);

impl Watch<'_> {
    pub fn ending(&self) -> Option<Ending> {
        self.1.ending.get().copied()
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0
            .blocked
            .lock()
            .retain(|other| !Arc::ptr_eq(other, &self.1));
    }
}

impl Watchdog {
    pub(super) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: pool.clone(),
            thread: OnceLock::new(),
            is_enabled: false.into(),
            is_awake: false.into(),
            is_stopped: false.into(),
            blocked: Mutex::default(),
        }
    }

    /// For when the run has lasted a tick. A shorter one is spared the thread.
    pub fn enable(self: &Arc<Self>) {
        self.is_enabled.store(true, SeqCst);
        self.wake();
    }

    pub(super) fn wake(self: &Arc<Self>) {
        if !self.is_enabled.load(SeqCst)
            || self.is_awake.load(SeqCst)
            || self.is_awake.swap(true, SeqCst)
        {
            return;
        }
        let thread = self.thread.get_or_init(|| {
            let watchdog = self.clone();
            let started = thread::Builder::new()
                .stack_size(256 << 10)
                .spawn(move || watchdog.run());
            Some(started.or_log()?.thread().clone())
        });
        thread.iter().for_each(Thread::unpark);
    }

    pub(super) fn watch<'a>(self: &'a Arc<Self>, call: &Notification) -> Watch<'a> {
        let blocked = Arc::new(Blocked {
            call: *call,
            thread: Tid::own(),
            ending: OnceLock::new(),
            was_pending: false.into(),
        });
        self.blocked.lock().push(blocked.clone());
        self.wake();
        Watch(self, blocked)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.thread
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }

    fn run(&self) {
        let mut seen = 0;
        while !self.is_stopped.load(SeqCst) {
            // With many blocked calls, each is looked at less often.
            let blocked = self.blocked.lock().len();
            thread::sleep(TICK + TICK * blocked as u32 / 8);
            self.interrupt_blocked_calls();
            let received = self.pool.traffic.received();
            if std::mem::replace(&mut seen, received) != received {
                continue;
            }
            if !self.pool.has_receiver() {
                self.pool.add_receiver();
                continue;
            }
            self.is_awake.store(false, SeqCst);
            if self.blocked.lock().is_empty() && self.pool.has_receiver() {
                thread::park();
            }
            self.is_awake.store(true, SeqCst);
        }
    }

    fn interrupt_blocked_calls(&self) {
        let all = self.blocked.lock().clone();
        for blocked in all {
            let is_waiting = self.pool.listener.is_waiting(blocked.call.id);
            let ending = if is_waiting {
                blocked.pending_signal()
            } else {
                Some(Ending::CallerGone)
            };
            // Under the lock, so that the signal cannot hit the thread's next call.
            if let Some(ending) = ending
                && let still = self.blocked.lock()
                && still.iter().any(|other| Arc::ptr_eq(other, &blocked))
            {
                blocked.ending.get_or_init(|| ending);
                process::kill_thread(Pid::own(), blocked.thread, signals::INTERRUPT as i32)
                    .or_log();
            }
        }
    }
}

impl Blocked {
    fn pending_signal(&self) -> Option<Ending> {
        let status = Fields::status(self.call.tid).ok()?;
        let field = |key| status.number(key, 16).unwrap_or(0);
        let own = field("SigPnd") & !field("SigBlk");
        let shared = field("ShdPnd") & !field("SigBlk");
        let was_pending = self.was_pending.swap(shared != 0, SeqCst);
        if own != 0 || shared != 0 && field("Threads") == 1 {
            return Some(Ending::OwnSignal);
        }
        (shared != 0 && was_pending).then_some(Ending::SharedSignal)
    }
}
