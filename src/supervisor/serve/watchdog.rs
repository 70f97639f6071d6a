//! Looks after calls that block: it keeps a thread receiving, and interrupts a call whose caller would have been.
//! It runs only while there is something to look after.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::pool;
use crate::request::Caller;
use crate::supervisor::Supervisor;
use crate::supervisor::call::Call;
use crate::sys::procfs::Fields;
use crate::sys::{process, signals};

pub const TICK: Duration = Duration::from_millis(10);
/// The kernel's own result for an interrupted call. It becomes `EINTR` or a restart, as the handler's flags say.
pub const ERESTARTSYS: i32 = 512;

#[derive(Default)]
pub struct Watchdog {
    thread: OnceLock<Option<Thread>>,
    is_on_duty: AtomicBool,
    awake: AtomicBool,
    stopped: AtomicBool,
    blocked: Mutex<Vec<Arc<Blocked>>>,
}

/// One of guard's threads, blocked on behalf of a caller.
struct Blocked {
    call: u64,
    caller: u32,
    thread: u32,
    /// The errno to end the call with, once it should end.
    ending: AtomicI32,
    /// A signal for the caller's process was pending at the last look.
    was_pending: AtomicBool,
}

impl Watchdog {
    /// For when the run has lasted a tick. A shorter one is spared the thread.
    pub fn begin_duty(&self, supervisor: &Arc<Supervisor>) {
        self.is_on_duty.store(true, SeqCst);
        self.rouse(supervisor);
    }

    pub fn rouse(&self, supervisor: &Arc<Supervisor>) {
        if !self.is_on_duty.load(SeqCst) || self.awake.load(SeqCst) || self.awake.swap(true, SeqCst)
        {
            return;
        }
        let supervisor = supervisor.clone();
        let start = || {
            thread::Builder::new()
                .stack_size(256 << 10)
                .spawn(move || watch(&supervisor))
        };
        self.thread
            .get_or_init(|| start().ok().map(|handle| handle.thread().clone()))
            .iter()
            .for_each(Thread::unpark);
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.thread
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }
}

fn watch(supervisor: &Arc<Supervisor>) {
    let (watchdog, mut seen) = (&supervisor.watchdog, 0);
    while !watchdog.stopped.load(SeqCst) {
        // With many blocked calls, each is looked at less often.
        let blocked = watchdog.blocked.lock().len();
        thread::sleep(TICK + TICK * blocked as u32 / 8);
        interrupt_blocked_calls(supervisor);
        let (received, has_receiver) = supervisor.pool.progress();
        if std::mem::replace(&mut seen, received) != received {
            continue;
        }
        if !has_receiver {
            let _ = pool::add_receiver(supervisor);
            continue;
        }
        watchdog.awake.store(false, SeqCst);
        if watchdog.blocked.lock().is_empty() && supervisor.pool.progress().1 {
            thread::park();
        }
        watchdog.awake.store(true, SeqCst);
    }
}

fn interrupt_blocked_calls(supervisor: &Supervisor) {
    let all = supervisor.watchdog.blocked.lock().clone();
    for blocked in all {
        let ending = if supervisor.listener.is_waiting(blocked.call) {
            blocked.ending_for_signal()
        } else {
            Some(libc::ESRCH)
        };
        // Under the lock, so that the signal cannot hit the thread's next call.
        if let Some(ending) = ending
            && let still = supervisor.watchdog.blocked.lock()
            && still.iter().any(|other| Arc::ptr_eq(other, &blocked))
        {
            blocked.ending.store(ending, SeqCst);
            let _ = process::kill_thread(
                std::process::id(),
                blocked.thread,
                signals::INTERRUPT as i32,
            );
        }
    }
}

impl Blocked {
    fn ending_for_signal(&self) -> Option<i32> {
        let status = Fields::status(self.caller).ok()?;
        let field = |key| status.number(key, 16).unwrap_or(0);
        let (own, shared) = (
            field("SigPnd") & !field("SigBlk"),
            field("ShdPnd") & !field("SigBlk"),
        );
        let was_pending = self.was_pending.swap(shared != 0, SeqCst);
        if own != 0 || shared != 0 && field("Threads") == 1 {
            return Some(ERESTARTSYS);
        }
        // No other thread has taken it, so it is this one's. That is not certain enough to ask for a restart, which
        // without a signal would show the caller an unknown errno.
        (shared != 0 && was_pending).then_some(libc::EINTR)
    }
}

impl Call<'_> {
    /// Runs a syscall that can block for ever. Nothing else stalls, and it ends with `EINTR` when the caller dies or
    /// gets a signal. `action` is run again if something else interrupts it.
    pub fn blocking<T>(&self, action: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
        self.will_wait();
        self.interruptible(action)
    }

    /// The same for a syscall that seldom blocks. If it does, other calls can wait for a tick.
    pub fn interruptible<T>(&self, mut action: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
        let watchdog = &self.supervisor.watchdog;
        let blocked = Arc::new(Blocked {
            call: self.id(),
            caller: self.tid(),
            thread: nix::unistd::gettid().as_raw() as u32,
            ending: 0.into(),
            was_pending: false.into(),
        });
        watchdog.blocked.lock().push(blocked.clone());
        watchdog.rouse(self.supervisor);
        let result = loop {
            match (action(), blocked.ending.load(SeqCst)) {
                (Err(Errno::EINTR), 0) => {}
                (Err(Errno::EINTR), ending) => {
                    self.restart_if_interrupted(ending == ERESTARTSYS);
                    break Err(Errno::EINTR);
                }
                (result, _) => break result,
            }
        };
        watchdog
            .blocked
            .lock()
            .retain(|other| !Arc::ptr_eq(other, &blocked));
        result
    }
}
