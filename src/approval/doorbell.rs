//! Wakes a thread that waits in `poll`.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::debug::OrLog;

pub struct Doorbell(EventFd);

impl Doorbell {
    pub fn new() -> nix::Result<Self> {
        EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).map(Self)
    }

    pub fn ring(&self) {
        // It fails only when it has been rung too often to count.
        self.0.write(1).or_log();
    }

    /// Waits for the bell, one of `others` or the deadline. Returns whether the bell rang, and what happened to the
    /// others.
    pub fn wait(
        &self,
        others: &[(BorrowedFd, PollFlags)],
        deadline: Option<Instant>,
    ) -> (bool, Vec<PollFlags>) {
        let all = others
            .iter()
            .copied()
            .chain([(self.0.as_fd(), PollFlags::POLLIN)]);
        let mut fds: Vec<_> = all.map(|(fd, wanted)| PollFd::new(fd, wanted)).collect();
        // An interrupted wait reports nothing, and the caller comes round again.
        ppoll(
            &mut fds,
            deadline.map(|end| end.saturating_duration_since(Instant::now()).into()),
            None,
        )
        .or_log();
        let mut events: Vec<_> = fds
            .iter()
            .map(|fd| fd.revents().unwrap_or(PollFlags::POLLERR))
            .collect();
        let rang = events.pop().is_some_and(|bell| !bell.is_empty()) && self.0.read().is_ok();
        (rang, events)
    }
}
