//! Rules for the HTTP requests that a run made to hosts with rules on requests.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::Rule;
use crate::request::{Destination, HttpRequest, Peer, Request, Traffic};
use crate::workspace::Workspace;

/// With more paths than this for a method and a host, one rule names their common directory.
const MOST_PATHS: usize = 4;

/// By the rule for their connection and their method: the peer, and each path.
#[derive(Default)]
pub struct Requests(BTreeMap<(String, String), (Peer, BTreeSet<String>)>);

impl Requests {
    pub fn add(&mut self, peer: &Peer, request: &HttpRequest, workspace: &Workspace) {
        let connection = exactly(peer, Traffic::Unread, workspace);
        let entry = self.0.entry((connection, request.method.clone()));
        let (_, paths) = entry.or_insert_with(|| (peer.clone(), BTreeSet::new()));
        paths.insert(request.path.clone());
    }

    /// Whether the rules for requests will allow what the rule `connection` is needed for.
    pub fn replace(&self, connection: &str) -> bool {
        self.0.keys().any(|(own, _)| own == connection)
    }

    pub fn rules(&self, workspace: &Workspace) -> Vec<String> {
        let mut rules = Vec::new();
        for ((_, method), (peer, paths)) in &self.0 {
            let requests = paths.iter().map(|path| HttpRequest::new(method, path));
            // A masked path is not the one that will be sent.
            let directories = paths
                .iter()
                .map(|path| path.split(crate::secrets::MASK).next());
            if paths.len() <= MOST_PATHS
                && !paths.iter().any(|it| it.contains(crate::secrets::MASK))
            {
                rules.extend(requests.map(|request| exactly(peer, request.into(), workspace)));
            } else {
                let directory = directories
                    .flatten()
                    .reduce(common_start)
                    .unwrap_or_default();
                let request = HttpRequest::new(method, directory);
                rules.push(Rule::for_directory(peer, &request, workspace).to_string());
            }
        }
        rules
    }
}

/// Normalised paths are ASCII.
fn common_start<'a>(one: &'a str, other: &'a str) -> &'a str {
    let length = one
        .bytes()
        .zip(other.bytes())
        .take_while(|(a, b)| a == b)
        .count();
    one.get(..length).unwrap_or_default()
}

fn exactly(peer: &Peer, traffic: Traffic, workspace: &Workspace) -> String {
    let peer = Peer {
        traffic,
        ..peer.clone()
    };
    Rule::exactly(&Request::Egress(Destination::Internet(peer)), workspace).to_string()
}
