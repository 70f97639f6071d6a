//! From the address in a connect or a send to the address that guard uses.

use std::os::fd::OwnedFd;

use nix::errno::Errno;

use super::{internet, unix};
use crate::request::Request;
use crate::supervisor::net::call::SocketCall;
use crate::supervisor::net::sockets::address;
use crate::supervisor::net::sockets::socket::{Kind, Socket};
use crate::supervisor::serve::{Error, Result};

/// An address that may be used.
pub struct Route {
    pub address: Vec<u8>,
    /// What was allowed, unless nothing had to be judged.
    pub request: Option<Request>,
    /// It leads to a Unix socket that the run itself has bound.
    pub is_own: bool,
    /// Nothing listens there, so a datagram is lost.
    pub has_no_listener: bool,
    /// The socket file that `address` goes by.
    pub _pinned: Option<OwnedFd>,
}

impl Route {
    pub fn to(address: Vec<u8>) -> Self {
        Self {
            address,
            request: None,
            is_own: false,
            has_no_listener: false,
            _pinned: None,
        }
    }

    /// Tells the hooks how it went, and passes the result on.
    pub fn completed<T>(&self, call: &SocketCall, result: Result<T>) -> Result<T> {
        if let Some(request) = &self.request {
            let outcome = match &result {
                Ok(_) | Err(Error::Errno(Errno::EINPROGRESS)) => Ok(()),
                Err(error) => Err(error.errno().desc()),
            };
            call.door.completed(request, outcome);
        }
        result
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Connect,
    Send,
}

/// Judges `address` for `socket`, and asks if need be.
pub fn find(call: &SocketCall, socket: &Socket, address: &[u8], purpose: Purpose) -> Result<Route> {
    let family = address::family_of(address).ok_or(Errno::EINVAL)?;
    let family = match (socket.kind, family, purpose) {
        // This ends a connection.
        (_, libc::AF_UNSPEC, Purpose::Connect) | (Kind::Netlink, ..) => {
            return Ok(Route::to(address.to_vec()));
        }
        (Kind::UnixStream | Kind::UnixDatagram, ..) => return unix::route(call, socket, address),
        (Kind::Other, ..) => return Err(crate::supervisor::net::sockets::socket::refuse_kind()),
        // In a send, UDP takes it for an IPv4 address on an IPv4 socket, and for none on an IPv6 socket.
        (Kind::Udp, libc::AF_UNSPEC, _) if socket.family == libc::AF_INET => libc::AF_INET,
        (Kind::Udp, libc::AF_UNSPEC, _) => return Ok(Route::to(Vec::new())),
        (Kind::Udp, libc::AF_INET, _) => libc::AF_INET,
        _ if family == socket.family => family,
        _ => return Ok(address::decode(address, socket.family).and(Err(Errno::EAFNOSUPPORT))?),
    };
    internet::route(call, socket, address::decode(address, family)?, purpose)
}
