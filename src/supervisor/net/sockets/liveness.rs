//! Knowing whether a socket still exists, without keeping it alive.
//!
//! An epoll set does not count as a holder. The kernel takes a socket out of it when the last one
//! lets go, wherever that is, and lists the rest in `/proc`.

use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::epoll::{EpollEvent, EpollFlags};
use rustc_hash::FxHashSet;

use super::{Socket, SocketId};
use crate::sys::socket::LazyEpoll;

#[derive(Default)]
pub struct Liveness(LazyEpoll);

impl Liveness {
    pub fn watch(&self, socket: &Socket) -> nix::Result<()> {
        match self.0.get()?.add(
            socket,
            EpollEvent::new(EpollFlags::EPOLLONESHOT, socket.id().0),
        ) {
            Err(Errno::EEXIST) => Ok(()),
            result => result,
        }
    }

    /// The watched sockets that still exist.
    pub fn alive(&self) -> nix::Result<FxHashSet<SocketId>> {
        let path = format!("/proc/self/fdinfo/{}", self.0.get()?.0.as_raw_fd());
        let listing = std::fs::read_to_string(path).map_err(|_| Errno::EIO)?;
        let id_in = |line: &str| {
            u64::from_str_radix(line.split_once("data:")?.1.split_whitespace().next()?, 16).ok()
        };
        Ok(listing.lines().filter_map(id_in).map(SocketId).collect())
    }
}
