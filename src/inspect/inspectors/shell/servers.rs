//! Tells whether a database client talks to a server of the run's own, which holds nothing from
//! before the run. `policies/servers.toml` explains the data.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::command::catalogue::{Hit, Invocation};
use crate::inspect::patterns::data::{SERVERS, Server, Source};
use crate::request::{Caller, Command, File, Input, Kind, Programs, Stage};
use crate::sys::ids::Tid;
use crate::sys::procfs;
use crate::sys::socket::diag::{self, Transport};
use crate::text::fits;
use crate::workspace::{Provenance, resolve};

const LOOPBACK_INTERFACE: u32 = 1;

/// Where a client connects to, on this machine.
enum Address {
    Port(u16),
    Socket(PathBuf),
}

pub struct Client<'a> {
    server: &'static Server,
    invocation: &'a Invocation<'a>,
    command: &'a Command,
    caller: &'a dyn Caller,
}

impl<'a> Client<'a> {
    /// `None` if `command` is no known client, or guard will not see it run.
    pub fn of(
        invocation: &'a Invocation<'a>,
        command: &'a Command,
        caller: &'a dyn Caller,
    ) -> Option<Self> {
        let is_watched = command.stage != Stage::Check && !command.remote;
        let mut servers = SERVERS.server.iter();
        let server = servers.find(|it| words(&it.clients).any(|name| name == command.program));
        Some(Self {
            server: server.filter(|_| is_watched)?,
            invocation,
            command,
            caller,
        })
    }

    /// Whether what it destroys is the run's own, or can be judged at its own exec. `hits` are what
    /// the catalogue has against it.
    pub fn is_harmless(&self, hits: &[Hit], provenance: &Provenance) -> bool {
        let Some(addresses) = self.addresses() else {
            return false;
        };
        if self.command.stage == Stage::Foreseen {
            // The script may start the server first. But what it feeds to the client only shows
            // now, when the variables that it will set do not.
            if self.command.input == Input::Unknown {
                return true;
            }
            let Server { host, port, .. } = self.server;
            if [host, port]
                .iter()
                .any(|it| !it.variables.is_empty() && self.options(it).is_empty())
            {
                return false;
            }
        }
        let listeners: Vec<_> = addresses.iter().flat_map(listeners_at).collect();
        let is_server = |name: &str| words(&self.server.programs).any(|known| known == name);
        let mut servers = Programs::of_run().threads_running(is_server).into_iter();
        let only_stops = hits.iter().all(|hit| hit.rule.id.ends_with(".stop"));
        !listeners.is_empty()
            && servers.any(|thread| {
                let (thread, opened) = (Tid(thread), opened_by(Tid(thread)));
                let holds = |inode: &u64| opened.contains(&format!("socket:[{inode}]").into());
                listeners.iter().all(holds)
                    && (only_stops || self.has_only_new_data(thread, &opened, provenance))
            })
    }

    /// All that it may connect to. `None` if that may be on another machine.
    fn addresses(&self) -> Option<Vec<Address>> {
        let arguments: Vec<_> = self
            .command
            .argv
            .iter()
            .map(|it| it.to_string_lossy())
            .collect();
        let texts = || {
            arguments
                .iter()
                .map(|it| &**it)
                .chain(self.command.input.text())
        };
        let leads_elsewhere = |sign: &str| {
            self.caller.variable(sign).is_some() || texts().any(|text| text.contains(sign))
        };
        if words(&self.server.elsewhere).any(leads_elsewhere) {
            return None;
        }
        let (mut hosts, mut ports) = (
            self.values(&self.server.host),
            self.values(&self.server.port),
        );
        if let Some(url) = self.url(&arguments)? {
            let (host, port) = url.rsplit_once(':').unwrap_or((url, ""));
            hosts = vec![host.to_owned()];
            ports = if port.is_empty() {
                ports
            } else {
                vec![port.to_owned()]
            };
        }
        let mut addresses = Vec::new();
        for host in &hosts {
            addresses.push(self.address(host, ports.last())?);
        }
        (!addresses.is_empty()).then_some(addresses)
    }

