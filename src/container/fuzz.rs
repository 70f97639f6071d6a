//! What `scripts/fuzz` checks about requests to a container daemon, and about Compose files.

use super::api::{Content, Head, Reader, Reading, buildkit};
use super::{Daemon, Ledger, compose};
use crate::workspace::Workspace;

/// `input` is `METHOD TARGET`, a line break and a body. No daemon is asked anything.
pub fn feed(input: &[u8], workspace: &Workspace) {
    let (line, body) = input.split_at(memchr::memchr(b'\n', input).unwrap_or(input.len()));
    let line = String::from_utf8_lossy(line);
    let (method, target) = line.split_once(' ').unwrap_or(("POST", &line));
    compose::read_yaml(&String::from_utf8_lossy(body));
    let (ledger, daemon) = (Ledger::default(), Daemon::Unix("/dev/null/none".into()));
    let reader = || Reader::new(workspace, &ledger, &daemon);
    drop(reader().read_call(buildkit::SOLVE, body.get(1..).unwrap_or_default()));
    let Some(first) = read(reader(), method, target, body) else {
        return;
    };
    // Nothing in what is forwarded may be news to guard, apart from the mounts that it has added.
    let forwarded = first.json.unwrap_or_default();
    let Some(second) = read(reader(), method, &first.target, &forwarded) else {
        return;
    };
    for action in &second.request.actions {
        let is_overlay = action
            .mounted_path()
            .is_some_and(|it| workspace.leads_to_protected(it));
        assert!(
            first.request.actions.contains(action) || is_overlay,
            "{action:?} is not in {:?}",
            first.request
        );
    }
}

fn read(reader: Reader, method: &str, target: &str, body: &[u8]) -> Option<Reading> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let content = Content {
        bytes: body,
        is_form: true,
    };
    reader
        .read(Head::parse(method, path, query).ok()?, &content)
        .ok()
}
