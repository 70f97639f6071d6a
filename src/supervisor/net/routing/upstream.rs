//! Guard's own connection to a server, in place of a program's whose bytes it must see.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{getsockopt, setsockopt, sockopt};

use crate::request::{Destination, Peer, Protocol, Request};
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::{Socket, address};
use crate::sys::socket as sys;
use crate::wire::egress::{Admission, Rules};

/// With more names than this for an address, guard reads the connection and does not try each.
const MOST_NAMES: usize = 8;
const QUIC_PORT: u16 = 443;

pub struct Upstream {
    pub target: SocketAddr,
    admission: Admission,
    /// Its connect has been started, unless that has failed already.
    socket: nix::Result<OwnedFd>,
}

/// What holds for the allowed `request`, if its bytes must pass through guard.
pub fn admission_for(requester: Requester, request: &Request) -> Option<Admission> {
    let (door, peer) = (requester.door, peer_of(request, Protocol::Tcp)?);
    let admission = door.admission(peer.clone());
    let is_needed = admission.rules != Rules::None
        || door.is_allowed_by_name(peer)
        || must_see_any_name(requester, peer);
    is_needed.then_some(admission)
}

/// Whether the allowed `request` could carry QUIC to a host whose connections guard reads. Guard
/// cannot read QUIC, and clients fall back on TCP without it.
pub fn could_be_quic(requester: Requester, request: &Request) -> bool {
    peer_of(request, Protocol::Udp).is_some_and(|peer| match peer.port {
        Some(QUIC_PORT) => {
            requester.door.is_allowed_by_name(peer) || must_see_any_name(requester, peer)
        }
        port => port.is_some() && requester.door.must_see(peer),
    })
}

fn peer_of(request: &Request, protocol: Protocol) -> Option<&Peer> {
    match request {
        Request::Egress(Destination::Internet(peer)) if peer.protocol == protocol => Some(peer),
        _ => None,
    }
}

/// The client may mean another name of the address than the one that was judged.
fn must_see_any_name(requester: Requester, peer: &Peer) -> bool {
    let aliases = peer.address.map(|it| requester.network.names.aliases(it));
    let aliases = aliases.unwrap_or_default();
    let is_loopback = peer.address.is_some_and(|address| address.is_loopback());
    let mut names = (aliases.all().map(|name| &**name)).chain(is_loopback.then_some("localhost"));
    let must_see = |name: &str| {
        requester.door.must_see(&Peer {
            host: Some(name.to_owned()),
            ..peer.clone()
        })
    };
    requester.door.must_see(peer)
        || aliases.looked_up.len() > MOST_NAMES
        || names.by_ref().take(4 * MOST_NAMES).any(must_see)
}

impl Upstream {
    pub fn start(client: &Socket, target: SocketAddr, admission: Admission) -> Self {
        Self {
            target,
            admission,
            socket: start_connect(client, target),
        }
    }

    /// Waits for the server's answer. `ETIMEDOUT` means that none has come yet.
    pub fn wait(&mut self, patience: Duration) -> nix::Result<()> {
        let socket = self.socket.as_ref().map_err(|errno| *errno)?;
        if !sys::is_ready(socket, PollFlags::POLLOUT, patience) {
            return Err(Errno::ETIMEDOUT);
        }
        sys::take_error(socket).inspect_err(|errno| self.socket = Err(*errno))
    }

    pub fn into_parts(self) -> nix::Result<(TcpStream, Admission)> {
        Ok((self.socket?.into(), self.admission))
    }
}

/// From the address and the interface that `client` was bound to, if any.
fn start_connect(client: &Socket, target: SocketAddr) -> nix::Result<OwnedFd> {
    let family = if target.is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let socket = sys::create(family, libc::SOCK_STREAM | libc::SOCK_NONBLOCK, 0)?;
    let (own, device) = (
        client.own_address()?,
        getsockopt(client, sockopt::BindToDevice)?,
    );
    if !device.is_empty() {
        setsockopt(&socket, sockopt::BindToDevice, &device)?;
    }
    if !own.ip().is_unspecified() && own.is_ipv4() == target.is_ipv4() {
        sys::bind(
            &socket,
            &address::encode(address::with_port(own, 0), family),
        )?;
    }
    match sys::connect(&socket, &address::encode(target, family)) {
        Ok(()) | Err(Errno::EINPROGRESS) => Ok(socket),
        Err(errno) => Err(errno),
    }
}
