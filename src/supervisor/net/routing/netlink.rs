//! Netlink in a network namespace of the run's. Capabilities there would open all of the kernel's
//! network configuration, so the run may only read it, and raise loopback.
//!
//! The kernel allows a change if the sender has the capability, and either the message has an
//! address or the socket's maker had the capability too. So:
//!
//! 1. Guard makes each such socket, with no capability. A `write`, which is not trapped, then
//!    changes nothing.
//! 2. Guard makes each send that could have an address, and leaves the address out. The kernel
//!    answers a change with `EPERM`, as it does for an ordinary user.
//! 3. Only a message that raises loopback gets an address, and the caller's capabilities.

use nix::errno::Errno;

use super::{Purpose, Route};
use crate::supervisor::net::sockets::{Interfaces, address};
use crate::supervisor::serve::Result;

/// The kernel's address.
pub const KERNEL: [u8; size_of::<libc::sockaddr_nl>()] = {
    let [low, high] = (libc::AF_NETLINK as u16).to_ne_bytes();
    [low, high, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
};

pub fn route(address: &[u8], purpose: Purpose) -> Result<Route> {
    if address.len() < KERNEL.len() || address::family_of(address) != Some(libc::AF_NETLINK) {
        return Err(Errno::EINVAL.into());
    }
    // Another process, or a group of them.
    if address[4..KERNEL.len()] != KERNEL[4..] {
        return Err(Errno::EPERM.into());
    }
    Ok(Route::to(match purpose {
        Purpose::Connect => KERNEL.to_vec(),
        Purpose::Send => Vec::new(),
    }))
}

/// Whether `data` is one message that sets loopback's flag `IFF_UP`, and asks for nothing else.
pub fn raises_loopback(data: &[u8]) -> bool {
    const UP: u32 = libc::IFF_UP as u32;
    const REQUEST: u16 = (libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    // A `struct nlmsghdr`, then a `struct ifinfomsg`.
    let (words, []) = data.as_chunks() else {
        return false;
    };
    let Ok::<[_; 8], _>(words) = words.try_into() else {
        return false;
    };
    let [length, _, _, _, family, index, flags, changed] = words.map(u32::from_ne_bytes);
    let [kind, request] = [2, 3].map(|half| u16::from_ne_bytes(data.as_chunks().0[half]));
    [libc::RTM_NEWLINK, libc::RTM_SETLINK].contains(&kind)
        && request & !REQUEST == 0
        && (length as usize, family, index) == (data.len(), 0, Interfaces::LOOPBACK)
        && (flags & UP, changed) == (UP, UP)
}
