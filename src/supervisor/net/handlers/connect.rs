//! `connect`.

use nix::errno::Errno;

use crate::supervisor::net::SocketCall;
use crate::supervisor::net::routing::{self, Purpose, Route};
use crate::supervisor::net::sockets::{CallerSocket, Kind, Socket, Uncopied, address};
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::sys::ids::Tid;
use crate::sys::socket as sys;
use crate::sys::socket::diag::{self, state};

pub fn connect(call: &SocketCall) -> Outcome {
    call.network.pass_through.note_call(call);
    // The kernel looks at the descriptor, then at the address, and then whether it has a socket.
    let socket = match call.socket() {
        Err(error) if error != Errno::ENOTSOCK.into() => return Err(error),
        socket => socket,
    };
    let address = call.address(call.arg(1), call.int(2))?;
    let socket = match socket? {
        CallerSocket::Copied(socket) => socket,
        CallerSocket::Uncopied(socket) => {
            return Err(connect_again(call.caller.tid, socket, &address));
        }
    };
    if socket.kind == Kind::Udp
        && let Ok(port @ 1..) = socket.own_address().map(|own| own.port())
    {
        call.door.uses_as_client(port);
    }
    let route = route_of(call, &socket, &address)?;
    // The kernel's own connect tells the server which process is calling.
    if route.is_own
        && socket.kind == Kind::UnixStream
        && call.network.pass_through.try_connect(call)
    {
        return Ok(Reply::Sent);
    }
    let connect = || sys::connect(&socket, &route.address);
    let has_connections = matches!(socket.kind, Kind::Tcp | Kind::UnixStream);
    let is_near = socket.kind == Kind::UnixStream
        || address::decode(&route.address, socket.family).is_ok_and(|peer| peer.ip().is_loopback());
    let result = match (has_connections, is_near) {
        (false, _) => call.caller.with_rights(connect),
        // It waits only for a server whose queue is full.
        (true, true) => call
            .pending
            .interruptible(|| call.caller.with_rights(connect)),
        (true, false) => call.act_on(&socket, connect),
    };
    // A socket that this machine has refused at once may be tried again.
    let is_under_way =
        || result == Err(Errno::EINPROGRESS.into()) && socket.tcp_state() != Ok(state::CLOSED);
    if !call.features.pidfd_getfd && has_connections && (result.is_ok() || is_under_way()) {
        call.release(&socket);
    }
    route.completed(call, result).map(|()| Reply::DONE)
}

/// The route for a connect, also for one that a send makes by `MSG_FASTOPEN`.
pub fn route_of(call: &SocketCall, socket: &Socket, address: &[u8]) -> Result<Route> {
    if socket.kind == Kind::Tcp
        && address::family_of(address).is_some_and(|family| family != libc::AF_UNSPEC)
        && socket.tcp_state()? != state::CLOSED
    {
        // The caller only asks how its earlier connect went, and the kernel ignores the address.
        return Ok(Route::to(socket.encode(socket.nowhere())));
    }
    routing::find(call, socket, address, Purpose::Connect)
}

/// Guard lets go of a stream socket once it connects, so that closing it ends the connection.
fn connect_again(thread: Tid, socket: Uncopied, address: &[u8]) -> Error {
    match socket.refined(thread).kind {
        _ if address::family_of(address).is_none() => Errno::EINVAL.into(),
        // This would end the connection.
        Kind::Tcp if address::family_of(address) == Some(libc::AF_UNSPEC) => Uncopied::refusal(),
        Kind::UnixStream => Errno::EISCONN.into(),
        Kind::Tcp => match diag::tcp_state(thread, socket.id.0) {
            Ok(state::SYN_SENT) => Errno::EALREADY,
            Ok(state::CLOSED) => Errno::ECONNREFUSED,
            Ok(_) => Errno::EISCONN,
            Err(errno) => errno,
        }
        .into(),
        _ => Uncopied::refusal(),
    }
}
