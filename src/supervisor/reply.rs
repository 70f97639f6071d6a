//! Ends a call. Most of what that costs is the waking of an idle CPU, so it matters where the caller wakes.

use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::errno::Errno;

use super::call::{Call, Outcome, Reply};
use super::watchdog::ERESTARTSYS;
use crate::sys::notify::Wake;
use crate::sys::process;

impl Call<'_> {
    pub(super) fn finish(&self, outcome: Outcome) {
        self.unlock_tree();
        // Sending fails only if the caller has died.
        let _ = match outcome {
            Ok(Reply::Sent) => Ok(()),
            Ok(Reply::Continue) => self.resume(),
            Ok(Reply::Value(value)) => self.answer(Ok(value)),
            Ok(Reply::Descriptor { fd, close_on_exec }) => self.answer_with(fd, close_on_exec).map(drop),
            Err(Errno::EINTR) if self.restart.get() => self.answer(Ok((-ERESTARTSYS).into())),
            Err(errno) => match self.denial_line.take() {
                Some(line) => super::denial::fail_with_line(self, errno, line.as_bytes()),
                None => self.answer(Err(errno)),
            },
        };
    }

    pub(super) fn answer(&self, result: nix::Result<i64>) -> nix::Result<()> {
        self.supervisor.listener.answer(self.id(), result.unwrap_or_else(|errno| -(errno as i64)), self.wake())
    }

    pub(super) fn resume(&self) -> nix::Result<()> {
        self.supervisor.listener.resume(self.id(), self.wake())
    }

    /// Answers with a copy of `fd`, and returns the number that the caller has it under.
    pub(super) fn answer_with(&self, fd: OwnedFd, close_on_exec: bool) -> nix::Result<RawFd> {
        let install = || self.supervisor.listener.install(self.id(), fd.as_fd(), None, close_on_exec);
        // The kernel would move the caller to an idle CPU just to take the descriptor. A caller with other threads is
        // left alone, since those could see that it is held.
        let is_held = self.supervisor.pool.would_move_caller() && self.is_alone();
        let installed = if is_held { process::while_on_this_cpu(self.tid(), install) } else { install() };
        // Before the caller goes on: guard's copy would hold a lock, a FIFO or a "text file busy" too long.
        drop(fd);
        self.answer(installed.map(i64::from))?;
        installed
    }

    /// Callers that run side by side would otherwise end up on one CPU, while the others idle.
    fn wake(&self) -> Wake {
        if self.supervisor.pool.traffic.is_parallel() { Wake::Anywhere } else { Wake::Here }
    }
}
