//! The door's choices about the network: under which name a peer is judged, which lookups go out,
//! and which ports are open. The supervisor only reports what it has seen.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno;

use super::denial::Denial;
use super::door::{Door, Operation};
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::{Level, Lookups};
use crate::policy::is_private;
use crate::request::{Destination, File, Peer, Protocol, Request, is_localhost};
use crate::workspace::{self, CONTROL_SOCKET};

/// How many of an address's other names hooks get to see. The rules see all of them.
const NAMES_TRIED: usize = 6;

pub type HostName = Arc<str>;

/// The names that an address is known by.
#[derive(Clone, Default)]
pub struct Aliases {
    /// From lookups in this run, each with the time of its last one.
    pub looked_up: Arc<HashMap<HostName, u64>>,
    pub latest: Option<HostName>,
    pub in_hosts_file: Arc<Vec<HostName>>,
}

impl Aliases {
    pub fn all(&self) -> impl Iterator<Item = &HostName> {
        self.looked_up.keys().chain(&*self.in_hosts_file)
    }
}

/// What only the handler knows about a socket file that the caller wants to reach.
pub trait SocketFile: Operation {
    /// The paths that its server bound it to.
    fn bound_paths(&self) -> Vec<PathBuf>;

    /// Whether the caller has loaded a library of this name.
    fn has_loaded(&self, library: &str) -> bool;
}

/// A request with its verdict, which is neither asked nor recorded yet.
struct Judged {
    request: Request,
    verdict: Verdict,
}

impl Judged {
    fn is_allowed(&self) -> bool {
        self.verdict.decision == Decision::Allow
    }

    /// Whether a rule denies it, or it needs more than a plain yes.
    fn is_grave(&self) -> bool {
        let verdict = &self.verdict;
        let mut levels = verdict.findings.iter().map(|finding| finding.level);
        verdict.decision == Decision::Deny && !verdict.asked && verdict.by == By::Rule
            || levels.any(|level| level >= Level::Confirm)
    }
}

