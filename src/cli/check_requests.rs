//! The HTTP requests that `guard check` foresees. A run judges them once they are on the wire.

use anyhow::{Context as _, anyhow};
use url::Url;

use crate::command::{catalogue, shell};
use crate::gateway::{Decision, Gateway, Verdict};
use crate::policy;
use crate::request::{
    Caller, Command, Destination, Direction, HttpRequest, Peer, Request, Traffic,
};
use crate::workspace::Workspace;

/// Reads `[METHOD] URL`, `[METHOD] HOST[:PORT]/PATH` or `HOST[:PORT]`.
pub fn parse_peer(text: &str) -> anyhow::Result<Peer> {
    let (method, target) = match text.trim().split_once(' ') {
        Some((method, target)) => (Some(method.to_ascii_uppercase()), target.trim()),
        None => (None, text),
    };
    let url = match target.split_once("://") {
        Some(("http" | "https", _)) => Url::parse(target)?,
        None if method.is_some() || target.contains('/') => {
            Url::parse(&format!("https://{target}"))?
        }
        _ => return policy::parse_peer(text).map_err(|why| anyhow!(why)),
    };
    peer_of(method.as_deref().unwrap_or("GET"), &url)
}

fn peer_of(method: &str, url: &Url) -> anyhow::Result<Peer> {
    let authority = url.host_str().zip(url.port_or_known_default());
    let (host, port) = authority.context("it names no host")?;
    Ok(Peer {
        traffic: HttpRequest::new(method, url.path()).into(),
        ..policy::parse_peer(&format!("{host}:{port}")).map_err(|why| anyhow!(why))?
    })
}

/// The verdict on `request`, or on the first HTTP request of it that a rule on requests would stop.
pub fn judge(
    request: &Request,
    gateway: &Gateway,
    caller: &dyn Caller,
    workspace: &Workspace,
) -> Verdict {
    match request {
        Request::Egress(Destination::Internet(peer)) if peer.traffic != Traffic::Unread => {
            let verdict = gateway.judge(&connection_to(peer), caller);
            match verdict.decision {
                Decision::Allow => gateway.judge(request, caller),
                _ => verdict,
            }
        }
        Request::Shell(script) => {
            let verdict = gateway.judge(request, caller);
            let is_worth_a_look = verdict.decision != Decision::Deny
                && script
                    .argv
                    .iter()
                    .any(|word| word.to_string_lossy().contains("://"));
            let parts = is_worth_a_look.then(|| shell::unfold(script, workspace));
            let peers = parts.into_iter().flatten().flat_map(|part| match part {
                Request::Shell(command) => requests_of(&command, caller, workspace),
                _ => Vec::new(),
            });
            let quietly = |request: &_| gateway.judge_again(request, &Verdict::default(), caller);
            peers
                .filter(|peer| quietly(&connection_to(peer)).decision == Decision::Allow)
                .map(|peer| quietly(&Request::Egress(Destination::Internet(peer))))
                .find(|stopped| stopped.decision > verdict.decision)
                .unwrap_or(verdict)
        }
        _ => gateway.judge_open(request, caller),
    }
}

fn connection_to(peer: &Peer) -> Request {
    Request::Egress(Destination::Internet(peer.connection()))
}

/// Only curl and wget request just the URLs that they are given.
fn requests_of(command: &Command, caller: &dyn Caller, workspace: &Workspace) -> Vec<Peer> {
    if !["curl", "wget"].contains(&&*command.program) {
        return Vec::new();
    }
    let words: Vec<_> = command
        .argv
        .iter()
        .filter_map(|word| word.to_str())
        .collect();
    let mut peers = Vec::new();
    for destination in catalogue::destinations(command, workspace, caller) {
        let Request::Egress(Destination::Internet(named)) = destination else {
            continue;
        };
        let method = method_in(&words, named.direction);
        let urls = words
            .iter()
            .filter(|word| !word.contains('$'))
            .filter_map(|word| word.parse().ok());
        let found = urls.filter_map(|url| peer_of(&method, &url).ok());
        peers.extend(found.filter(|it| {
            (&it.host, it.address, it.port) == (&named.host, named.address, named.port)
        }));
    }
    peers
}

fn method_in(words: &[&str], direction: Option<Direction>) -> String {
    let mut method = if direction == Some(Direction::Upload) {
        "POST"
    } else {
        "GET"
    };
    for (at, word) in words.iter().enumerate() {
        let short = word.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
        let (option, value) = match short.and_then(|letters| letters.split_once('X')) {
            Some((_, value)) => ("--request", value),
            None => word.split_once('=').unwrap_or((word, "")),
        };
        match option {
            "--request" | "--method" if value.is_empty() => {
                return words.get(at + 1).unwrap_or(&method).to_string();
            }
            "--request" | "--method" => return value.to_owned(),
            "-T" | "--upload-file" if method == "POST" => method = "PUT",
            "-I" | "--head" | "--spider" => method = "HEAD",
            _ => {}
        }
    }
    method.to_owned()
}
