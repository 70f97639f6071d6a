//! The verdict on an Internet address, under the names that it is known by.

use std::net::{IpAddr, SocketAddr};

use nix::errno::Errno;

use crate::request::{Peer, Protocol, Request};
use crate::session::HostName;
use crate::supervisor::net::dns;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::{Kind, Owner, Socket, address};
use crate::supervisor::serve::{Error, Result};

pub enum PeerOutcome {
    /// The run itself listens there.
    InRun(SocketAddr),
    Allowed(SocketAddr, Box<Request>),
    /// It is a port of this machine, and nothing listens on it.
    NoListener,
    /// It takes a question or a denial, and it is too early for either.
    Deferred,
}

/// A connect or a send to a peer.
pub struct Attempt<'a> {
    pub requester: Requester<'a>,
    pub socket: &'a Socket,
    /// For a connect on a UDP socket, which programs make just to learn their own address.
    pub may_defer: bool,
}

impl Attempt<'_> {
    pub fn decide(&self, target: SocketAddr) -> Result<PeerOutcome> {
        match self.requester.network.names.of_placeholder(target.ip()) {
            Some(_) if self.may_defer => Ok(PeerOutcome::Deferred),
            Some(name) => self.decide_name(&name, target),
            None => self.decide_address(target, None),
        }
    }

    fn peer(&self, name: Option<&HostName>, address: Option<IpAddr>, port: u16) -> Peer {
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
    fn decide_name(&self, name: &HostName, placeholder: SocketAddr) -> Result<PeerOutcome> {
        self.requester
            .door
            .decide_peer(self.peer(Some(name), None, placeholder.port()))
            .map_err(Error::Denied)?;
        let wants_v6 = placeholder.is_ipv6();
        let find = |wants_v6| dns::find_address(self.requester, name, wants_v6);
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
        self.decide_address(
            SocketAddr::new(address::specified(address), placeholder.port()),
            Some(name),
        )
    }

    /// `approved` is the name that has just been allowed, and that gave the address.
    fn decide_address(
        &self,
        target: SocketAddr,
        approved: Option<&HostName>,
    ) -> Result<PeerOutcome> {
        let (network, socket) = (self.requester.network, self.socket);
        let is_own = match socket.kind {
            Kind::Ping => network.owners.interfaces.index_of(target.ip()).is_some(),
            _ => {
                network.owners.has_used(socket.transport(), target.port())
                    && network.owners.of_port(socket, target) == Owner::Run
            }
        };
        if is_own {
            return Ok(PeerOutcome::InRun(target));
        }
        let (door, peer) = (
            self.requester.door,
            self.peer(approved, Some(target.ip()), target.port()),
        );
        let is_moot = || self.may_defer || network.owners.of_port(socket, target) == Owner::Nobody;
        let allowed = match approved {
            Some(_) => door.decide_resolved(peer, is_moot),
            None => door.decide_address(&peer, &network.names.aliases(target.ip()), is_moot),
        };
        Ok(match allowed.map_err(Error::Denied)? {
            Some(request) => PeerOutcome::Allowed(target, request.into()),
            None if !self.may_defer => PeerOutcome::NoListener,
            None => PeerOutcome::Deferred,
        })
    }
}
