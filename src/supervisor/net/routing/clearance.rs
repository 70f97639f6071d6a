//! The verdict on an Internet address, under the names that it is known by.

use std::net::{IpAddr, SocketAddr};

use nix::errno::Errno;

use super::origin::Asker;
use crate::gateway::{Decision, Verdict};
use crate::policy::is_private;
use crate::request::{Destination, Peer, Protocol, Request, is_localhost};
use crate::session::Denial;
use crate::supervisor::net::dns::{self, Aliases, Name};
use crate::supervisor::net::sockets::local::Listener;
use crate::supervisor::net::sockets::socket::{Kind, Socket};

/// How many of an address's names go through the gateway, besides any that an allow rule matches.
const NAMES_TRIED: usize = 6;

pub enum Clearance {
    /// The run itself listens there.
    Own(SocketAddr),
    Allowed(SocketAddr, Box<Request>),
    /// It is a port of this machine, and nothing listens on it.
    Nobody,
    /// It takes a question or a denial, and it is too early for either.
    Undecided,
}

pub enum Refusal {
    Denied(Denial),
    Failed(Errno),
}

/// A wish to reach a peer.
pub struct Attempt<'a> {
    pub asker: Asker<'a>,
    pub socket: &'a Socket,
    /// False for a connect on a UDP socket, which may only be after a route.
    pub may_refuse: bool,
}

impl Attempt<'_> {
    pub fn clear(&self, target: SocketAddr) -> Result<Clearance, Refusal> {
        match self.asker.network().names.behind(target.ip()) {
            Some(_) if !self.may_refuse => Ok(Clearance::Undecided),
            Some(name) => self.clear_name(&name, target),
            None => self.clear_address(target, None),
        }
    }

    fn request(&self, name: Option<&Name>, address: Option<IpAddr>, port: u16) -> Request {
        Request::Egress(Destination::Internet(Peer {
            host: name.map(|name| name.to_string()),
            address,
            port: (self.socket.kind != Kind::Ping).then_some(port),
            protocol: if self.socket.kind == Kind::Tcp {
                Protocol::Tcp
            } else {
                Protocol::Udp
            },
            direction: None,
        }))
    }

    /// Asks about the name behind a placeholder, and only then looks it up.
    fn clear_name(&self, name: &Name, placeholder: SocketAddr) -> Result<Clearance, Refusal> {
        let request = self.request(Some(name), None, placeholder.port());
        self.asker
            .settle(&request, self.asker.judge(&request))
            .map_err(Refusal::Denied)?;
        let wants_v6 = placeholder.is_ipv6();
        let find =
            |wants_v6| dns::find_address(self.asker, name, wants_v6).map_err(Refusal::Failed);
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
        let address = address
            .ok_or(Refusal::Failed(Errno::EHOSTUNREACH))?
            .to_canonical();
        self.clear_address(
            SocketAddr::new(
                crate::supervisor::net::sockets::address::specified(address),
                placeholder.port(),
            ),
            Some(name),
        )
    }

    /// `approved` is the name that has just been allowed, and that gave the address.
    fn clear_address(
        &self,
        target: SocketAddr,
        approved: Option<&Name>,
    ) -> Result<Clearance, Refusal> {
        let (network, socket) = (self.asker.network(), self.socket);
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
        let (request, verdict) = match approved {
            Some(name) => self.judge(Some(name), target),
            None => self.judge_aliases(&network.names.aliases(target.ip()), target),
        };
        match verdict.decision {
            Decision::Allow => {}
            // The answer about the name stands, unless the address is a surprise.
            Decision::Ask if approved.is_some() && !is_private(target.ip()) => {
                return Ok(Clearance::Allowed(target, request.into()));
            }
            _ if !self.may_refuse => return Ok(Clearance::Undecided),
            _ if network.local.listener(socket, target) == Listener::Nobody => {
                return Ok(Clearance::Nobody);
            }
            _ => {}
        }
        self.asker
            .settle(&request, verdict)
            .map_err(Refusal::Denied)?;
        Ok(Clearance::Allowed(target, request.into()))
    }

    fn judge(&self, name: Option<&Name>, target: SocketAddr) -> (Request, Verdict) {
        let request = self.request(name, Some(target.ip()), target.port());
        let verdict = self.asker.judge(&request);
        (request, verdict)
    }

    /// Hosts share addresses, and guard cannot tell which one is meant. So one name that is allowed is enough, and
    /// otherwise the likeliest is asked about.
    fn judge_aliases(&self, aliases: &Aliases, target: SocketAddr) -> (Request, Verdict) {
        let policy = &self.asker.supervisor.session.context.policy;
        let request = |name| self.request(Some(name), Some(target.ip()), target.port());
        // Everything is `localhost` there, whatever else the hosts file blocks or serves by that address.
        let is_own_address = aliases.in_hosts_file.iter().any(|name| is_localhost(name));
        let in_hosts_file = || aliases.in_hosts_file.iter().filter(|_| !is_own_address);
        if let Some(name) = in_hosts_file().find(|name| policy.deny.find(&request(name)).is_some())
        {
            return self.judge(Some(name), target);
        }
        let likeliest = aliases.looked_up.first().or(in_hosts_file().next());
        let first = self.judge(likeliest, target);
        if first.1.decision == Decision::Allow {
            return first;
        }
        let others = || {
            aliases
                .all()
                .filter(|&name| Some(name) != likeliest && !is_localhost(name))
        };
        let by_rule = others()
            .skip(NAMES_TRIED)
            .find(|name| policy.allow.find(&request(name)).is_some());
        let mut verdicts = others()
            .take(NAMES_TRIED)
            .chain(by_rule)
            .map(|name| self.judge(Some(name), target));
        verdicts
            .find(|(_, verdict)| verdict.decision == Decision::Allow)
            .unwrap_or(first)
    }
}
