//! Wakes a thread that waits in `poll`.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::debug::OrLog;

pub struct Waker(EventFd);

impl Waker {
    pub fn new() -> nix::Result<Self> {
        EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).map(Self)
    }

    pub fn wake(&self) {
        // It fails only when it has been woken too often to count.
        self.0.write(1).or_log();
    }

    /// Waits to be woken, or for one of `others` or the deadline. Returns whether the bell
    /// was_woken, and what happened to the others.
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
        let was_woken = events.pop().is_some_and(|own| !own.is_empty()) && self.0.read().is_ok();
        (was_woken, events)
    }
}
