//! Judges destinations, at the socket and as commands name them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;

use crate::debug::OrLog;
use crate::inspect::{Context, Finding, Inspector, Level};
use crate::policy::{Rule, is_private};
use crate::request::{
    Caller, Destination, Direction, Peer, Protocol, Request, Tool, Traffic, is_localhost,
};
use crate::workspace::{CONTROL_SOCKET, Workspace};

const SOURCE: &str = "policies/egress.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    lookups: Lookups,
    confirm: Vec<Service>,
}

/// What libraries ask in passing about users and hosts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookups {
    free: BTreeSet<PathBuf>,
    hidden: Vec<PathBuf>,
    modules: BTreeMap<String, PathBuf>,
    optional: BTreeSet<String>,
}

/// Something that leads out of the run.
#[derive(Deserialize)]
struct Service {
    id: String,
    reason: String,
    #[serde(rename = "match")]
    patterns: Vec<String>,
    #[serde(default)]
    variables: Vec<String>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policies/egress.toml")).expect("a test reads this file")
});

impl Lookups {
    pub fn known() -> &'static Self {
        &KNOWN.lookups
    }

    /// Whether the service at `socket` should seem not to be running.
    pub fn hides(&self, socket: &Path) -> bool {
        self.hidden.iter().any(|hidden| socket.starts_with(hidden)) && !self.free.contains(socket)
    }

    /// Whether programs do without an answer for `name`.
    pub fn is_optional(&self, name: &str) -> bool {
        name.split_once('.')
            .is_some_and(|(first, _)| self.optional.contains(first))
    }

    /// The name of a module that connects to `socket` for every lookup.
    pub fn module_for(&self, socket: &Path) -> Option<&str> {
        self.modules
            .iter()
            .find(|(_, own)| *own == socket)
            .map(|(module, _)| module.as_str())
    }
}

pub struct EgressInspector {
    context: Context,
    /// The rules for Internet peers and for Unix sockets, each made when first needed.
    rules: [OnceLock<Vec<(Rule, &'static Service)>>; 2],
}

impl EgressInspector {
    pub fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            rules: Default::default(),
        }
    }

    fn service(&self, request: &Request, is_unix: bool) -> Option<Finding> {
        let rules = self.rules[usize::from(is_unix)].get_or_init(|| {
            KNOWN
                .confirm
                .iter()
                .flat_map(|service| {
                    service
                        .rules(is_unix, &self.context.workspace)
                        .map(move |rule| (rule, service))
                })
                .collect()
        });
        let (_, service) = rules.iter().find(|(rule, _)| rule.matches(request))?;
        Some(Finding::new(Level::Confirm, &*service.id, &*service.reason).with_source(SOURCE))
    }
}

impl Service {
    fn rules(&self, is_unix: bool, workspace: &Workspace) -> impl Iterator<Item = Rule> {
        let patterns = self
            .patterns
            .iter()
            .filter(move |pattern| pattern.starts_with("unix:") == is_unix);
        let written = patterns
            .filter_map(|pattern| Rule::parse(&format!("egress({pattern})"), workspace).or_log());
        let variables = self.variables.iter().filter(move |_| is_unix);
        let named = variables.filter_map(|name| socket_in(&std::env::var(name).ok()?));
        let named = named
            .map(|socket| Rule::exactly(&Request::Egress(Destination::Unix(socket)), workspace));
        written.chain(named).map(Rule::widened)
    }
}

/// The socket in a variable's value: `/x`, `/x,81,0`, `unix:///x`, `unix:path=/x`,
/// `unix:abstract=x` or `unix:@x`.
fn socket_in(value: &str) -> Option<PathBuf> {
    let value = value.split([',', ';']).next()?;
    let value = value.strip_prefix("unix:").unwrap_or(value);
    match value.strip_prefix("abstract=").or(value.strip_prefix('@')) {
        Some(name) => Some(format!("@{name}").into()),
        None => Path::new(value.strip_prefix("path=").unwrap_or(value))
            .canonicalize()
            .ok(),
    }
}

fn about_peer(peer: &Peer) -> Finding {
    let unjudged = match peer.traffic {
        Traffic::Unread => None,
        Traffic::Http(_) => Some("only some requests to this host are allowed, and not this one"),
        _ => Some("only some requests to this host are allowed, and guard cannot read these bytes"),
    };
    if let Some(reason) = unjudged {
        return Finding::new(Level::Ask, "egress.request", reason);
    }
    let address = peer.address.map(|address| address.to_canonical());
    let name = peer.host.as_deref().filter(|host| !is_localhost(host));
    if let (Some(name), Some(address)) = (name, address.filter(|&address| is_private(address))) {
        let reason =
            format!("{name} leads to {address}, which is on this machine or its own network");
        return Finding::new(Level::Ask, "egress.private", reason);
    }
    let (id, reason) = match name {
        None if peer.host.is_some() || address.is_some_and(|address| address.is_loopback()) => (
            "egress.local",
            "it is a service on this machine, outside the run",
        ),
        _ if peer.protocol == Protocol::Dns => (
            "egress.lookup",
            "looking a name up sends it off this machine",
        ),
        _ if peer.direction == Some(Direction::Upload) => (
            "egress.upload",
            "it sends data to a host that is not allowed",
        ),
        Some(_) => ("egress.host", "this host is not allowed"),
        None => (
            "egress.address",
            "this address is not allowed, and no lookup gave it",
        ),
    };
    Finding::new(Level::Ask, id, reason)
}

impl Inspector for EgressInspector {
    fn name(&self) -> &'static str {
        "egress"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Egress
    }

    fn inspect(&self, request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let Request::Egress(destination) = request else {
            return Ok(Vec::new());
        };
        Ok(vec![match destination {
            Destination::Listen(_) => return Ok(Vec::new()),
            Destination::Unix(path) if path.ends_with(CONTROL_SOCKET) => Finding::new(
                Level::Deny,
                "egress.control",
                "guard's control socket cannot be used from inside a run",
            ),
            Destination::Unix(path) if KNOWN.lookups.free.contains(path) => return Ok(Vec::new()),
            Destination::Unix(_) => self.service(request, true).unwrap_or_else(|| {
                Finding::new(
                    Level::Ask,
                    "egress.socket",
                    "it is a socket of a program outside the run",
                )
            }),
            Destination::Internet(peer) => self
                .service(request, false)
                .unwrap_or_else(|| about_peer(peer)),
        }])
    }
}
