//! Ends a call. Most of what that costs is the waking of an idle CPU, so it matters where the caller wakes.

use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::errno::Errno;

use super::watchdog::ERESTARTSYS;
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::handlers::signal;
use crate::supervisor::path::proc_access;
use crate::sys::notify::Wake;
use crate::sys::process;

/// `sched_setaffinity` for another thread. If that one were being held, the end of the hold would take the change back.
pub fn set_affinity(call: &Call) -> Outcome {
    if !proc_access::is_caller(call, call.unsigned(0)) {
        *call.supervisor.may_hold_callers.write() = false;
    }
    signal::only_within_run::<0>(call)
}

impl Call<'_> {
    pub fn finish(&self, outcome: Outcome) {
        self.unlock_tree();
        // Sending fails only if the caller has died.
        let _ = match outcome {
            Ok(Reply::Sent) => Ok(()),
            Ok(Reply::Continue) => self.resume(),
            Ok(Reply::Value(value)) => self.answer(Ok(value)),
            Ok(Reply::Descriptor { fd, close_on_exec }) => {
                self.answer_with(fd, close_on_exec).map(drop)
            }
            Err(Errno::EINTR) if self.restart.get() => self.answer(Ok((-ERESTARTSYS).into())),
            Err(errno) => match self.denial_line.take() {
                Some(line) => super::denial::fail_with_line(self, errno, line.as_bytes()),
                None => self.answer(Err(errno)),
            },
        };
    }

    pub fn answer(&self, result: nix::Result<i64>) -> nix::Result<()> {
        self.supervisor.listener.answer(
            self.id(),
            result.unwrap_or_else(|errno| -(errno as i64)),
            self.wake(),
        )
    }

    pub fn resume(&self) -> nix::Result<()> {
        self.supervisor.listener.resume(self.id(), self.wake())
    }

    /// Answers with a copy of `fd`, and returns the number that the caller has it under.
    pub fn answer_with(&self, fd: OwnedFd, close_on_exec: bool) -> nix::Result<RawFd> {
        let install = || {
            self.supervisor
                .listener
                .install(self.id(), fd.as_fd(), None, close_on_exec)
        };
        let installed = self.holding_caller(install);
        // Before the caller goes on: guard's copy would hold a lock, a FIFO or a "text file busy" too long.
        drop(fd);
        self.answer(installed.map(i64::from))?;
        installed
    }

    /// Keeps the caller on this CPU meanwhile, where the kernel would move it to an idle one just to take a descriptor.
    /// A caller with other threads is left alone, since those could see its affinity change.
    fn holding_caller<T>(&self, action: impl FnOnce() -> T) -> T {
        let is_worth_it = self
            .supervisor
            .pool
            .would_move_caller(self.supervisor.scout.is_out())
            && self.is_alone();
        match is_worth_it.then(|| self.supervisor.may_hold_callers.read()) {
            Some(may) if *may => process::while_on_this_cpu(self.tid(), action),
            _ => action(),
        }
    }

    /// Callers that run side by side would otherwise end up on one CPU, while the others idle.
    fn wake(&self) -> Wake {
        if self.supervisor.pool.traffic.is_parallel() {
            Wake::Anywhere
        } else {
            Wake::Here
        }
    }
}
