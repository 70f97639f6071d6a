//! Has what a relayed connection asks for decided, for the process that made it.

use std::net::IpAddr;
use std::sync::Arc;

use crate::request::{Destination, Peer, Request, is_localhost};
use crate::session::Denial;
use crate::supervisor::net::Network;
use crate::supervisor::net::requester::{Requester, write_line};
use crate::supervisor::net::sockets::SocketId;
use crate::sys::ids::Pid;
use crate::text;
use crate::wire::egress::{Admission, Connection, Judge, Refusal, Relation, Rules, Warner};

#[derive(Clone)]
pub struct SocketJudge {
    pub network: Arc<Network>,
    pub pid: Pid,
    pub socket: SocketId,
}

impl SocketJudge {
    pub fn into_connection(self) -> Connection {
        let session = self.network.session.clone();
        Connection::new(Arc::new(self), session.wire.clone(), session.trust.clone())
    }

    /// A question stands as long as the run has the socket.
    fn with_requester<T>(&self, work: impl FnOnce(Requester) -> T) -> T {
        let is_open = || self.network.flows.has(self.socket);
        Requester::outside_call(&self.network, self.pid, is_open, work)
    }
}

fn told(requester: Requester, denial: Denial) -> Refusal {
    requester.tell(&denial);
    Refusal(denial.line.unwrap_or_default())
}

impl Judge for SocketJudge {
    fn admit(&self, peer: Peer) -> Result<Admission, Refusal> {
        self.with_requester(|requester| match requester.door.decide_peer(peer.clone()) {
            Ok(_) => Ok(requester.door.admission(peer)),
            Err(denial) => Err(told(requester, denial)),
        })
    }

    fn completed(&self, peer: Peer, outcome: Result<(), &str>) {
        let request = Request::Egress(Destination::Internet(peer));
        self.with_requester(|requester| requester.door.completed(&request, outcome));
    }

    fn allow(&self, peer: Peer, rules: Rules) -> Result<(), Refusal> {
        self.with_requester(|requester| {
            let decided = requester.door.decide_traffic(peer, rules);
            decided.map_err(|denial| told(requester, denial))
        })
    }

    fn refuse(&self, what: &str, reason: &str) -> Refusal {
        self.with_requester(|requester| {
            told(requester, requester.door.refuse_traffic(what, reason))
        })
    }

    fn warner(&self) -> Warner {
        let (judge, stderr) = (self.clone(), self.with_requester(|it| it.stderr()));
        Box::new(move |id, message| {
            judge.with_requester(|requester| requester.door.warn(id, message));
            if let Some(stderr) = stderr {
                write_line(stderr, &format!("guard: {}\n", text::show(message)));
            }
        })
    }

    fn relation(&self, peer: &Peer, name: &str) -> Relation {
        let (names, own) = (&self.network.names, peer.host.as_deref());
        let Some(address) = peer.address else {
            return Relation::Unrelated;
        };
        let is_local = is_localhost(name) && own.is_none_or(is_localhost) && address.is_loopback();
        if is_local || own.is_some_and(|own| own == name || names.differ_by_search(own, name)) {
            return Relation::Same;
        }
        let aliases = names.aliases(address);
        let mut in_hosts_file = aliases.in_hosts_file.iter();
        match aliases.looked_up.contains_key(name) || in_hosts_file.any(|alias| **alias == *name) {
            true => Relation::Neighbour,
            false => Relation::Unrelated,
        }
    }

    fn name_behind(&self, address: IpAddr) -> Option<Arc<str>> {
        Some(self.network.names.withheld(address)?.name)
    }
}
