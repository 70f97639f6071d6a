//! Looks after calls that block: it keeps a thread receiving, and ends a call whose caller a signal
//! would have woken. The kernel announces neither a stalled thread nor another process's pending
//! signal, so the watchdog looks at each tick. It sleeps while there is nothing to look after.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::pool::Pool;
use crate::debug::OrLog;
use crate::supervisor::trace::Tracer;
use crate::sys::dispositions::{Dispositions, set_of};
use crate::sys::ids::{Pid, Tid};
use crate::sys::notify::{Notification, Wake};
use crate::sys::ptrace::Stop;
use crate::sys::{process, signals};

pub const TICK: Duration = Duration::from_millis(10);
/// The tick while calls only wait for people, which can take hours.
const SLOW_TICK: Duration = Duration::from_millis(100);
/// With more blocked calls than this, they take turns.
const LOOKS_PER_TICK: usize = 32;

pub struct Watchdog {
    pool: Arc<Pool>,
    tracer: Arc<Tracer>,
    thread: OnceLock<Thread>,
    is_enabled: AtomicBool,
    is_awake: AtomicBool,
    is_stopped: AtomicBool,
    /// The latest comes last.
    blocked: Mutex<Vec<Arc<Blocked>>>,
}

/// Why a blocked syscall should end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    CallerGone,
    /// The caller has a signal to take.
    Signal,
    /// So has its process, but guard does not trace the caller. If another thread took the signal,
    /// a restart would show as an unknown errno, so the call fails with `EINTR`.
    UncertainSignal,
    /// Its thread is needed to receive other calls.
    NoThread,
}

/// A call for which one of guard's threads is blocked.
struct Blocked {
    call: Notification,
    /// That thread, if it is in a syscall that a signal interrupts. Otherwise it waits for a
    /// verdict, until it sees that the call is over.
    thread: Option<Tid>,
    ending: OnceLock<Ending>,
    /// For how many looks in a row a signal for the caller's process has been pending.
    looks_pending: AtomicU32,
}

/// While this lives, the watchdog looks after its call.
pub struct Watch(Arc<Watchdog>, Arc<Blocked>);

impl Watch {
    pub fn ending(&self) -> Option<Ending> {
        self.1.ending.get().copied()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0
            .blocked
            .lock()
            .retain(|other| !Arc::ptr_eq(other, &self.1));
    }
}

impl Watchdog {
    pub(super) fn new(pool: &Arc<Pool>, tracer: &Arc<Tracer>) -> Self {
        Self {
            pool: pool.clone(),
            tracer: tracer.clone(),
            thread: OnceLock::new(),
            is_enabled: false.into(),
            is_awake: false.into(),
            is_stopped: false.into(),
            blocked: Mutex::default(),
        }
    }

    /// For when the run has lasted a tick. A shorter one is spared the thread.
    pub fn enable(self: &Arc<Self>) {
        if !self.is_enabled.swap(true, SeqCst) || self.thread.get().is_none() {
            self.wake();
        }
    }

    pub(super) fn wake(self: &Arc<Self>) {
        if !self.is_enabled.load(SeqCst)
            || self.is_awake.load(SeqCst)
            || self.is_awake.swap(true, SeqCst)
        {
            return;
        }
        if let Some(thread) = self.thread.get() {
            return thread.unpark();
        }
        let watchdog = self.clone();
        if thread::Builder::new()
            .stack_size(256 << 10)
            .spawn(move || watchdog.run())
            .or_log()
            .is_none()
        {
            self.is_awake.store(false, SeqCst);
        }
    }

    /// The calling thread is about to make a syscall that may block.
    pub(super) fn watch_syscall(self: &Arc<Self>, call: &Notification) -> Watch {
        self.watch(call, Some(Tid::own()))
    }

    /// It is about to wait for anything else.
    pub(super) fn watch_wait(self: &Arc<Self>, call: &Notification) -> Watch {
        self.watch(call, None)
    }

