//! The thirteen events, and what a hook is told about each.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::request::{Command, Destination, Request, Tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Event {
    SessionStart,
    SessionEnd,
    Stop,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    BeforeShellExecution,
    AfterShellExecution,
    BeforeReadFile,
    AfterFileEdit,
    SubagentStart,
    SubagentStop,
}

impl Event {
    pub const COUNT: usize = Self::SubagentStop as usize + 1;

    /// Events of Goose and Claude Code that have no counterpart among syscalls. A plugin may name them.
    pub const FOREIGN: &[&str] =
        &["PreToolUseResult", "Notification", "PermissionRequest", "PreCompact", "PostCompact", "Setup"];

    pub fn has_context(self) -> bool {
        !matches!(self, Self::SessionStart | Self::SessionEnd | Self::Stop)
    }

    pub fn is_about_a_tool(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure)
    }
}

/// Guard's name for a tool, then those that matchers written for Goose and Claude Code use.
pub fn names_of(tool: Tool) -> &'static [&'static str] {
    match tool {
        Tool::Shell => &["shell", "developer__shell", "Bash"],
        Tool::Edit => {
            &["edit", "write", "developer__edit", "developer__write", "developer__text_editor", "Edit", "Write"]
        }
        Tool::Read => &["read", "Read"],
        Tool::Egress => &["egress"],
        Tool::Signal => &["signal"],
    }
}

/// A command as it was given, then under its program's plain name, so that `^git push` matches `/usr/bin/git push`.
pub fn spellings(command: &Command) -> Vec<String> {
    let mut spellings = vec![command.to_string()];
    let files = [command.invoked_as.as_deref(), command.executable.as_deref()];
    for name in files.into_iter().flatten().filter_map(|file| file.file_name()) {
        let argv = std::iter::once(name.to_owned()).chain(command.argv.iter().skip(1).cloned()).collect();
        if command.argv.first().is_none_or(|first| first != name) {
            spellings.push(Command { argv, ..Command::default() }.to_string());
        }
    }
    spellings
}

/// The `tool_input` of a request.
pub fn tool_input(request: &Request) -> Value {
    match request {
        Request::Shell(command) => {
            let argv: Vec<_> = command.argv.iter().map(|word| word.to_string_lossy()).collect();
            let executable = command.executable.as_ref().map(|file| file.to_string_lossy());
            json!({"command": command.to_string(), "argv": argv, "executable": executable})
        }
        Request::Edit(edit) => {
            let source = edit.source.as_ref().map(|source| source.path.to_string_lossy());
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
