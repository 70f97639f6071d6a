//! Knowing whether a socket still exists, without keeping it alive.
//!
//! An epoll set does not count as a holder. The kernel takes a socket out of it when the last one lets go, wherever
//! that is, and lists the rest in `/proc`.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use rustc_hash::FxHashSet;

use super::socket::{Socket, SocketId};

#[derive(Default)]
pub struct Liveness(OnceLock<nix::Result<Epoll>>);

impl Liveness {
    pub fn watch(&self, socket: &Socket) -> nix::Result<()> {
        let epoll = self
            .0
            .get_or_init(|| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))
            .as_ref()
            .map_err(|errno| *errno)?;
        match epoll.add(
            socket,
            EpollEvent::new(EpollFlags::EPOLLONESHOT, socket.id().0),
        ) {
            Err(Errno::EEXIST) => Ok(()),
            result => result,
        }
    }

    /// The watched sockets that still exist.
    pub fn alive(&self) -> nix::Result<FxHashSet<SocketId>> {
        let Some(Ok(epoll)) = self.0.get() else {
            return Ok(FxHashSet::default());
        };
        let path = format!("/proc/self/fdinfo/{}", epoll.0.as_fd().as_raw_fd());
        let listing = std::fs::read_to_string(path).map_err(|_| Errno::EIO)?;
        let id_in = |line: &str| {
            u64::from_str_radix(line.split_once("data:")?.1.split_whitespace().next()?, 16).ok()
        };
        Ok(listing.lines().filter_map(id_in).map(SocketId).collect())
    }
}
