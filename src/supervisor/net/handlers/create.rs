//! `socket`, `socketpair` and the options that would get around a verdict.

use std::os::fd::{OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};

use crate::supervisor::net::SocketCall;
use crate::supervisor::net::routing::monitor;
use crate::supervisor::net::sockets::socket::check_room;
use crate::supervisor::net::sockets::{Holder, Kind, Socket};
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::sys::socket as sys;

const TYPE_MASK: i32 = 0xf;

pub fn socket(call: &SocketCall) -> Outcome {
    let (family, kind, protocol) = (call.int(0), call.int(1), call.int(2));
    match Kind::of(family, kind, protocol) {
        Kind::Other => Err(refusal(call, family, kind & TYPE_MASK)),
        known if call.features.pidfd_getfd && !call.network.pass_through.is_unconfined(known) => {
            Ok(Reply::Continue)
        }
        _ => hand_over(
            call,
            call.caller
                .with_rights(|| sys::create(family, kind, protocol))?,
        )
        .map(|fd| Reply::Value(fd.into())),
    }
}

/// Other families and protocols look absent, since programs probe for them and do without.
fn refusal(call: &SocketCall, family: i32, kind: i32) -> Error {
    const SOCK_PACKET: i32 = 10;
    let is_raw = match (family, kind) {
        (libc::AF_PACKET, _) | (libc::AF_INET | libc::AF_INET6, libc::SOCK_RAW | SOCK_PACKET) => {
            true
        }
        (libc::AF_INET | libc::AF_INET6 | libc::AF_NETLINK, _) => false,
        _ => return Errno::EAFNOSUPPORT.into(),
    };
    match is_raw {
        false => Errno::EPROTONOSUPPORT.into(),
        true if call.features.privileged => Error::unsupported_as(
            "a raw socket",
            "guard cannot judge where its packets go",
            Errno::EPERM,
        ),
        // As the kernel would say.
        true => Errno::EPERM.into(),
    }
}

/// Gives the caller a socket that guard made for it, and returns its number there.
fn hand_over(call: &SocketCall, fd: OwnedFd) -> Result<RawFd> {
    let (network, socket) = (call.network, Socket::new(fd)?);
    let close_on_exec = call.int(1) & libc::SOCK_CLOEXEC != 0;
    network.pass_through.note_new(call, &socket)?;
    if call.features.pidfd_getfd {
        return Ok(call.pending.install(&socket, close_on_exec)?);
    }
    if check_room(&socket).is_err() {
        call.drop_closed_copies();
        check_room(sys::create(libc::AF_UNIX, libc::SOCK_STREAM, 0)?)?;
    }
    // The copy comes first, since another thread can use the descriptor as soon as it is there.
    network.copies.keep(&socket);
    let fd = monitor::wake(network)
        .and_then(|()| Ok(call.pending.install(&socket, close_on_exec)?))
        .inspect_err(|_| network.copies.release(socket.id()))?;
    network.copies.get(
        socket.id(),
        Holder {
            thread: call.caller.tid,
            fd,
        },
    );
    Ok(fd)
}

/// A pair of Unix datagram sockets can send to any address, and other families have no use for
/// pairs.
pub fn pair(call: &SocketCall) -> Outcome {
    let (family, kind, protocol) = (call.int(0), call.int(1), call.int(2));
    match Kind::of(family, kind, protocol) {
        Kind::UnixDatagram if [0, libc::AF_UNIX].contains(&protocol) => {}
        Kind::UnixDatagram => return Err(Errno::EPROTONOSUPPORT.into()),
        Kind::UnixStream => return Ok(Reply::Continue),
        _ => return Err(Errno::EOPNOTSUPP.into()),
    }
    // Before any descriptor is handed over, since none can be taken back.
    call.memory.write(call.arg(3), &[0xff; 8])?;
    let flags = SockFlag::from_bits_truncate(kind) | SockFlag::SOCK_CLOEXEC;
    let (first, second) = call
        .caller
        .with_rights(|| socketpair(AddressFamily::Unix, SockType::Datagram, None, flags))?;
    let numbers = [hand_over(call, first)?, hand_over(call, second)?];
    call.memory
        .write(call.arg(3), numbers.map(RawFd::to_ne_bytes).as_flattened())
        .map(|()| Reply::DONE)
}

/// The filter of an Internet socket is guard's, and to the run it looks locked.
pub fn set_filter(call: &SocketCall) -> Outcome {
    match call.socket()?.kind() {
        Kind::Tcp | Kind::Udp | Kind::Other => Err(Errno::EPERM.into()),
        // On these a filter only spares the program messages that it would skip itself.
        _ if call.caller.can_swap_descriptors() => Ok(Reply::DONE),
        _ => Ok(Reply::Continue),
    }
}