    fn watch(self: &Arc<Self>, call: &Notification, thread: Option<Tid>) -> Watch {
        let blocked = Arc::new(Blocked {
            call: *call,
            thread,
            ending: OnceLock::new(),
            looks_pending: 0.into(),
        });
        self.blocked.lock().push(blocked.clone());
        self.wake();
        Watch(self.clone(), blocked)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    fn run(&self) {
        self.thread.get_or_init(thread::current);
        let (mut seen, mut turn) = (0, 0);
        while !self.is_stopped.load(SeqCst) {
            thread::sleep(TICK);
            let all = self.blocked.lock().clone();
            for blocked in all
                .iter()
                .cycle()
                .skip(turn % all.len().max(1))
                .take(LOOKS_PER_TICK.min(all.len()))
            {
                self.look_at(blocked);
            }
            turn += LOOKS_PER_TICK;
            let received = self.pool.traffic.received();
            if std::mem::replace(&mut seen, received) != received {
                continue;
            }
            if !self.pool.ensure_receiver() {
                all.last()
                    .inspect(|latest| self.end(latest, Ending::NoThread));
                continue;
            }
            self.is_awake.store(false, SeqCst);
            let in_syscall = self
                .blocked
                .lock()
                .iter()
                .map(|blocked| blocked.thread.is_some())
                .max();
            match in_syscall {
                None if self.pool.has_receiver() => thread::park(),
                Some(false) if self.pool.has_receiver() => thread::park_timeout(SLOW_TICK),
                _ => {}
            }
            self.is_awake.store(true, SeqCst);
        }
    }

    fn look_at(&self, blocked: &Arc<Blocked>) {
        let Notification { id, tid, .. } = blocked.call;
        // Before Linux 5.19 a signal ends the call, and the tracer keeps the caller at its delivery.
        let held = self.tracer.held(tid);
        let is_waiting = self.pool.listener.is_waiting(id) || held.is_some();
        let Some(signals) = Dispositions::of(tid).ok().filter(|_| is_waiting) else {
            return self.end(blocked, Ending::CallerGone);
        };
        let delivered = match held.flatten() {
            Some(Stop::Signal(signal)) => set_of(signal),
            Some(Stop::Group) => set_of(libc::SIGSTOP),
            _ => 0,
        };
        // A signal that ends a process does so at once, unless that process is traced. A call that
        // waits for a verdict is ended for such a signal, and for no other.
        let wanted = if blocked.thread.is_some() {
            !signals.ignored
        } else {
            signals.fatal()
        };
        let (own, shared) = (
            (signals.pending | delivered) & wanted != 0,
            signals.shared & wanted != 0,
        );
        // The kernel gives a process's signal to its first thread, unless that blocks it. By the third
        // look, any thread that was better placed than this one has taken it.
        let looks = if shared {
            blocked.looks_pending.fetch_add(1, SeqCst) + 1
        } else {
            blocked.looks_pending.store(0, SeqCst);
            0
        };
        let is_chosen = looks >= if signals.is_first_thread { 1 } else { 3 };
        if own || is_chosen && (signals.is_only_thread || self.tracer.traces(tid)) {
            self.end(blocked, Ending::Signal);
        } else if is_chosen && looks > 1 {
            self.end(blocked, Ending::UncertainSignal);
        }
    }

    fn end(&self, blocked: &Arc<Blocked>, ending: Ending) {
        // Under the lock, so that nothing here can hit the next call of either thread.
        let all = self.blocked.lock();
        if !all.iter().any(|other| Arc::ptr_eq(other, blocked)) {
            return;
        }
        if let Some(thread) = blocked.thread {
            blocked.ending.get_or_init(|| ending);
            process::kill_thread(Pid::own(), thread, signals::INTERRUPT as i32).or_log();
        } else if ending != Ending::CallerGone {
            let errno = if ending == Ending::NoThread {
                Errno::EAGAIN
            } else {
                Errno::EINTR
            };
            self.pool
                .listener
                .answer(blocked.call.id, -(errno as i64), Wake::Anywhere)
                .or_log();
            self.tracer.break_holds(blocked.call.tid);
        }
    }
}
