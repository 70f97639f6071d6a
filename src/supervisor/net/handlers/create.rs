//! `socket` and `socketpair`.

use std::os::fd::{OwnedFd, RawFd};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};
use nix::errno::Errno;

use crate::supervisor::net::routing::monitor;
use crate::supervisor::net::sockets::socket::check_room;
use crate::supervisor::net::sockets::{Holder, Kind, Socket};
use crate::supervisor::net::{SocketCall, isolation};
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::sys::namespaces::Namespaces;
use crate::sys::socket as sys;
use crate::sys::socket::namespace::Cookie;

const FLAGS: i32 = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
const TYPE_MASK: i32 = 0xf;

pub fn socket(call: &SocketCall) -> Outcome {
    let mut kind = kind_of(call)?;
    let namespaces = isolation::namespaces_of(call)?;
    if kind == Kind::Netlink && namespaces.is_some() {
        // This one destroys sockets for any sender with the capability, whoever made the socket.
        if call.int(2) == libc::NETLINK_SOCK_DIAG {
            return Err(Errno::EPROTONOSUPPORT.into());
        }
        kind = Kind::ForeignNetlink;
    }
    if call.features.pidfd_getfd && !call.network.pass_through.is_unconfined(kind) {
        return Ok(Reply::Continue);
    }
    Ok(Reply::Value(
        hand_over(call, make(call, namespaces, sys::create)?)?.into(),
    ))
}

/// Makes the call in the caller's network namespace, with no capability there.
fn make<T>(
    call: &SocketCall,
    namespaces: Option<Namespaces>,
    create: fn(i32, i32, i32) -> nix::Result<T>,
) -> Result<T> {
    let (family, socket_type, protocol) = (call.int(0), call.int(1), call.int(2));
    let Some(namespaces) = namespaces else {
        return call
            .caller
            .with_rights(|| create(family, socket_type, protocol));
    };
    let own = Cookie::own()?;
    let create_inside = || {
        // A security module can keep guard out of the namespace, and the caller must not get a
        // socket of guard's.
        if Cookie::of(sys::create(libc::AF_UNIX, libc::SOCK_STREAM, 0)?)? == own {
            return Err(Errno::EACCES);
        }
        create(family, socket_type, protocol)
    };
    Ok(call
        .caller
        .with_rights(|| namespaces.run(0, create_inside))??)
}

/// The kind of socket that the call asks for. Other families and protocols look absent, since
/// programs probe for them and do without. Asking the kernel could load a module, so this repeats
/// its checks, in its order.
fn kind_of(call: &SocketCall) -> Result<Kind> {
    const SOCK_PACKET: i32 = 10;
    const LAST_FAMILY: i32 = 45;
    const LAST_PROTOCOL: i32 = libc::IPPROTO_MPTCP;
    let (family, socket_type, protocol) = (call.int(0), call.int(1) & !FLAGS, call.int(2));
    let errno = match (family, socket_type, Kind::of(family, socket_type, protocol)) {
        _ if socket_type & !TYPE_MASK != 0 => Errno::EINVAL,
        _ if !(0..=LAST_FAMILY).contains(&family) => Errno::EAFNOSUPPORT,
        _ if socket_type > SOCK_PACKET => Errno::EINVAL,
        (.., kind) if kind != Kind::Other => return Ok(kind),
        (AF_PACKET, ..) | (AF_INET, SOCK_PACKET, _) => return Err(refuse_raw(call)),
        (AF_INET | AF_INET6, ..) if !(0..=LAST_PROTOCOL).contains(&protocol) => Errno::EINVAL,
        (AF_INET | AF_INET6, SOCK_RAW, _) if protocol != 0 => return Err(refuse_raw(call)),
        (AF_INET | AF_INET6, SOCK_STREAM | SOCK_DGRAM | SOCK_RAW, _)
        | (AF_NETLINK, SOCK_DGRAM | SOCK_RAW, _) => Errno::EPROTONOSUPPORT,
        (AF_INET | AF_INET6 | AF_NETLINK, ..) => Errno::ESOCKTNOSUPPORT,
        _ => Errno::EAFNOSUPPORT,
    };
    Err(errno.into())
}

/// An ordinary user gets the same from the kernel, and needs no reason.
fn refuse_raw(call: &SocketCall) -> Error {
    if !call.features.privileged && call.caller.is_in_user_namespace() != Ok(true) {
        return Errno::EPERM.into();
    }
    Error::unsupported_as(
        "a raw socket",
        "guard cannot judge where its packets go",
        Errno::EPERM,
    )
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

/// A pair of Unix datagram sockets can send to any address, so guard makes those too.
pub fn pair(call: &SocketCall) -> Outcome {
    if call.int(1) & !(FLAGS | TYPE_MASK) != 0 {
        return Err(Errno::EINVAL.into());
    }
    // The kernel checks this first too. No descriptor can be taken back once it is handed over.
    call.memory.write(call.arg(3), &[0xff; 8])?;
    if kind_of(call)? == Kind::UnixStream {
        return Ok(Reply::Continue);
    }
    let [first, second] = make(call, isolation::namespaces_of(call)?, sys::create_pair)?;
    let numbers = [hand_over(call, first)?, hand_over(call, second)?];
    call.memory
        .write(call.arg(3), numbers.map(RawFd::to_ne_bytes).as_flattened())?;
    Ok(Reply::DONE)
}
