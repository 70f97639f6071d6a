//! The network namespace that a socket belongs to, for all its life.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::OnceLock;

use nix::errno::Errno;

use crate::sys::new_descriptor;

/// The kernel's number for a network namespace. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cookie(u64);

impl Cookie {
    pub fn of(socket: impl AsFd) -> nix::Result<Self> {
        const SO_NETNS_COOKIE: i32 = 71;
        let (mut value, mut length) = (0u64, size_of::<u64>() as libc::socklen_t);
        let (fd, pointer) = (socket.as_fd().as_raw_fd(), (&raw mut value).cast());
        // SAFETY: the length is the value's.
        Errno::result(unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, SO_NETNS_COOKIE, pointer, &mut length)
        })?;
        Ok(Self(value))
    }

    /// That of guard's namespace.
    pub fn own() -> nix::Result<Self> {
        static OWN: OnceLock<Cookie> = OnceLock::new();
        if let Some(own) = OWN.get() {
            return Ok(*own);
        }
        let own = Self::of(super::create(libc::AF_UNIX, libc::SOCK_STREAM, 0)?)?;
        Ok(*OWN.get_or_init(|| own))
    }
}

/// Opens the namespace of a socket. That takes `CAP_NET_ADMIN` there, which its maker has.
pub fn open(socket: impl AsFd) -> nix::Result<OwnedFd> {
    const SIOCGSKNS: u32 = 0x894c;
    related(socket, SIOCGSKNS)
}

/// Opens the user namespace that owns a namespace.
pub fn owner(namespace: impl AsFd) -> nix::Result<OwnedFd> {
    related(namespace, libc::NS_GET_USERNS as u32)
}

fn related(fd: impl AsFd, request: u32) -> nix::Result<OwnedFd> {
    // SAFETY: both requests take no argument, and give a new descriptor.
    unsafe { new_descriptor(libc::ioctl(fd.as_fd().as_raw_fd(), request as _).into()) }
}
