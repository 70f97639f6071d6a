//! Waiting until a descriptor can be read or written.

use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent};

/// Whether `fd` has one of `events`, or an error, within `patience`.
pub fn is_ready(fd: impl AsFd, events: PollFlags, patience: Duration) -> bool {
    poll(&mut [PollFd::new(fd.as_fd(), events)], timeout(patience)) == Ok(1)
}

/// Rounds up, since a wait that ends early would be repeated at once.
fn timeout(patience: Duration) -> PollTimeout {
    PollTimeout::try_from(patience.as_nanos().div_ceil(1_000_000)).unwrap_or(PollTimeout::MAX)
}

/// An epoll set that is made when it is first needed.
#[derive(Default)]
pub struct LazyEpoll(OnceLock<Epoll>);

impl LazyEpoll {
    pub fn get(&self) -> nix::Result<&Epoll> {
        if let Some(epoll) = self.0.get() {
            return Ok(epoll);
        }
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(self.0.get_or_init(|| epoll))
    }

    /// The events that come before `deadline`.
    pub fn wait<'a>(&self, room: &'a mut [EpollEvent], deadline: Instant) -> &'a [EpollEvent] {
        let left = deadline.saturating_duration_since(Instant::now());
        let Ok(epoll) = self.get() else {
            std::thread::sleep(left);
            return &[];
        };
        let count = epoll.wait(room, timeout(left)).unwrap_or(0);
        &room[..count]
    }
}
