//! What the events about one request have in common.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use crate::request::{Caller, Destination, Request};

thread_local! {
    /// The request that this thread last told hooks about, and its number. One thread serves a call from start to end.
    static LAST: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// The next request on this thread is another call, even if it equals the last.
pub fn end() {
    LAST.set(None);
}

/// The input of a tool event.
pub fn details(request: &Request, caller: &dyn Caller) -> Value {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let (input, pid) = (tool_input(request), caller.pid());
    let digest = FxBuildHasher.hash_one((pid, &input));
    let known = LAST.get().filter(|(last, _)| *last == digest);
    let number = known.map_or_else(
        || CALLS.fetch_add(1, Ordering::Relaxed),
        |(_, number)| number,
    );
    LAST.set(Some((digest, number)));
    let directory = if let Request::Shell(command) = request {
        command.cwd.clone()
    } else {
        caller.cwd()
    };
    json!({
        "tool_name": request.tool().name(),
        "tool_input": input,
        "tool_call_id": format!("call-{number}"),
        "working_dir": directory.to_string_lossy(),
        "pid": pid,
    })
}

/// The `tool_input` of a request.
fn tool_input(request: &Request) -> Value {
    match request {
        Request::Shell(command) => {
            let argv: Vec<_> = command
                .argv
                .iter()
                .map(|word| word.to_string_lossy())
                .collect();
            let executable = command
                .executable
                .as_ref()
                .map(|file| file.to_string_lossy());
            json!({"command": command.to_string(), "argv": argv, "executable": executable})
        }
        Request::Edit(edit) => {
            let source = edit
                .source
                .as_ref()
                .map(|source| source.path.to_string_lossy());
            json!({"op": edit.op, "path": edit.file.path.to_string_lossy(), "source": source})
        }
        Request::Read(file) => json!({"path": file.path.to_string_lossy()}),
        Request::Egress(destination @ Destination::Internet(peer)) => {
            json!({"destination": destination.to_string(), "host": peer.host, "address": peer.address, "port": peer.port})
        }
        Request::Egress(destination) => json!({"destination": destination.to_string()}),
        Request::Signal(signal) => {
            json!({"signal": signal.number, "pid": signal.target.pid, "name": signal.target.name})
        }
    }
}
