//! From the address in a connect or a send to the address that guard uses.

use nix::errno::Errno;

use super::{Purpose, Route, internet, netlink, unix};
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::{Kind, Socket, address};
use crate::supervisor::serve::Result;

/// Judges `address` for `socket`, and asks if need be.
pub fn find(call: &SocketCall, socket: &Socket, address: &[u8], purpose: Purpose) -> Result<Route> {
    let family = address::family_of(address).ok_or(Errno::EINVAL)?;
    let family = match (socket.kind, family, purpose) {
        // This ends a connection.
        (_, libc::AF_UNSPEC, Purpose::Connect) | (Kind::Netlink, ..) => {
            return Ok(Route::to(address.to_vec()));
        }
        (Kind::UnixStream | Kind::UnixDatagram, ..) => {
            return unix::route(call, socket, address, purpose);
        }
        (Kind::Other, ..) => return Err(Kind::refusal()),
        (Kind::ForeignNetlink, ..) => return netlink::route(address, purpose),
        _ if call.is_isolated(socket)? => return Ok(Route::to(address.to_vec())),
        // In a send, UDP takes it for an IPv4 address on an IPv4 socket, and for none on an IPv6
        // socket.
        (Kind::Udp, libc::AF_UNSPEC, _) if socket.family == libc::AF_INET => libc::AF_INET,
        (Kind::Udp, libc::AF_UNSPEC, _) => return Ok(Route::to(Vec::new())),
        (Kind::Udp, libc::AF_INET, _) => libc::AF_INET,
        _ if family == socket.family => family,
        (Kind::Udp, _, Purpose::Send) if socket.family == libc::AF_INET6 => {
            return Err(Errno::EINVAL.into());
        }
        _ => return Ok(address::decode(address, socket.family).and(Err(Errno::EAFNOSUPPORT))?),
    };
    internet::route(call, socket, address::decode(address, family)?, purpose)
}
