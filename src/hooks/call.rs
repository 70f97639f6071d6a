//! What the events about one request have in common.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use crate::request::json::{Form, Json};
use crate::request::{Caller, Destination, Request};

thread_local! {
    /// The request that this thread last told hooks about, and its number.
    static LAST: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// The same for each process that has an exec under way, since another thread sees that end.
static EXECS: Mutex<BTreeMap<u32, (u64, u64)>> = Mutex::new(BTreeMap::new());

fn replace_last(
    request: &Request,
    caller: &dyn Caller,
    call: Option<(u64, u64)>,
) -> Option<(u64, u64)> {
    match (request, call) {
        (Request::Shell(_), Some(call)) => EXECS.lock().insert(caller.pid(), call),
        (Request::Shell(_), None) => EXECS.lock().remove(&caller.pid()),
        _ => LAST.replace(call),
    }
}

/// The next request is another call, even if it equals this one.
pub fn end(request: &Request, caller: &dyn Caller) {
    replace_last(request, caller, None);
}

/// The input of a tool event.
pub fn details(request: &Request, caller: &dyn Caller) -> Value {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let (input, pid) = (tool_input(request), caller.pid());
    let digest = FxBuildHasher.hash_one((pid, &input));
    let known = replace_last(request, caller, None).filter(|(last, _)| *last == digest);
    let number = known.map_or_else(
        || CALLS.fetch_add(1, Ordering::Relaxed),
        |(_, number)| number,
    );
    replace_last(request, caller, Some((digest, number)));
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

/// The `tool_input` of a request: some fields of its record, null where it has none, and a
/// command or a destination in one line.
fn tool_input(request: &Request) -> Value {
    let (mut input, names): (_, &[&str]) = match request {
        Request::Shell(command) => (
            json!({"command": command.to_string()}),
            &["argv", "executable"],
        ),
        Request::Edit(_) => (json!({}), &["op", "path", "source"]),
        Request::Read(_) => (json!({}), &["path"]),
        Request::Egress(Destination::Internet(peer)) if peer.traffic.http().is_some() => (
            json!({"destination": peer.to_string()}),
            &["host", "address", "port", "method", "path"],
        ),
        Request::Egress(to @ Destination::Internet(_)) => (
            json!({"destination": to.to_string()}),
            &["host", "address", "port"],
        ),
        Request::Egress(to) => (json!({"destination": to.to_string()}), &[]),
        Request::Signal(_) => (json!({}), &["signal", "pid", "name"]),
        Request::Container(_) => (json!({}), &["endpoint", "actions"]),
    };
    let mut fields = json!(Json::new(request, Form::Verbatim).input);
    for name in names {
        input[name] = fields[name].take();
    }
    input
}
