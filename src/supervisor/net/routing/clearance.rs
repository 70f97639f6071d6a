//! The verdict on an Internet address, under the names that it is known by.

use std::net::{IpAddr, SocketAddr};

use nix::errno::Errno;

use super::origin::Asker;
use crate::request::{Peer, Protocol, Request};
use crate::supervisor::net::dns::{self, Name};
use crate::supervisor::net::sockets::local::Listener;
use crate::supervisor::net::sockets::socket::{Kind, Socket};
use crate::supervisor::serve::{Error, Result};

pub enum Clearance {
    /// The run itself listens there.
    Own(SocketAddr),
    Allowed(SocketAddr, Box<Request>),
    /// It is a port of this machine, and nothing listens on it.
    Nobody,
    /// It takes a question or a denial, and it is too early for either.
    Undecided,
}

/// A wish to reach a peer.
pub struct Attempt<'a> {
    pub asker: Asker<'a>,
    pub socket: &'a Socket,
    /// False for a connect on a UDP socket, which may only be after a route.
    pub may_refuse: bool,
}

impl Attempt<'_> {
    pub fn clear(&self, target: SocketAddr) -> Result<Clearance> {
        match self.asker.network.names.behind(target.ip()) {
            Some(_) if !self.may_refuse => Ok(Clearance::Undecided),
            Some(name) => self.clear_name(&name, target),
            None => self.clear_address(target, None),
        }
    }

    fn peer(&self, name: Option<&Name>, address: Option<IpAddr>, port: u16) -> Peer {
        Peer {
            host: name.map(|name| name.to_string()),
            address,
            port: (self.socket.kind != Kind::Ping).then_some(port),
            protocol: if self.socket.kind == Kind::Tcp {
                Protocol::Tcp
            } else {
                Protocol::Udp
            },
            direction: None,
        }
    }

    /// Asks about the name behind a placeholder, and only then looks it up.
    fn clear_name(&self, name: &Name, placeholder: SocketAddr) -> Result<Clearance> {
        self.asker
            .door
            .decide_peer(self.peer(Some(name), None, placeholder.port()))
            .map_err(Error::Denied)?;
        let wants_v6 = placeholder.is_ipv6();
        let find = |wants_v6| dns::find_address(self.asker, name, wants_v6);
        // The client has both placeholders, but may not try the other.
        let other_works = if wants_v6 {
            self.socket.reaches_v4()
        } else {
            self.socket.family == libc::AF_INET6
        };
        let address = match find(wants_v6)? {
            None if other_works && self.socket.kind != Kind::Ping => find(!wants_v6)?,
            address => address,
        };
        let address = address.ok_or(Errno::EHOSTUNREACH)?.to_canonical();
        self.clear_address(
            SocketAddr::new(
                crate::supervisor::net::sockets::address::specified(address),
                placeholder.port(),
            ),
            Some(name),
        )
    }

    /// `approved` is the name that has just been allowed, and that gave the address.
    fn clear_address(&self, target: SocketAddr, approved: Option<&Name>) -> Result<Clearance> {
        let (network, socket) = (self.asker.network, self.socket);
        let is_own = match socket.kind {
            Kind::Ping => network.local.interface(target.ip()).is_some(),
            _ => {
                network.local.has_used(socket.transport(), target.port())
                    && network.local.listener(socket, target) == Listener::Own
            }
        };
        if is_own {
            return Ok(Clearance::Own(target));
        }
        let (door, peer) = (
            self.asker.door,
            self.peer(approved, Some(target.ip()), target.port()),
        );
        let is_moot =
            || !self.may_refuse || network.local.listener(socket, target) == Listener::Nobody;
        let allowed = match approved {
            Some(_) => door.decide_resolved(peer, is_moot),
            None => door.decide_address(&peer, &network.names.aliases(target.ip()), is_moot),
        };
        Ok(match allowed.map_err(Error::Denied)? {
            Some(request) => Clearance::Allowed(target, request.into()),
            None if self.may_refuse => Clearance::Nobody,
            None => Clearance::Undecided,
        })
    }
}
