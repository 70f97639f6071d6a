//! A thread that is stopped on its way out of a syscall, and what can be done with it there.
//!
//! The tracer must never wait for one thread. So a call that guard has a thread make is not
//! awaited: it comes with a function, which gets its result at a later stop.

use std::sync::Arc;

use super::surrogate::Surrogate;
use crate::sys::ids::Tid;
use crate::sys::registers::{ERESTARTNOINTR, ERESTARTSYS, Registers, Syscall};
use crate::sys::{memory, ptrace};

pub type Action = Box<dyn FnOnce(&mut Stopped) + Send>;
type Continuation = Box<dyn FnOnce(&mut Stopped, i64) + Send>;

pub struct Stopped {
    pub tid: Tid,
    /// What the thread goes on with, once all calls of guard's are over.
    pub(super) registers: Registers,
    pub(super) next: Next,
    /// The thread's own signal mask, while guard has all signals blocked.
    pub(super) own_mask: Option<u64>,
    has_changed: bool,
    /// The thread has made a call for guard since it stopped.
    pub(super) has_called: bool,
    /// What becomes of its call is decided, whatever signals come before its next one.
    pub(super) is_decided: bool,
    pub(super) surrogates: Vec<Arc<Surrogate>>,
}

pub(super) enum Next {
    Resume,
    Detach,
    Call {
        call: Syscall,
        is_interruptible: bool,
        then: Continuation,
    },
}

impl Stopped {
    pub(super) fn new(tid: Tid) -> nix::Result<Self> {
        Ok(Self {
            tid,
            registers: ptrace::registers(tid)?,
            next: Next::Resume,
            own_mask: None,
            has_changed: false,
            has_called: false,
            is_decided: false,
            surrogates: Vec::new(),
        })
    }

    /// Ends the thread's own call with `result`, even one that was interrupted.
    pub fn set_result(&mut self, result: i64) {
        self.registers = self.registers.with_result(self.tid, result);
        self.has_changed = true;
    }

    /// For a thread whose `call` has had no answer. The kernel may have set it up to make the call
    /// again already, and this takes that back.
    pub(super) fn return_to(&mut self, call: Syscall) {
        self.registers = self.registers.before_restart(call);
        self.has_changed = true;
    }

    /// Has the interrupted call made again after any signal handler, as if the signal had come
    /// just before it.
    pub fn restart(&mut self) {
        self.set_result(ERESTARTNOINTR);
        // The kernel forgets that it was about to give `EINTR` once the thread makes another call.
        if Registers::DECIDES_BEFORE_STOP && !self.has_called {
            self.call(Syscall::new(libc::SYS_getpid, &[]), |_, _| {});
        }
    }

    /// Leaves the interrupted call to the kernel, which restarts it or fails it with `EINTR` as the
    /// signal's handler asks.
    pub fn leave_interrupted(&mut self) {
        self.is_decided = true;
        if Registers::DECIDES_BEFORE_STOP
            && self.has_called
            && let Some(own) = self.registers.interrupted(self.tid)
        {
            // A restart takes its first argument from the call that was made last.
            self.set_result(ERESTARTSYS);
            self.call(
                Syscall {
                    number: libc::SYS_getpid,
                    ..own
                },
                |_, _| {},
            );
        }
    }

    /// Has the thread make `call` with all its signals blocked.
    pub fn call(&mut self, call: Syscall, then: impl FnOnce(&mut Self, i64) + Send + 'static) {
        self.next = Next::Call {
            call,
            is_interruptible: false,
            then: Box::new(then),
        };
    }

    /// The same with its signals as they are. If one comes first, the call is not made.
    pub fn call_interruptibly(
        &mut self,
        call: Syscall,
        then: impl FnOnce(&mut Self, i64) + Send + 'static,
    ) {
        self.next = Next::Call {
            call,
            is_interruptible: true,
            then: Box::new(then),
        };
    }

    /// Has the thread poll one of its descriptors without waiting, and passes on what it found.
    pub fn poll(
        &mut self,
        fd: i32,
        events: i16,
        then: impl FnOnce(&mut Self, i16) + Send + 'static,
    ) {
        // A `struct pollfd`, then a `struct timespec` of zero.
        let arguments = [&fd.to_ne_bytes()[..], &events.to_ne_bytes(), &[0; 18]].concat();
        let Ok(at) = self.push(&arguments) else {
            return then(self, libc::POLLNVAL);
        };
        self.call(
            Syscall::new(libc::SYS_ppoll, &[at, 1, at + 8]),
            move |thread, _| {
                let mut found = [0; 2];
                let read = memory::read(thread.tid, at + 6, &mut found);
                then(
                    thread,
                    read.map_or(libc::POLLNVAL, |()| i16::from_ne_bytes(found)),
                );
            },
        );
    }

    /// Has the thread write `line` to its stderr, unless that is full or has no reader.
    pub fn write_to_stderr(&mut self, line: String, then: impl FnOnce(&mut Self) + Send + 'static) {
        self.poll(libc::STDERR_FILENO, libc::POLLOUT, move |thread, found| {
            let pushed = thread.push(line.as_bytes()).ok();
            let Some(at) = pushed.filter(|_| found == libc::POLLOUT) else {
                return then(thread);
            };
            let arguments = [libc::STDERR_FILENO as u64, at, line.len() as u64];
            let write = Syscall::new(libc::SYS_write, &arguments);
            thread.call(write, move |thread, _| then(thread));
        });
    }

    /// Copies `bytes` to the unused part of the thread's stack, and says where.
    pub fn push(&self, bytes: &[u8]) -> nix::Result<u64> {
        const RED_ZONE: u64 = 128;
        let address = self
            .registers
            .stack()
            .wrapping_sub(RED_ZONE + bytes.len() as u64)
            & !15;
        memory::write(self.tid, address, bytes).map(|()| address)
    }

    /// Has the tracer step through the thread's next calls, for `surrogate`.
    pub fn follow(&mut self, surrogate: Arc<Surrogate>) {
        self.surrogates.push(surrogate);
    }

    /// Has the thread make a call that guard traps, and that does nothing. Closed drafts are settled
    /// before each call.
    pub(super) fn visit_guard(&mut self) {
        self.call(Syscall::new(libc::SYS_mkdirat, &[]), |_, _| {});
    }

    /// Stops tracing the thread.
    pub fn detach(&mut self) {
        self.next = Next::Detach;
    }

    /// Gives the thread its own registers and signal mask back.
    pub(super) fn restore(&mut self) -> nix::Result<()> {
        if self.has_changed || self.has_called {
            ptrace::set_registers(self.tid, self.registers)?;
        }
        self.own_mask
            .take()
            .map_or(Ok(()), |mask| ptrace::block_signals(self.tid, mask))
    }
}