    /// The host and port of the URL among its words, if there is one. `None` if there are several.
    fn url<'w>(&self, arguments: &'w [std::borrow::Cow<str>]) -> Option<Option<&'w str>> {
        let mut urls = arguments.iter().filter_map(|word| {
            let authority = word.split_once("://")?.1.split(['/', '?']).next()?;
            authority.rsplit('@').next()
        });
        let first = urls.next();
        urls.next().is_none().then_some(first)
    }

    fn address(&self, host: &str, port: Option<&String>) -> Option<Address> {
        let is_open = self.command.stage == Stage::Foreseen && self.command.input == Input::Unknown;
        let is_computed = |text: &str| is_open && text.contains(['$', '`']);
        if host.starts_with('/') {
            let path = match &self.server.socket {
                Some(start) => Path::new(host).join(format!("{start}{}", port?)),
                None => host.into(),
            };
            return Some(Address::Socket(resolve(&path)));
        }
        let number = port?.parse().ok().or(is_computed(port?).then_some(0));
        let is_local = ["localhost", "127.0.0.1", "::1", "[::1]"].contains(&host);
        number
            .filter(|_| is_local || is_computed(host))
            .map(Address::Port)
    }

    fn options(&self, source: &Source) -> Vec<String> {
        let values = self
            .invocation
            .values(&Vec::from_iter(words(&source.options)));
        values
            .iter()
            .map(|it| String::from_utf8_lossy(it).into())
            .collect()
    }

    /// From the first kind of source that gives any.
    fn values(&self, source: &Source) -> Vec<String> {
        let variables = words(&source.variables).filter_map(|name| self.caller.variable(name));
        let variables = variables
            .map(|value| value.to_string_lossy().into())
            .collect();
        let defaults = words(&source.defaults).map(String::from).collect();
        let mut kinds = [self.options(source), variables, defaults].into_iter();
        kinds
            .find(|values: &Vec<_>| !values.is_empty())
            .unwrap_or_default()
    }

    /// Whether the server `thread`, which has `opened` these, holds no data from before the run.
    fn has_only_new_data(&self, thread: Tid, opened: &[PathBuf], provenance: &Provenance) -> bool {
        let directory = procfs::read_link(thread, "cwd").ok();
        let Some(entries) = directory.and_then(|path| Path::new(&path).read_dir().ok()) else {
            return false;
        };
        let is_data = |entry: &std::fs::DirEntry| {
            words(&self.server.data).any(|name| fits(name, entry.file_name().as_encoded_bytes()))
        };
        let data = entries
            .flatten()
            .filter(is_data)
            .map(|it| File::at(it.path()));
        let in_use = opened.iter().cloned().map(File::at);
        let mut files = data.chain(in_use.filter(|file| file.kind() == Some(Kind::Regular)));
        files.all(|file| provenance.is_made(&file))
    }
}

/// Apart from its standard streams, which may go to any log.
fn opened_by(thread: Tid) -> Vec<PathBuf> {
    let descriptors = procfs::descriptors(thread).filter(|number| *number > 2);
    let names =
        descriptors.filter_map(|number| procfs::read_link(thread, format!("fd/{number}")).ok());
    names.map(PathBuf::from).collect()
}

/// The inodes of the sockets that listen there. One that guard cannot find out has the number 0.
fn listeners_at(address: &Address) -> Vec<u64> {
    match address {
        Address::Port(port) => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            .into_iter()
            .flat_map(|ip| {
                let (from, to) = (SocketAddr::new(ip, 0), SocketAddr::new(ip, *port));
                diag::receivers(Transport::Tcp, from, to, LOOPBACK_INTERFACE).unwrap_or(vec![0])
            })
            .collect(),
        Address::Socket(path) if !path.exists() => Vec::new(),
        Address::Socket(path) => vec![listener_of(path).unwrap_or(0)],
    }
}

/// Each line of the kernel's table ends with a socket's inode and the path that it was bound to.
fn listener_of(path: &Path) -> Option<u64> {
    const LISTENING: &str = "00010000";
    let table = std::fs::read("/proc/self/net/unix").ok()?;
    String::from_utf8_lossy(&table).lines().find_map(|line| {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        let [_, _, _, LISTENING, _, _, inode, bound] = fields[..] else {
            return None;
        };
        inode
            .parse()
            .ok()
            .filter(|_| resolve(bound.as_ref()) == path)
    })
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split_ascii_whitespace()
}
