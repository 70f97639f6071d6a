//! Audit records as events of the Open Cybersecurity Schema Framework.

use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::audit::entry::Entry;
use crate::inspect::Level;
use crate::request::{Destination, Edit, Op, Request};
use crate::text::clip;

const SCHEMA_VERSION: &str = "1.7.0";
/// The fields of a record that no attribute holds. They go under `unmapped`.
const UNMAPPED: [&str; 14] = [
    "tool", "input", "by", "asked", "silent", "role", "for", "outside", "findings", "subjects",
    "mode", "policy", "prev", "seal",
];

/// A class or an activity: its number in the schema, and its caption.
type Named = (u64, &'static str);

const BASE: Named = (0, "Base Event");
const FILE: Named = (1001, "File System Activity");
const PROCESS: Named = (1007, "Process Activity");
const NETWORK: Named = (4001, "Network Activity");
const LIFECYCLE: Named = (6002, "Application Lifecycle");
const API: Named = (6003, "API Activity");

/// The name of this machine.
pub static HOST: LazyLock<String> = LazyLock::new(|| {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
});

/// How much attention a record deserves, by the schema's numbers.
#[derive(Clone, Copy)]
pub enum Severity {
    Informational = 1,
    Low,
    Medium,
    High,
}

pub struct Event {
    pub time: Timestamp,
    pub severity: Severity,
    pub json: Value,
}

impl Event {
    /// `line` is the record that `entry` was read from.
    pub fn of(entry: &Entry, line: &[u8]) -> Self {
        let mut record: Value = serde_json::from_slice(line).unwrap_or_default();
        let (time, severity) = (entry.ts.parse().unwrap_or_default(), severity_of(entry));
        let request = entry.request();
        let (class, activity, mut json) = match &request {
            Some(request) => classify(request, entry),
            None => classify_other(entry),
        };
        let (action, disposition) = match (entry.is_denied(), entry.asked) {
            _ if entry.event.is_some() => ((3, "Observed"), (17, "Logged")),
            (true, _) => ((2, "Denied"), (2, "Blocked")),
            (false, true) => ((1, "Allowed"), (8, "Approved")),
            (false, false) => ((1, "Allowed"), (1, "Allowed")),
        };
        for (id, name, (number, caption)) in [
            ("class_uid", "class_name", class),
            ("activity_id", "activity_name", activity),
            ("action_id", "action", action),
            ("disposition_id", "disposition", disposition),
        ] {
            (json[id], json[name]) = (number.into(), caption.into());
        }
        json["category_uid"] = (class.0 / 1000).into();
        json["type_uid"] = (class.0 * 100 + activity.0).into();
        json["time"] = Timestamp::as_millisecond(time).into();
        json["severity_id"] = (severity as u8).into();
        json["count"] = entry.times().into();
        json["message"] = message(entry, request.as_ref()).into();
        json["status_detail"] = Some(&entry.reason)
            .filter(|it| !it.is_empty())
            .cloned()
            .into();
        json["device"] = json!({"type_id": 0, "hostname": *HOST});
        // A program replaces the caller's, so it is the parent that has launched it.
        let actor = entry.parent.unwrap_or(entry.pid);
        json["actor"] = json!({"process": {"pid": actor}, "session": {"uid": entry.run}});
        json["metadata"] = json!({
            "version": SCHEMA_VERSION,
            "product": product(),
            "profiles": ["host", "security_control"],
            "uid": format!("{}-{}", entry.run, record["seq"]),
            "correlation_uid": entry.run,
            "sequence": record["seq"],
        });
        for name in UNMAPPED {
            json["unmapped"][name] = record.get_mut(name).map(Value::take).into();
        }
        remove_nulls(&mut json);
        Self {
            time,
            severity,
            json,
        }
    }

    /// Its JSON in at most about `length` bytes. What is cut stays in the run's own log.
    pub fn within(&self, length: usize) -> String {
        let mut text = crate::text::json_line(&self.json);
        let mut json = (text.len() > length).then(|| self.json.clone());
        if let Some(json) = &mut json {
            let seal = json["unmapped"].get("seal").cloned();
            json["unmapped"] = json!({"seal": seal});
            json["metadata"]["is_truncated"] = true.into();
            remove_nulls(json);
            // An escaped character takes up to twelve bytes.
            for longest in [length / 8, length / 128] {
                if text.len() > length {
                    clip_texts(json, longest);
                    text = crate::text::json_line(json);
                }
            }
        }
        text.trim_end().to_owned()
    }
}

fn product() -> Value {
    json!({"name": "guard", "vendor_name": "guard", "version": env!("CARGO_PKG_VERSION")})
}

/// The class and the activity of a request, and the attributes that only this class has.
fn classify(request: &Request, entry: &Entry) -> (Named, Named, Value) {
    match request {
        Request::Shell(command) => {
            let process = json!({
                "pid": entry.pid,
                "cmd_line": command.to_string(),
                "working_directory": entry.input.cwd,
                "file": command.executable.as_deref().map(|path| file(path, false)),
            });
            (PROCESS, (1, "Launch"), json!({"process": process}))
        }
        Request::Signal(signal) => {
            let process = json!({"pid": signal.target.pid, "name": signal.target.name});
            let activity = match signal.number {
                libc::SIGKILL | libc::SIGTERM => (2, "Terminate"),
                _ => (99, "Signal"),
            };
            (PROCESS, activity, json!({"process": process}))
        }
        Request::Container(request) => {
            let attributes = json!({
                "api": {"operation": request.endpoint, "service": {"name": "container daemon"}},
                "src_endpoint": {"hostname": *HOST},
            });
            (API, (99, "Container"), attributes)
        }
        Request::Read(read) => (FILE, (2, "Read"), json!({"file": file(&read.path, false)})),
        Request::Edit(edit) => classify_edit(edit, entry.input.directory),
        Request::Egress(Destination::Listen(port)) => {
            let endpoint = json!({"hostname": *HOST, "port": port});
            (NETWORK, (7, "Listen"), json!({"src_endpoint": endpoint}))
        }
        Request::Egress(destination) => {
            let input = &entry.input;
            let is_named = input.host.is_some() || input.address.is_some();
            let attributes = json!({
                "dst_endpoint": {
                    "hostname": input.host,
                    "ip": input.address,
                    "port": input.port,
                    "name": (!is_named).then(|| destination.to_string()),
                },
                "connection_info": {"direction_id": 2, "protocol_name": input.protocol},
            });
            (NETWORK, (1, "Open"), attributes)
        }
    }
}

fn classify_edit(edit: &Edit, moves_directory: bool) -> (Named, Named, Value) {
    let activity = match edit.op {
        Op::Write | Op::Truncate => (3, "Update"),
        Op::Unlink | Op::Rmdir => (4, "Delete"),
        Op::Rename | Op::Exchange => (5, "Rename"),
        Op::Chmod | Op::Chown => (7, "Set Security"),
        op if op.is_metadata() => (6, "Set Attributes"),
        _ => (1, "Create"),
    };
    let is_directory = moves_directory || matches!(edit.op, Op::Mkdir | Op::Rmdir);
    let target = file(&edit.file.path, is_directory);
    let attributes = match &edit.source {
        Some(source) => json!({"file": file(&source.path, is_directory), "file_result": target}),
        None => json!({"file": target}),
    };
    (FILE, activity, attributes)
}

fn classify_other(entry: &Entry) -> (Named, Named, Value) {
    let mut attributes = json!({"app": product()});
    match entry.event.as_deref() {
        Some("start") => (LIFECYCLE, (3, "Start"), attributes),
        Some("end") => {
            let code = entry.status.or(entry.signal.map(|signal| 128 + signal));
            attributes["status_id"] = if code == Some(0) { 1 } else { 2 }.into();
            attributes["status_code"] = code.map(|code| code.to_string()).into();
            (LIFECYCLE, (4, "Stop"), attributes)
        }
        _ => (BASE, (99, "Note"), json!({})),
    }
}

fn file(path: &Path, is_directory: bool) -> Value {
    let name = path.file_name().unwrap_or(path.as_os_str());
    // A record does not say what kind of file anything else is.
    let kind = if is_directory { 2 } else { 0 };
    json!({"name": name.to_string_lossy(), "path": path.to_string_lossy(), "type_id": kind})
}

fn severity_of(entry: &Entry) -> Severity {
    let is_grave = entry.findings.iter().any(|it| it.level >= Level::Confirm);
    match (entry.is_denied() && !entry.silent, is_grave) {
        (true, true) => Severity::High,
        (true, false) => Severity::Medium,
        _ if entry.asked || entry.is_serious() || entry.is_event("note") => Severity::Low,
        _ => Severity::Informational,
    }
}

fn message(entry: &Entry, request: Option<&Request>) -> String {
    match (request, entry.event.as_deref()) {
        (Some(request), _) => format!("{}: {request}", entry.decision),
        (_, Some("note")) => format!("{}: {}", entry.input.id, entry.input.text),
        (_, Some(event)) => format!("{event} of run {}", entry.run),
        _ => format!("{}: {}", entry.decision, entry.tool),
    }
}

/// The schema has no null.
fn remove_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(remove_nulls);
    }
}

fn clip_texts(value: &mut Value, longest: usize) {
    match value {
        Value::String(text) => *text = clip(text, longest),
        Value::Object(members) => members.values_mut().for_each(|it| clip_texts(it, longest)),
        _ => {}
    }
}
