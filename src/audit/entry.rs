//! A record of the audit log, read back.

use serde::Deserialize;

use crate::gateway::{By, Outside};
use crate::inspect::Level;
use crate::request::{
    Action, Command, ContainerRequest, Destination, Edit, File, HttpRequest, Op, Peer, Process,
    Request, Signal, Traffic,
};
use crate::text;

/// One line of a log. Its text is masked, but not escaped.
#[derive(Debug, Deserialize)]
pub struct Entry {
    pub ts: String,
    pub run: String,
    pub pid: u32,
    /// For a command: the nearest ancestor that has started a program.
    pub parent: Option<u32>,
    /// What follows `by` in a rule for it.
    #[serde(rename = "for")]
    pub beneficiary: Option<String>,
    pub tool: String,
    /// For the tool `run`: `start`, `note` or `end`.
    pub event: Option<String>,
    pub input: Input,
    pub decision: String,
    pub asked: bool,
    pub by: By,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub silent: bool,
    pub outside: Option<Outside>,
    pub findings: Vec<Found>,
    /// For a record that stands for repeats, how many.
    pub count: Option<u64>,
    pub version: Option<u32>,
    pub mode: Option<String>,
    pub workspace: Option<String>,
    pub status: Option<i32>,
    pub signal: Option<i32>,
    pub questions: Option<u64>,
    pub denials: Option<u64>,
    pub seal: Option<String>,
    /// The parts that were denied or asked about, where they are not the request itself.
    #[serde(default)]
    pub subjects: Vec<Subject>,
}

#[derive(Debug, Deserialize)]
pub struct Subject {
    pub tool: String,
    pub input: Input,
}

#[derive(Debug, Deserialize)]
pub struct Found {
    pub inspector: String,
    pub id: String,
    pub level: Level,
    pub reason: String,
}

/// The fields of all tools' inputs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Input {
    pub argv: Vec<String>,
    pub cwd: String,
    pub executable: Option<String>,
    pub op: String,
    pub path: String,
    pub source: Option<String>,
    /// What is renamed is a directory.
    pub directory: bool,
    pub host: Option<String>,
    pub address: Option<std::net::IpAddr>,
    pub port: Option<u16>,
    pub protocol: String,
    /// Of an HTTP request, which has a `path` too.
    pub method: Option<String>,
    pub opaque: bool,
    pub signal: i32,
    pub endpoint: String,
    pub actions: Vec<Action>,
    pub pid: u32,
    pub name: String,
    pub id: String,
    pub text: String,
}

impl Entry {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(line)
    }

    /// How many requests or notes it stands for.
    pub fn times(&self) -> u64 {
        self.count.unwrap_or(1)
    }

    pub fn is_denied(&self) -> bool {
        self.decision == "deny"
    }

    pub fn serious_findings(&self) -> impl Iterator<Item = &Found> {
        self.findings
            .iter()
            .filter(|found| found.level > Level::Allow)
    }

    /// Whether an inspector had something against it.
    pub fn is_serious(&self) -> bool {
        self.serious_findings().next().is_some()
    }

    /// Whether it was allowed with nothing against it.
    pub fn is_quiet(&self) -> bool {
        !self.is_denied() && !self.asked && !self.is_serious()
    }

    pub fn is_event(&self, event: &str) -> bool {
        self.event.as_deref() == Some(event)
    }

    /// The request that it is about, with nothing known of its files; `None` for a record about the
    /// run.
    pub fn request(&self) -> Option<Request> {
        self.input.request(&self.tool)
    }
}

impl Input {
    pub fn request(&self, tool: &str) -> Option<Request> {
        let file = |path: &str| File {
            path: path.into(),
            found: None,
        };
        Some(match (tool, self.protocol.as_str()) {
            ("shell", _) => Request::Shell(Command {
                argv: self.argv.iter().map(Into::into).collect(),
                cwd: self.cwd.as_str().into(),
                executable: self.executable.as_ref().map(Into::into),
                ..Command::default()
            }),
            ("edit", _) => Request::Edit(Edit {
                source: self.source.as_deref().map(file),
                ..Edit::new(named::<Op>(&self.op)?, file(&self.path))
            }),
            ("read", _) => Request::Read(file(&self.path)),
            ("egress", "unix") => Request::Egress(Destination::Unix(self.path.as_str().into())),
            ("egress", "listen") => Request::Egress(Destination::Listen(self.port?)),
            ("egress", protocol) => Request::Egress(Destination::Internet(Peer {
                host: self.host.clone(),
                address: self.address,
                port: self.port,
                protocol: named(protocol)?,
                traffic: match &self.method {
                    Some(method) => HttpRequest::new(method, &self.path).into(),
                    None if self.opaque => Traffic::NotHttp,
                    None => Traffic::Unread,
                },
                ..Peer::default()
            })),
            ("container", _) => Request::Container(ContainerRequest {
                endpoint: self.endpoint.clone(),
                actions: self.actions.clone(),
            }),
            ("signal", _) => Request::Signal(Signal {
                number: self.signal,
                target: Process {
                    pid: self.pid,
                    started: 0,
                    name: self.name.clone(),
                },
            }),
            _ => return None,
        })
    }
}

/// The variant that has this name in records.
fn named<T: serde::de::DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}

/// A recorded command, quoted as for a shell and fit for a terminal.
pub fn command_line(argv: &[String]) -> String {
    text::show(Command {
        argv: argv.iter().map(Into::into).collect(),
        ..Command::default()
    })
}
