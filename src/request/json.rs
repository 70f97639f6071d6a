//! A request as JSON: the one encoding behind audit records, questions and hooks' input.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::ops::Not;

use serde::Serialize;

use super::{Action, Destination, Kind, Op, Protocol, Request, Tool, Traffic};
use crate::{secrets, text};

type Text<'a> = Cow<'a, str>;

/// How the agent's text is written.
#[derive(Clone, Copy)]
pub enum Form {
    /// For records and people: secrets are masked, and bytes that are not UTF-8 are spelled out.
    Masked,
    /// For the user's own hooks, which have to see what will happen.
    Verbatim,
}

impl Form {
    pub fn text(self, text: &(impl AsRef<OsStr> + ?Sized)) -> Text<'_> {
        match self {
            Self::Verbatim => text.as_ref().to_string_lossy(),
            Self::Masked => match text::escape_non_utf8(text.as_ref()) {
                Cow::Borrowed(text) => secrets::mask(text),
                Cow::Owned(text) => secrets::mask(&text).into_owned().into(),
            },
        }
    }

    fn action(self, action: &Action) -> Action {
        Action {
            object: self.text(&action.object).into(),
            detail: self.text(&action.detail).into(),
            project: action.project.as_ref().map(|it| self.text(it).into()),
            ..*action
        }
    }

    pub fn words(self, argv: &[OsString]) -> Vec<String> {
        match self {
            Self::Verbatim => argv.iter().map(|word| self.text(word).into()).collect(),
            Self::Masked => secrets::mask_words(&Vec::from_iter(
                argv.iter().map(|word| text::escape_non_utf8(word)),
            )),
        }
    }
}

#[derive(Serialize)]
pub struct Json<'a> {
    tool: Tool,
    pub input: Input<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Input<'a> {
    Shell {
        argv: Vec<String>,
        cwd: Text<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        executable: Option<Text<'a>>,
    },
    Edit {
        op: Op,
        path: Text<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        source: Option<Text<'a>>,
        /// One end of the rename or link is a directory.
        #[serde(skip_serializing_if = "Not::not")]
        directory: bool,
    },
    Read {
        op: &'a str,
        path: Text<'a>,
    },
    Internet {
        host: Option<Text<'a>>,
        address: Option<IpAddr>,
        port: Option<u16>,
        protocol: Protocol,
        #[serde(skip_serializing_if = "Option::is_none")]
        method: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<Text<'a>>,
        /// It has rules on requests, and carries something that those cannot judge.
        #[serde(skip_serializing_if = "Not::not")]
        opaque: bool,
    },
    Unix {
        protocol: &'a str,
        path: Text<'a>,
    },
    Listen {
        protocol: &'a str,
        port: u16,
    },
    Container {
        #[serde(skip_serializing_if = "str::is_empty")]
        endpoint: Text<'a>,
        actions: Vec<Action>,
    },
    Signal {
        signal: i32,
        pid: u32,
        name: Text<'a>,
    },
}

impl<'a> Json<'a> {
    pub fn new(request: &'a Request, form: Form) -> Self {
        let input = match request {
            Request::Shell(command) => Input::Shell {
                argv: form.words(&command.argv),
                cwd: form.text(&command.cwd),
                executable: command.executable.as_ref().map(|path| form.text(path)),
            },
            Request::Edit(edit) => Input::Edit {
                op: edit.op,
                path: form.text(&edit.file.path),
                source: edit.source.as_ref().map(|source| form.text(&source.path)),
                directory: edit.source.as_ref().is_some_and(|source| {
                    [source.kind(), edit.file.kind()].contains(&Some(Kind::Directory))
                }),
            },
            Request::Read(file) => Input::Read {
                op: "read",
                path: form.text(&file.path),
            },
            Request::Egress(Destination::Internet(peer)) => Input::Internet {
                host: peer.host.as_ref().map(|host| form.text(host)),
                address: peer.address,
                port: peer.port,
                protocol: peer.protocol,
                method: peer.traffic.http().map(|http| &*http.method),
                path: peer.traffic.http().map(|http| form.text(&http.path)),
                opaque: matches!(peer.traffic, Traffic::Encrypted | Traffic::NotHttp),
            },
            Request::Egress(Destination::Unix(path)) => Input::Unix {
                protocol: "unix",
                path: form.text(path),
            },
            &Request::Egress(Destination::Listen(port)) => Input::Listen {
                protocol: "listen",
                port,
            },
            Request::Container(request) => Input::Container {
                endpoint: form.text(&request.endpoint),
                actions: request.actions.iter().map(|it| form.action(it)).collect(),
            },
            Request::Signal(signal) => Input::Signal {
                signal: signal.number,
                pid: signal.target.pid,
                name: form.text(&signal.target.name),
            },
        };
        Self {
            tool: request.tool(),
            input,
        }
    }
}
