//! The verdict on an Internet address, under the names that it is known by.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;

use super::upstream::{self, Upstream};
use crate::request::{Peer, Protocol, Request};
use crate::session::{Denial, HostName};
use crate::supervisor::net::dns;
use crate::supervisor::net::dns::Withheld;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::{Kind, Owner, Socket, address};
use crate::supervisor::serve::{Error, Result};
use crate::sys::socket as sys;

/// How long one of a name's addresses may take before the next is tried, and how often.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_SLOW_ADDRESSES: usize = 8;

pub enum PeerOutcome {
    /// The run itself listens there.
    InRun(SocketAddr),
    Allowed(SocketAddr, Box<Request>),
    /// It is allowed, and its bytes must pass through guard.
    Relayed(Box<Upstream>, Box<Request>),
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
        match self.requester.network.names.withheld(target.ip()) {
            Some(_) if self.may_defer => Ok(PeerOutcome::Deferred),
            Some(withheld) => self.decide_name(&withheld, target),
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
            ..Peer::default()
        }
    }

    /// Asks about the name behind a placeholder, and only then looks it up.
    fn decide_name(&self, withheld: &Withheld, placeholder: SocketAddr) -> Result<PeerOutcome> {
        let (name, port) = (&withheld.name, placeholder.port());
        self.requester
            .door
            .decide_peer(self.peer(Some(name), None, port))
            .map_err(Error::Denied)?;
        let targets = dns::find_addresses(self.requester, withheld)
            .into_iter()
            .map(|address| SocketAddr::new(address::specified(address.to_canonical()), port));
        let (mut targets, others): (Vec<_>, Vec<_>) =
            targets.partition(|target| target.is_ipv4() == placeholder.is_ipv4());
        // The client has both placeholders, but may not try the other.
        if targets.is_empty()
            && self.socket.family == libc::AF_INET6
            && self.socket.kind != Kind::Ping
            && self.socket.reaches_v4()
        {
            targets = others;
        }
        match targets[..] {
            [] => Err(Errno::EHOSTUNREACH.into()),
            [_, _, ..] if self.socket.kind == Kind::Tcp => self.find_live(name, &targets),
            [first, ..] => self.decide_address(first, Some(name)),
        }
    }

    /// The client knows one address, so guard tries them in its place. If none answers soon, the
    /// first that has not refused gets all the time that the client gives it.
    fn find_live(&self, name: &HostName, targets: &[SocketAddr]) -> Result<PeerOutcome> {
        let mut last = Ok(PeerOutcome::NoListener);
        let (mut first_slow, mut slow) = (None, 0);
        for &target in targets {
            last = self.decide_address(target, Some(name));
            if !self.requester.caller.is_waiting() {
                return Err(Error::CallerGone);
            }
            let network = self.requester.network;
            let tried = match &mut last {
                Ok(PeerOutcome::Relayed(upstream, _)) => upstream.wait(PATIENCE),
                Ok(PeerOutcome::InRun(_) | PeerOutcome::Allowed(..)) => {
                    // Such a connection goes to guard, and never straight to its peer.
                    if network.handling_of(self.socket, target).is_some() {
                        return last;
                    }
                    let tried = self.try_connect(target);
                    if tried.is_err() {
                        self.socket.disconnect()?;
                    }
                    tried
                }
                _ => continue,
            };
            match tried {
                Ok(()) => return last,
                Err(Errno::ETIMEDOUT) => {
                    let outcome = std::mem::replace(&mut last, Ok(PeerOutcome::NoListener));
                    first_slow = first_slow.or(Some(outcome));
                    slow += 1;
                }
                Err(_) => {}
            }
            if slow == MOST_SLOW_ADDRESSES {
                break;
            }
        }
        first_slow.unwrap_or(last)
    }

    /// After a success, the caller's own connect finds the socket connected, and returns 0.
    fn try_connect(&self, target: SocketAddr) -> nix::Result<()> {
        match self.socket.start_connect(&self.socket.encode(target)) {
            Err(Errno::EINPROGRESS) if sys::is_ready(self.socket, PollFlags::POLLOUT, PATIENCE) => {
                sys::take_error(self.socket)
            }
            Err(Errno::EINPROGRESS) => Err(Errno::ETIMEDOUT),
            result => result,
        }
    }

    /// Whether a container that the run has made publishes `target`.
    fn is_a_containers(&self, target: SocketAddr) -> Result<bool> {
        let Requester { network, door, .. } = self.requester;
        Ok(door.may_publish()
            && self.socket.kind != Kind::Ping
            && !self.socket.is_foreign()?
            && network.owners.interfaces.index_of(target.ip()).is_some()
            && door.is_published(target, self.peer(None, None, 0).protocol))
    }

    /// `approved` is the name that has just been allowed, and that gave the address.
    fn decide_address(
        &self,
        target: SocketAddr,
        approved: Option<&HostName>,
    ) -> Result<PeerOutcome> {
        let (network, socket) = (self.requester.network, self.socket);
        let is_own = match socket.kind {
            Kind::Ping => {
                !socket.is_foreign()? && network.owners.interfaces.index_of(target.ip()).is_some()
            }
            _ => {
                network.owners.has_used(socket.transport(), target.port())
                    && network.owners.of_port(socket, target) == Owner::Run
            }
        };
        if is_own || self.is_a_containers(target)? {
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
            Some(request) => self.way_to(target, request)?,
            None if !self.may_defer => PeerOutcome::NoListener,
            None => PeerOutcome::Deferred,
        })
    }

    /// How the socket gets to a peer that has been allowed.
    fn way_to(&self, target: SocketAddr, request: Request) -> Result<PeerOutcome> {
        let requester = self.requester;
        if requester.network.handling_of(self.socket, target).is_some() {
            return Ok(PeerOutcome::Allowed(target, request.into()));
        }
        if upstream::could_be_quic(requester, &request) {
            if self.may_defer {
                return Ok(PeerOutcome::Deferred);
            }
            let text = format!("refused to {request} by UDP: guard cannot read QUIC");
            requester.door.note("egress.quic", &text);
            return Err(Error::Denied(Denial::silent(Errno::ECONNREFUSED)));
        }
        Ok(match upstream::admission_for(requester, &request) {
            Some(admission) => {
                let upstream = Upstream::start(self.socket, target, admission);
                PeerOutcome::Relayed(upstream.into(), request.into())
            }
            None => PeerOutcome::Allowed(target, request.into()),
        })
    }
}
