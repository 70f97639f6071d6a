//! Requests as the tool calls that hooks for Claude Code and Goose expect.
//!
//! Under their own tools these hooks see what the model asks for, and not what its commands go on to
//! do. One that keeps the model from editing `package-lock.json` must not stop `npm install`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::code::ContentUse;
use super::hook::Hook;
use crate::command::shell;
use crate::gateway::temporary_file_target;
use crate::inspect::{AgentWrapper, Context, Place, content};
use crate::policy::hook_file::{Dialect, Event};
use crate::policy::{Rule, acts_for_model};
use crate::request::{Caller, Command, Edit, File, Kind, Op, Request};
use crate::role::{self, Reviews};

/// Something that the model has asked for.
pub enum ToolCall {
    Command { line: String, parts: Vec<Request> },
    Read(File),
    Write { file: File, content: Content },
}

pub enum Content {
    Known {
        old: String,
        new: String,
    },
    /// The file is being made, or is a temporary one. Its content comes in a later request.
    Coming,
    /// The file is removed, or becomes a link.
    None,
    /// It is too large, or guard could not hold it back.
    Unknown,
}

pub struct ToolCalls {
    context: Context,
    wrapper: AgentWrapper,
    /// The commands that the hooks have seen, whose own steps they do not see again.
    seen: Reviews,
}

impl ToolCalls {
    pub fn new(context: &Context) -> Self {
        Self {
            wrapper: AgentWrapper::new(context.policy.profile.as_ref()),
            seen: Reviews::default(),
            context: context.clone(),
        }
    }

    /// `None` for what no tool of the agent's would show.
    pub fn of(&self, request: &Request, caller: &dyn Caller) -> Option<ToolCall> {
        match request {
            Request::Shell(command) => self.command(command, caller),
            Request::Read(file) if file.kind() == Some(Kind::Regular) => self
                .is_models(file, true, caller)
                .then(|| ToolCall::Read(file.clone())),
            Request::Edit(edit) => self.write(edit, caller),
            _ => None,
        }
    }

    /// The caller has started `command`.
    pub fn started(&self, command: &Command, was_shown: bool, caller: &dyn Caller) {
        if let Some(Request::Shell(command)) =
            shell::unfold(command, &self.context.workspace).first()
        {
            let covers = was_shown || self.is_helper(command);
            self.seen
                .started(command, caller, &self.context.launch, covers);
        }
    }

    fn command(&self, command: &Command, caller: &dyn Caller) -> Option<ToolCall> {
        let Context {
            launch,
            policy,
            workspace,
            ..
        } = &self.context;
        let parts = shell::unfold(command, workspace);
        let Some(Request::Shell(command)) = parts.first() else {
            return None;
        };
        let profile = policy.profile.as_ref();
        if self.is_helper(command)
            || self.seen.cover(caller)
            || !launch.is_issued(command, caller, profile)
        {
            return None;
        }
        let line = self.wrapper.line_of(command);
        let line = line.unwrap_or_else(|| command.to_string());
        Some(ToolCall::Command { line, parts })
    }

    /// An agent runs git for itself dozens of times. The model's commands go through a shell.
    fn is_helper(&self, command: &Command) -> bool {
        let profile = self.context.policy.profile.as_ref();
        profile.is_some_and(|agent| agent.has_helper(&command.program))
    }

    fn write(&self, edit: &Edit, caller: &dyn Caller) -> Option<ToolCall> {
        let moved = edit.source.as_ref().map_or(edit.file.kind(), File::kind);
        let is_regular = matches!(moved, None | Some(Kind::Regular));
        let content = match (edit.op, &edit.content) {
            _ if edit.op.is_metadata() || matches!(edit.op, Op::Mkdir | Op::Rmdir) => return None,
            _ if edit.file.is_char_device() || !self.is_models(&edit.file, false, caller) => {
                return None;
            }
            _ if !is_regular => Content::None,
            (Op::Unlink | Op::Symlink, _) => Content::None,
            (Op::Create, Some(bytes)) if bytes.is_empty() => Content::Coming,
            (_, None) => Content::Unknown,
            (_, Some(bytes)) => {
                // After the write the old text is gone, and a hook is shown the whole of the new.
                let old = content::present(&edit.file).filter(|old| old != bytes);
                Content::Known {
                    old: text_of(&old.unwrap_or_default()),
                    new: text_of(bytes),
                }
            }
        };
        Some(match self.saved_through(edit, caller) {
            Some(file) => ToolCall::Write {
                file,
                content: Content::Coming,
            },
            None => ToolCall::Write {
                file: edit.file.clone(),
                content,
            },
        })
    }

    /// The file that is about to be replaced by the temporary one in `edit`.
    fn saved_through(&self, edit: &Edit, caller: &dyn Caller) -> Option<File> {
        let name = edit.file.path.file_name()?.to_str()?;
        // A backup or a journal is a file in its own right.
        if !name.contains(".tmp.") && !name.starts_with("sed") {
            return None;
        }
        let request = Request::Edit(Edit::new(edit.op, edit.file.clone()));
        match temporary_file_target(&request, caller, &self.context.workspace)? {
            Request::Edit(target) => Some(target.file),
            _ => None,
        }
    }

