//! What the tracer knows about one thread, and how it lets that thread go on from a stop.

use std::sync::atomic::{AtomicU64, Ordering};

use super::signals::{self, Earlier, Traps};
use super::stopped::{Action, Next, Stopped};
use super::surrogate::Followed;
use crate::debug::OrLog;
use crate::sys::ids::Tid;
use crate::sys::notify::CallId;
use crate::sys::process::{self, Event};
use crate::sys::ptrace::{self, Stop};

/// Tells a thread from a later one with the same id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Serial(u64);

impl Default for Serial {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Default)]
pub struct Traced {
    pub serial: Serial,
    /// Its process has had no other thread since it began, or since its last exec.
    pub is_only_thread: bool,
    /// While there is any, the thread stays in its next stop.
    pub holds: Vec<u64>,
    /// The stop that it is being kept in.
    pub kept: Option<Stop>,
    /// What is to be done when it next leaves a call, in this order.
    pub actions: Vec<Action>,
    /// The hold of the [`Unanswered`](super::Unanswered) call that it is in, and that call's latest id.
    pub call: Option<(u64, CallId)>,
    /// The call that it is making for guard, and whether it has entered that.
    calling: Option<(Box<Stopped>, bool)>,
    /// See [`Stopped::is_decided`]. It stops at its next syscall, which ends that.
    is_decided: bool,
    followed: Followed,
    pub earlier: Earlier,
}

/// Whether a thread is still traced after a stop.
#[derive(PartialEq, Eq)]
pub enum Tracing {
    GoesOn,
    Ended,
}

impl Traced {
    /// Whether it stays in its next stop. A call that it makes for guard is finished first.
    pub fn is_held(&self) -> bool {
        !self.holds.is_empty() && self.calling.is_none()
    }

    /// Lets the thread go on from `stop`. It fails if the thread has been killed meanwhile.
    pub fn resume(&mut self, tid: Tid, stop: Stop, traps: &Traps) -> nix::Result<Tracing> {
        match self.calling.take() {
            Some((thread, has_entered)) => self.resume_call(*thread, has_entered, stop, traps),
            None if matches!(stop, Stop::Fork | Stop::Exec | Stop::Syscall) => {
                self.is_decided = false;
                self.follow(tid, stop, traps);
                // It is in the middle of a call, and any stop uses an interruption up.
                if !self.actions.is_empty() {
                    ptrace::interrupt(tid)?;
                }
                match self.followed.is_active() {
                    true => ptrace::step(tid, 0),
                    false => ptrace::resume(tid, 0),
                }
                .map(|()| Tracing::GoesOn)
            }
            None => self.resume_between_calls(Stopped::new(tid)?, stop, traps),
        }
    }

    fn follow(&mut self, tid: Tid, stop: Stop, traps: &Traps) {
        if stop != Stop::Syscall {
            self.followed = Followed::default();
        } else if self.followed.is_active() && self.followed.at_syscall(tid, traps) {
            self.actions.push(Box::new(Stopped::visit_guard));
        }
    }

    fn resume_between_calls(
        &mut self,
        mut thread: Stopped,
        stop: Stop,
        traps: &Traps,
    ) -> nix::Result<Tracing> {
        while matches!(thread.next, Next::Resume) && !self.actions.is_empty() {
            self.actions.remove(0)(&mut thread);
        }
        thread.is_decided |= self.is_decided;
        if matches!(thread.next, Next::Resume) && !thread.is_decided && stop != Stop::Group {
            signals::before_delivery(&mut thread, stop.signal(), traps, &mut self.earlier);
        }
        self.carry_out(thread, stop)
    }

    fn resume_call(
        &mut self,
        mut thread: Stopped,
        has_entered: bool,
        stop: Stop,
        traps: &Traps,
    ) -> nix::Result<Tracing> {
        let tid = thread.tid;
        match stop {
            Stop::Syscall if has_entered => {
                let result = ptrace::registers(tid)?.result();
                // The deadline is for the signal that ended this wait, if one did.
                self.earlier
                    .deadline
                    .take_if(|_| result != -i64::from(libc::EINTR));
                if let Next::Call { then, .. } = std::mem::replace(&mut thread.next, Next::Resume) {
                    then(&mut thread, result);
                }
                self.carry_out(thread, stop)
            }
            // A signal came before a call that signals may interrupt, so the call is not made.
            Stop::Signal(_) | Stop::Group if thread.own_mask.is_none() => {
                thread.next = Next::Resume;
                self.resume_between_calls(thread, stop, traps)
            }
            // With all signals blocked, this is the call's own fault, as under a filter of the
            // program's. The program did not make that call, so it does not get the signal.
            Stop::Signal(signal) if signal != libc::SIGSTOP => {
                thread.next = Next::Resume;
                self.carry_out(thread, Stop::Trap)
            }
            _ => {
                self.calling = Some((Box::new(thread), has_entered || stop == Stop::Syscall));
                ptrace::step(tid, stop.signal()).map(|()| Tracing::GoesOn)
            }
        }
    }

    fn carry_out(&mut self, mut thread: Stopped, stop: Stop) -> nix::Result<Tracing> {
        let (tid, signal) = (thread.tid, stop.signal());
        if let Next::Call {
            call,
            is_interruptible,
            ..
        } = thread.next
        {
            // The kernel queues a signal again if it finds it blocked on delivery, so the one that
            // the thread has stopped for is not lost.
            if !is_interruptible && thread.own_mask.is_none() {
                thread.own_mask = Some(ptrace::blocked_signals(tid)?);
                ptrace::block_signals(tid, u64::MAX)?;
            }
            ptrace::set_registers(tid, thread.registers.calling(tid, call))?;
            thread.has_called = true;
            self.calling = Some((Box::new(thread), false));
            return ptrace::step(tid, signal).map(|()| Tracing::GoesOn);
        }
        let was_masked = thread.own_mask.is_some();
        thread.restore()?;
        if matches!(thread.next, Next::Detach) {
            return ptrace::detach(tid, signal).map(|()| Tracing::Ended);
        }
        self.is_decided = thread.is_decided || was_masked;
        self.followed.surrogates.append(&mut thread.surrogates);
        // The kernel restarts a call, or rejoins a group stop, only on its way to deliver a signal.
        // An interruption sends it that way even if another thread has taken the signal since.
        if was_masked || !self.actions.is_empty() {
            ptrace::interrupt(tid)?;
        }
        match stop {
            Stop::Group => ptrace::listen(tid),
            _ if self.is_decided || self.followed.is_active() => ptrace::step(tid, signal),
            _ => ptrace::resume(tid, signal),
        }
        .map(|()| Tracing::GoesOn)
    }
}

/// Has the kernel report the present stop of `tid` no more. If the thread has just been killed, that
/// is its last stop, from which nothing else would let it go on.
pub fn collect_stop(tid: Tid) {
    if let Some(Event::Trapped(status)) = process::collect_stop(tid)
        && Stop::from_status(status) == Stop::Exit
    {
        ptrace::resume(tid, 0).or_log();
    }
}