impl Door<'_> {
    /// Decides on a peer as it is given. Returns the request that was allowed.
    pub fn decide_peer(&self, peer: Peer) -> Result<Request, Denial> {
        self.conclude(self.judge(Destination::Internet(peer)))
    }

    /// Decides on `peer`, which has an address and no host, under the names of that address. If it
    /// would take a question or a denial and `is_moot` holds, nothing is decided or recorded.
    pub fn decide_address(
        &self,
        peer: &Peer,
        aliases: &Aliases,
        is_moot: impl FnOnce() -> bool,
    ) -> Result<Option<Request>, Denial> {
        self.conclude_unless(self.judge_aliases(peer, aliases), is_moot)
    }

    /// The same for a peer whose host has just been allowed, and has then given its address.
    pub fn decide_resolved(
        &self,
        peer: Peer,
        is_moot: impl FnOnce() -> bool,
    ) -> Result<Option<Request>, Denial> {
        let is_surprise = peer.address.is_some_and(is_private);
        let judged = self.judge(Destination::Internet(peer));
        if judged.verdict.decision == Decision::Ask && !is_surprise {
            return Ok(Some(judged.request));
        }
        self.conclude_unless(judged, is_moot)
    }

    /// Hosts share addresses, and guard cannot tell which one is meant. So one name that is allowed
    /// is enough, and otherwise the likeliest is asked about.
    fn judge_aliases(&self, peer: &Peer, aliases: &Aliases) -> Judged {
        let policy = &self.session.context.policy;
        let request = |name| Request::Egress(named(peer, Some(name)));
        // Everything is `localhost` there, whatever else the hosts file blocks by that address.
        let in_hosts_file = match aliases.in_hosts_file.iter().any(|name| is_localhost(name)) {
            true => &[][..],
            false => &aliases.in_hosts_file,
        };
        let is_denied = |name: &_| policy.rules().deny.find(&request(*name)).is_some();
        if let Some(name) = in_hosts_file.iter().find(is_denied) {
            return self.judge(named(peer, Some(name)));
        }
        let likeliest = aliases.latest.as_ref().or(in_hosts_file.first());
        let first = self.judge(named(peer, likeliest));
        if first.is_allowed() {
            return first;
        }
        let (gateway, no_findings) = (&self.session.gateway, Verdict::default());
        let mut others: Vec<_> = aliases
            .all()
            .filter(|&name| Some(name) != likeliest && !is_localhost(name))
            .collect();
        others.sort_by_key(|&name| Reverse(aliases.looked_up.get(name)));
        let (recent, rest) = others.split_at(NAMES_TRIED.min(others.len()));
        let by_rules = rest.iter().filter(|name| {
            gateway
                .judge_again(&request(name), &no_findings, self.caller)
                .decision
                == Decision::Allow
        });
        recent
            .iter()
            .chain(by_rules.take(NAMES_TRIED))
            .map(|name| self.judge(named(peer, Some(name))))
            .find(Judged::is_allowed)
            .unwrap_or(first)
    }

    /// Whether `name` may be looked up without a question. If so, that is recorded.
    pub fn allows_lookup(&self, name: &str) -> bool {
        self.allows(lookup(Some(name), None))
    }

    /// The same for the name of an address. Nobody would wait for a question about that.
    pub fn allows_reverse_lookup(&self, address: IpAddr) -> bool {
        self.allows(lookup(None, Some(address)))
    }

    /// The same for the name of the user's own proxy, which needs no rule.
    pub fn allows_proxy_lookup(&self, name: &str) -> bool {
        let request = Request::Egress(lookup(Some(name), None));
        self.settle(&request, Verdict::default()).is_ok()
    }

    /// Whether a rule keeps `name` from being tried, even on behalf of an allowed shorter name.
    pub fn forbids_lookup(&self, name: &str) -> bool {
        let request = Request::Egress(lookup(Some(name), None));
        self.session
            .context
            .policy
            .rules()
            .deny
            .find(&request)
            .is_some()
    }

    /// Decides on a lookup that no connect need follow. One that programs do without is not asked.
    pub fn decide_lookup(&self, name: &str) -> Result<(), Denial> {
        if Lookups::known().is_optional(name) {
            return Err(Denial::silent(Errno::EACCES));
        }
        self.conclude(self.judge(lookup(Some(name), None)))
            .map(drop)
    }

    /// Whether the run has made the socket `file`, which then needs no verdict.
    pub fn is_own_socket(&self, file: &File) -> bool {
        let provenance = &self.session.context.workspace.provenance;
        provenance.is_new(file) && !file.path.ends_with(CONTROL_SOCKET)
    }

    /// Returns the request that it has allowed.
    pub fn decide_socket_file(
        &self,
        file: &File,
        socket: &dyn SocketFile,
    ) -> Result<Request, Denial> {
        let known = Lookups::known();
        // These services look names up for others. If they seem absent, the query comes to guard.
        let absent = Denial::silent(Errno::ECONNREFUSED);
        if known.hides(&file.path) {
            return Err(absent);
        }
        let judged = self.judge_socket_file(file, socket);
        if !judged.is_allowed() {
            let module = known.module_for(&file.path);
            if module.is_some_and(|module| socket.has_loaded(module)) {
                return Err(absent);
            } else if let Some(errno) = socket.natural_result() {
                return Err(Denial::silent(errno));
            }
        }
        self.conclude(judged)
    }

    /// A rename or a link does not make a Docker socket an ordinary one: the name that its server
    /// gave it counts too.
    fn judge_socket_file(&self, file: &File, socket: &dyn SocketFile) -> Judged {
        let by_path = self.judge(Destination::Unix(file.path.clone()));
        if by_path.is_grave() {
            return by_path;
        }
        socket
            .bound_paths()
            .iter()
            .filter(|path| path.is_absolute())
            .map(|path| workspace::resolve(path))
            .filter(|path| *path != file.path)
            .map(|path| self.judge(Destination::Unix(path)))
            .find(Judged::is_grave)
            .unwrap_or(by_path)
    }

    /// Whether a rule opens a port of the run to other machines. Nobody is asked, since this
    /// machine can use the port anyway. The summary names it either way.
    pub fn opens_port(&self, port: u16) -> Result<bool, Denial> {
        let judged = self.judge(Destination::Listen(port));
        let is_open = judged.is_allowed() && judged.verdict.by == By::Rule;
        if is_open {
            self.conclude(judged)?;
        }
        self.session.records.summary.listened(port, is_open);
        Ok(is_open)
    }

    /// The caller has connected a socket that it gave `port` itself, as some resolvers do.
    pub fn uses_as_client(&self, port: u16) {
        self.session.records.summary.was_no_listener(port);
    }

    fn allows(&self, destination: Destination) -> bool {
        let judged = self.judge(destination);
        judged.is_allowed() && self.conclude(judged).is_ok()
    }

    fn judge(&self, destination: Destination) -> Judged {
        let request = Request::Egress(destination);
        let verdict = self.session.gateway.judge(&request, self.caller);
        Judged { request, verdict }
    }

    fn conclude(&self, Judged { request, verdict }: Judged) -> Result<Request, Denial> {
        self.settle(&request, verdict).map(|_| request)
    }

    fn conclude_unless(
        &self,
        judged: Judged,
        is_moot: impl FnOnce() -> bool,
    ) -> Result<Option<Request>, Denial> {
        if !judged.is_allowed() && is_moot() {
            return Ok(None);
        }
        self.conclude(judged).map(Some)
    }
}

fn named(peer: &Peer, name: Option<&HostName>) -> Destination {
    Destination::Internet(Peer {
        host: name.map(|name| name.to_string()),
        ..peer.clone()
    })
}

fn lookup(host: Option<&str>, address: Option<IpAddr>) -> Destination {
    Destination::Internet(Peer {
        host: host.map(str::to_owned),
        address,
        protocol: Protocol::Dns,
        ..Peer::default()
    })
}
