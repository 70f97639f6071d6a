//! `bind` and `listen`. Neither asks about a port, but other machines get through only where a rule
//! says so.

use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::sys::socket::{Shutdown, shutdown};

use crate::supervisor::handlers::entries::bind_socket_file;
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::address::UnixName;
use crate::supervisor::net::sockets::{CallerSocket, Kind, Socket, Uncopied, address, ingress};
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::sys::socket as sys;
use crate::sys::socket::diag::{self, state};

pub fn bind(call: &SocketCall) -> Outcome {
    let socket = call.socket()?;
    let address = call.address(call.arg(1), call.int(2))?;
    let socket = match socket {
        CallerSocket::Copied(socket) => socket,
        // It is connected or listens.
        CallerSocket::Uncopied(Uncopied {
            kind: Kind::Tcp, ..
        }) => return Err(Errno::EINVAL.into()),
        CallerSocket::Uncopied(_) => {
            return Err(Uncopied::refusal());
        }
    };
    match socket.kind {
        Kind::UnixStream | Kind::UnixDatagram => return bind_unix(call, &socket, &address),
        // The kernel names a netlink socket after the process that binds it.
        Kind::Netlink | Kind::ForeignNetlink if !call.caller.can_swap_descriptors() => {
            return Ok(Reply::Continue);
        }
        Kind::Udp if !call.is_isolated(&socket)? => bind_udp(call, &socket, &address),
        Kind::Other => Err(Kind::refusal()),
        _ => bind_address(call, &socket, &address),
    }
    .map(|()| Reply::DONE)
}

fn bind_address(call: &SocketCall, socket: &Socket, address: &[u8]) -> Result<()> {
    let bind = || call.caller.with_rights(|| sys::bind(socket, address));
    match bind() {
        Err(Error::Errno(Errno::EADDRINUSE)) if call.drop_closed_copies() => bind(),
        result => result,
    }
}

fn bind_unix(call: &SocketCall, socket: &Socket, address: &[u8]) -> Outcome {
    if let UnixName::File(path) = UnixName::decode(address)? {
        return bind_socket_file(call, path, |path| {
            sys::bind(socket, &address::of_file(path))
        });
    }
    bind_address(call, socket, address)?;
    if let UnixName::Abstract(name) = UnixName::decode(&sys::own_address(socket)?)? {
        call.network.owners.claim_name(socket, name)?;
    }
    Ok(Reply::DONE)
}

fn bind_udp(call: &SocketCall, socket: &Socket, address: &[u8]) -> Result<()> {
    let (owners, wanted) = (
        &call.network.owners,
        address::decode(address, socket.family)?,
    );
    // The kernel takes no family for IPv4's, but only with the unspecified address.
    let family = address::family_of(address)
        .filter(|&family| family != libc::AF_UNSPEC || !wanted.ip().is_unspecified());
    if family.is_some_and(|family| family != socket.family) {
        return Err(Errno::EAFNOSUPPORT.into());
    }
    if socket.own_address()?.port() != 0 {
        return Err(Errno::EINVAL.into());
    }
    let is_server = wanted.port() != 0;
    if is_server {
        // A closed socket that shares the port would go on taking its datagrams.
        call.drop_closed_copies();
    }
    let is_shared = is_server && owners.is_taken(socket.transport(), wanted);
    ingress::close(socket)?;
    let binding = owners.binding.lock();
    bind_address(call, socket, address)?;
    let own = socket.own_address()?;
    if !is_shared {
        owners.claim_port(socket, own.port());
    }
    drop(binding);
    if is_server
        && !own.ip().is_loopback()
        && call.door.opens_port(own.port()).map_err(Error::Denied)?
    {
        Ok(ingress::open(socket)?)
    } else {
        Ok(())
    }
}

pub fn listen(call: &SocketCall) -> Outcome {
    let socket = match call.socket()? {
        CallerSocket::Copied(socket) => socket,
        CallerSocket::Uncopied(socket) => return listen_again(call, socket),
    };
    let backlog = call.int(1);
    match socket.kind {
        Kind::Tcp if !call.is_isolated(&socket)? => listen_tcp(call, &socket, backlog)?,
        Kind::Other => return Err(Kind::refusal()),
        // The kernel's own listen tells clients which process serves them.
        Kind::UnixStream
            if sys::own_address(&socket)?.len() > 2 && !call.caller.can_swap_descriptors() =>
        {
            call.release(&socket);
            return Ok(Reply::Continue);
        }
        _ => call.caller.with_rights(|| sys::listen(&socket, backlog))?,
    }
    call.release(&socket);
    Ok(Reply::DONE)
}

fn listen_tcp(call: &SocketCall, socket: &Socket, backlog: i32) -> Result<()> {
    let (owners, own) = (&call.network.owners, socket.with_port()?);
    let state = socket.tcp_state()?;
    if ![state::CLOSED, state::LISTENING].contains(&state) {
        return Err(Errno::EINVAL.into());
    } else if state == state::CLOSED {
        if !own.ip().is_loopback() && !call.door.opens_port(own.port()).map_err(Error::Denied)? {
            ingress::close_listener(socket, own.ip(), &owners.interfaces)?;
        }
        // Before it listens, since a client may be trying already.
        if !owners.is_taken(socket.transport(), own) {
            owners.claim_port(socket, own.port());
        }
    }
    call.caller.with_rights(|| sys::listen(socket, backlog))?;
    // A socket that another thread shuts down meanwhile loses its address, and the kernel picks a
    // new one.
    if socket.own_address()? != own {
        shutdown(socket.as_fd().as_raw_fd(), Shutdown::Both)?;
        return Err(Errno::EINVAL.into());
    }
    Ok(())
}

/// Guard lets go of a socket once it listens, so the first backlog stays.
fn listen_again(call: &SocketCall, socket: Uncopied) -> Outcome {
    let unix = || diag::unix_socket(call.caller.tid, socket.id.0);
    match socket.kind {
        Kind::UnixStream | Kind::UnixDatagram if !call.caller.can_swap_descriptors() => {
            Ok(Reply::Continue)
        }
        Kind::UnixStream | Kind::UnixDatagram if unix().is_some_and(|row| row.is_listening) => {
            Ok(Reply::DONE)
        }
        Kind::Tcp if diag::tcp_state(call.caller.tid, socket.id.0)? == state::LISTENING => {
            Ok(Reply::DONE)
        }
        Kind::Tcp | Kind::UnixStream | Kind::UnixDatagram => Err(Errno::EINVAL.into()),
        _ => Err(Uncopied::refusal()),
    }
}
