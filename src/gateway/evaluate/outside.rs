//! What a command does beyond this machine's files, where undo cannot follow it.
//!
//! That is read from the catalogue's findings and from the direction in which the command's words
//! send data, so a program that is added to the catalogue needs no entry here.

use std::path::Path;

use crate::gateway::Outside;
use crate::inspect::{Finding, InspectorKind, Level};
use crate::request::{Destination, Direction, Request};

/// The catalogue's files about programs that manage other machines, services or the system.
const TOPICS: [&str; 10] = [
    "cloud",
    "clusters",
    "containers",
    "databases",
    "disks",
    "forges",
    "infrastructure",
    "network",
    "sync",
    "system",
];
/// The words in a finding's id with which the catalogue marks an outside effect under any topic.
/// The last two are its shared rules for tools that manage things elsewhere.
const OUTSIDE_KINDS: [&str; 8] = [
    "push", "publish", "withdraw", "send", "deploy", "database", "verbs", "guess",
];
/// The words with which it marks a danger to local files, under any topic.
const LOCAL_KINDS: [&str; 4] = ["discard", "rewrite", "image", "secret"];

/// Whether a finding's id alone says that its command acts on something other than local files.
pub fn names_an_outside_effect(id: &str) -> bool {
    id == "egress.upload" || has_kind(id, &OUTSIDE_KINDS)
}

fn has_kind(id: &str, kinds: &[&str]) -> bool {
    id.split('.').any(|word| kinds.contains(&word))
}

/// What the findings on a command say.
pub(super) fn by_findings(findings: &[Finding]) -> Option<Outside> {
    findings.iter().any(is_outside).then_some(Outside::Change)
}

fn is_outside(finding: &Finding) -> bool {
    // An impact is a count of local files.
    if finding.kind != InspectorKind::BuiltIn
        || finding.level == Level::Allow
        || finding.impact.is_some()
    {
        return false;
    }
    let source = finding.source.as_deref().map(Path::new);
    let topic = source.and_then(|file| file.file_stem()?.to_str());
    names_an_outside_effect(&finding.id)
        || (topic.is_some_and(|topic| TOPICS.contains(&topic))
            && !has_kind(&finding.id, &LOCAL_KINDS))
}

/// What a destination that a command names says.
pub(super) fn by_direction(destination: &Request) -> Option<Outside> {
    let Request::Egress(Destination::Internet(peer)) = destination else {
        return None;
    };
    Some(match peer.direction? {
        Direction::Download => Outside::Download,
        Direction::Both => Outside::Session,
        Direction::Upload => Outside::Change,
    })
}