    /// The agent's own state, its libraries and its scratch files are no tool's business.
    fn is_models(&self, file: &File, is_read: bool, caller: &dyn Caller) -> bool {
        let Context {
            workspace, places, ..
        } = &self.context;
        let matters = workspace.contains(&file.path)
            || places.of(file) == Place::Outside && (!is_read || workspace.in_home(&file.path));
        // Agents poll this to show the branch.
        let is_polled = is_read && file.path.ends_with(".git/HEAD");
        matters && !is_polled && acts_for_model(&caller.program()) && !role::is_in_build(caller)
    }
}

impl ToolCall {
    /// Whether `hook` is to be asked about it now.
    pub fn is_for(&self, hook: &Arc<Hook>) -> bool {
        let is_early = matches!(
            self,
            Self::Write {
                content: Content::Coming,
                ..
            }
        );
        let holds = |rules: &Vec<Rule>| rules.iter().any(|rule| self.meets(rule));
        !(is_early && hook.content == ContentUse::Needed)
            && hook.condition.as_ref().is_none_or(holds)
    }

    fn meets(&self, rule: &Rule) -> bool {
        match self {
            Self::Command { parts, .. } => parts.iter().any(|part| rule.matches(part)),
            Self::Read(file) => rule.matches(&Request::Read(file.clone())),
            Self::Write { file, .. } => rule.matches(&Request::Edit(Edit::writing(file.clone()))),
        }
    }

    pub fn lacks_content(&self) -> bool {
        matches!(
            self,
            Self::Write {
                content: Content::Unknown,
                ..
            }
        )
    }

    /// Whether it changes a part of a file, as the tools named `Edit` do.
    pub fn is_partial(&self) -> bool {
        match self {
            Self::Write {
                content: Content::Known { old, .. },
                ..
            } => !old.is_empty(),
            Self::Write { file, .. } => file.found.is_some(),
            _ => false,
        }
    }

    /// Turns guard's `input` into that of the tool `name`. Guard's own fields stay beside the others.
    pub fn translate(&self, name: &str, input: &mut Value) {
        let fields = match self {
            Self::Command { line, .. } => json!({"command": line}),
            Self::Read(file) => json!({"file_path": file.path.to_string_lossy()}),
            Self::Write { file, content } => {
                let path = file.path.to_string_lossy();
                merge(
                    &mut input["tool_input"],
                    json!({"path": path, "file_path": path}),
                );
                match content {
                    Content::Known { old, new } => written(name, old, new),
                    _ => written(name, "", ""),
                }
            }
        };
        merge(&mut input["tool_input"], fields);
        input["tool_name"] = name.into();
    }
}

/// The fields in which the tool `name` gives a file's content.
fn written(name: &str, old: &str, new: &str) -> Value {
    let (before, after) = differing_lines(old, new);
    let replacement = json!({"old_string": before, "new_string": after, "replace_all": false});
    match name {
        "Edit" => replacement,
        "MultiEdit" => json!({"edits": [replacement]}),
        "developer__edit" => json!({"before": before, "after": after}),
        "developer__text_editor" => json!({"command": "write", "file_text": new}),
        _ => json!({"content": new}),
    }
}

/// Both texts without the lines that they begin and end with alike.
fn differing_lines<'a>(mut old: &'a str, mut new: &'a str) -> (&'a str, &'a str) {
    let length = |(line, _): (&str, &str)| line.len();
    let lines = |text: &'a str| text.split_inclusive('\n');
    let starts = lines(old).zip(lines(new)).take_while(|(a, b)| a == b);
    let start: usize = starts.map(length).sum();
    (old, new) = (&old[start..], &new[start..]);
    let ends = lines(old).rev().zip(lines(new).rev());
    let end: usize = ends.take_while(|(a, b)| a == b).map(length).sum();
    (&old[..old.len() - end], &new[..new.len() - end])
}

/// Adds the fields that `dialect` gives every hook for `event`.
pub fn add_common_fields(dialect: Dialect, event: Event, cwd: &str, input: &mut Value) {
    if dialect != Dialect::Claude {
        return;
    }
    let path = &input["tool_input"]["file_path"];
    let mut fields = match event {
        Event::SessionStart => json!({"source": "startup"}),
        Event::SessionEnd => json!({"reason": "other"}),
        Event::Stop | Event::SubagentStop => json!({"stop_hook_active": false}),
        Event::UserPromptSubmit => json!({"prompt": input["message"]}),
        Event::PostToolUse => json!({"tool_response": {"filePath": path, "success": true}}),
        _ => json!({}),
    };
    if event.is_about_a_tool() {
        fields["tool_use_id"] = input["tool_call_id"].clone();
    }
    fields["hook_event_name"] = input["event"].clone();
    fields["cwd"] = input["working_dir"].as_str().unwrap_or(cwd).into();
    merge(input, fields);
    merge(
        input,
        json!({"transcript_path": "/dev/null", "permission_mode": "default"}),
    );
}

fn merge(into: &mut Value, fields: Value) {
    if let (Value::Object(into), Value::Object(fields)) = (into, fields) {
        into.extend(fields);
    }
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::differing_lines;

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn the_replacement_turns_the_old_text_into_the_new(old in "[aé\n]{0,8}", new in "[aé\n]{0,8}") {
            let (before, after) = differing_lines(&old, &new);
            let start = before.as_ptr() as usize - old.as_ptr() as usize;
            prop_assert_eq!([&old[..start], after, &old[start + before.len()..]].concat(), new.clone());
        }
    }
}
