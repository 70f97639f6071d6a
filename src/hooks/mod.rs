//! The user's hooks: guard's own, and those written for Claude Code or Goose (`foreign`).
//!
//! Those that can refuse run as an inspector, on the thread of the request that they judge. The
//! others go through a `queue`, some after a time in `pending`. `search` keeps the agent's code off
//! their search paths.

mod call;
mod code;
mod context;
mod foreign;
mod hook;
mod pending;
mod queue;
mod search;
mod setup;
mod table;

use std::sync::Arc;

use serde_json::{Value, json};

use self::code::ContentUse;
use self::foreign::{Content, ToolCall, ToolCalls};
use self::pending::Pending;
use self::queue::{Delegate, Queue};
pub use self::search::Inheritance;

use self::table::{Firing, Table};
use crate::command::catalogue::kinds;
use crate::inspect::{Context, Finding, Inspector, Inspectors, Level};
use crate::model::Failures;
use crate::policy::hook_file::Event;
use crate::request::{Caller, Command, Edit, Op, Request, Tool};
use crate::role::Subagents;

pub struct Hooks {
    context: Context,
    table: Arc<Table>,
    queue: Arc<Queue>,
    pending: Arc<Pending>,
    subagents: Subagents,
    tool_calls: ToolCalls,
    /// Tells ordinary reads from the others.
    built_in: Inspectors,
}

impl Hooks {
    /// `None` if there are no hooks.
    pub fn load(
        context: &Context,
        run: &str,
        failures: &Failures,
        delegate: Delegate,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        if context.policy.hook_files.is_empty() {
            return Ok(None);
        }
        let Some(table) = Table::load(context, run, failures)?.map(Arc::new) else {
            return Ok(None);
        };
        let queue = Queue::new(&table, delegate);
        Ok(Some(Arc::new(Self {
            context: context.clone(),
            pending: Pending::new(&queue, failures),
            subagents: Subagents::default(),
            tool_calls: ToolCalls::new(context),
            built_in: Inspectors::new(context, Vec::new()),
            table,
            queue,
        })))
    }

    /// Waits for the hooks, which may prepare something for the agent, or end the run.
    pub fn session_started(&self, task: Option<&str>) -> anyhow::Result<()> {
        let firings = self
            .plain(Event::SessionStart)
            .into_iter()
            .chain(task.and_then(|task| self.prompt(task)));
        firings.for_each(|firing| self.table.notify(&firing));
        self.table
            .halt()
            .map_or(Ok(()), |why| anyhow::bail!("{why}"))
    }

    /// Whether a hook must be shown what `edit` will write.
    pub fn needs_content(&self, edit: &Edit, caller: &dyn Caller) -> bool {
        let has_hooks = [Event::PreToolUse, Event::PostToolUse]
            .into_iter()
            .any(|event| self.table.has_foreign_for(event, Tool::Edit));
        let request = || {
            Request::Edit(Edit {
                content: None,
                ..edit.clone()
            })
        };
        let call = has_hooks.then(|| self.tool_calls.of(&request(), caller));
        call.flatten()
            .is_some_and(|call| call.lacks_content() && self.table.needs_content(&call))
    }

    /// For a message typed at a question.
    pub fn prompt_submitted(&self, text: &str) {
        self.send(self.prompt(text));
    }

    /// `request` waits for a person. `question` is what front ends are shown, and `what` its subject.
    pub fn asked(&self, request: &Request, caller: &dyn Caller, what: &str, question: Value) {
        self.send(
            self.table
                .tool_firing(Event::PermissionRequest, request.tool(), || {
                    let mut details = call::details(request, caller);
                    details["message"] = format!("guard asks: {what}").into();
                    details["question"] = question;
                    details
                }),
        );
    }

    /// A request was carried out, or failed or was denied for the reason given. Called before the
    /// caller goes on, so it must not wait.
    pub fn settled(&self, request: &Request, caller: &dyn Caller, outcome: Result<(), &str>) {
        let event = if outcome.is_ok() {
            Event::PostToolUse
        } else {
            Event::PostToolUseFailure
        };
        let details = || {
            let mut details = call::details(request, caller);
            if let Err(why) = outcome {
                details["error"] = why.into();
            }
            details
        };
        // A denied read is no ordinary one, even if only a hook spoke against it.
        if self.table.has_for(event, request.tool())
            && (outcome.is_err() || !self.is_ordinary(request, caller))
        {
            self.send(self.table.tool_firing(event, request.tool(), details));
        }
        self.settled_for_foreign(event, request, caller, details);
        match (request, outcome) {
            (Request::Shell(command), Ok(())) => self.started(request, command, caller),
            (Request::Edit(edit), Ok(())) if self.table.has(Event::AfterFileEdit) => {
                self.edited(edit, caller)
            }
            _ => {}
        }
        call::end(request, caller);
    }

    /// The agent's process has exited.
    pub fn stopped(&self) {
        self.table.agent_ended();
        self.send(self.plain(Event::Stop));
    }

    /// Every process has ended. Waits for the hooks of earlier events, which may still change
    /// files.
    pub fn catch_up(&self) {
        self.pending.finish();
        self.queue.finish();
        // What is left judges requests that nobody waits for any more.
        self.table.abandon();
    }

    /// Waits for the hooks.
    pub fn session_ended(&self) {
        if let Some(firing) = self.plain(Event::SessionEnd) {
            self.table.notify(&firing);
        }
    }

    /// The hooks for other tools that may refuse `request`, and a finding if one of them cannot be
    /// shown all that it needs.
    fn before_for_foreign(
        &self,
        request: &Request,
        caller: &dyn Caller,
    ) -> (Option<Firing>, Option<Finding>) {
        let (event, tool) = (Event::PreToolUse, request.tool());
        let call = self
            .table
            .has_foreign_for(event, tool)
            .then(|| self.tool_calls.of(request, caller));
        let Some(call) = call.flatten() else {
            return (None, None);
        };
        let firing = |is_async: bool| {
            let details = || call::details(request, caller);
            self.table.foreign_firing(
                (event, tool),
                &call,
                |hook| hook.is_async == is_async,
                details,
            )
        };
        self.send(firing(true));
        let mut hooks = self.table.foreign_for(event, tool, &call);
        let blind = hooks.find(|hook| call.lacks_content() && hook.content == ContentUse::Needed);
        let unseen = blind.map(|hook| {
            let reason = format!(
                "guard cannot show the hook `{}` what is written",
                hook.label
            );
            Finding::new(Level::Confirm, "hook.unseen", reason)
        });
        (firing(false), unseen)
    }

    /// Under the other tools, a call is over when its command has exited or its file is written.
    fn settled_for_foreign(
        &self,
        event: Event,
        request: &Request,
        caller: &dyn Caller,
        details: impl FnOnce() -> Value,
    ) {
        let (tool, has_succeeded) = (request.tool(), event == Event::PostToolUse);
        let tracks_commands = [
            Event::PreToolUse,
            Event::PostToolUse,
            Event::PostToolUseFailure,
        ]
        .into_iter()
        .any(|event| tool == Tool::Shell && self.table.has_foreign_for(event, tool));
        if !tracks_commands && !self.table.has_foreign_for(event, tool) {
            return;
        }
        let call = self.tool_calls.of(request, caller);
        if let (Request::Shell(command), true) = (request, has_succeeded) {
            self.tool_calls.started(command, call.is_some(), caller);
        }
        let Some(call) = call else { return };
        let Some(mut firing) = self
            .table
            .foreign_firing((event, tool), &call, |_| true, details)
        else {
            return;
        };
        match (request, &call) {
            _ if !has_succeeded => self.send(Some(firing)),
            (Request::Shell(_), _) => self.send_at_exit(caller, Some(firing)),
            (Request::Edit(edit), ToolCall::Write { file, content }) => match content {
                Content::Coming | Content::None => {}
                Content::Unknown => self.pending.at_close(edit, firing),
                Content::Known { .. } => {
                    firing.edited = Some(file.path.clone());
                    self.send(Some(firing));
                }
            },
            _ => self.send(Some(firing)),
        }
    }

    fn started(&self, request: &Request, command: &Command, caller: &dyn Caller) {
        let details = || call::details(request, caller);
        if self.table.has(Event::AfterShellExecution) {
            self.send_at_exit(
                caller,
                self.table.firing(
                    Event::AfterShellExecution,
                    &context::spellings(command),
                    details,
                ),
            );
        }
        if (self.table.has(Event::SubagentStart) || self.table.has(Event::SubagentStop))
            && let Some(agent) = self.subagents.started_by(command, caller)
        {
            let names = [&kinds::short_name(agent), agent];
            self.send(self.table.firing(Event::SubagentStart, &names, details));
            self.send_at_exit(
                caller,
                self.table.firing(Event::SubagentStop, &names, details),
            );
        }
    }

    fn edited(&self, edit: &Edit, caller: &dyn Caller) {
        if !matches!(
            edit.op,
            Op::Create | Op::Write | Op::Truncate | Op::Rename | Op::Exchange | Op::Link
        ) {
            return;
        }
        let swapped = edit
            .source
            .clone()
            .filter(|_| edit.op == Op::Exchange)
            .map(|other| Edit::new(edit.op, other));
        for edit in std::iter::once(edit).chain(&swapped) {
            let details = || call::details(&Request::Edit(edit.clone()), caller);
            if let Some(firing) = self.table.firing(
                Event::AfterFileEdit,
                &[edit.file.path.to_string_lossy()],
                details,
            ) {
                self.pending.at_close(edit, firing);
            }
        }
    }

    fn plain(&self, event: Event) -> Option<Firing> {
        self.table.firing(
            event,
            &[""],
            || json!({"working_dir": self.context.workspace.cwd.to_string_lossy()}),
        )
    }

    fn prompt(&self, text: &str) -> Option<Firing> {
        self.table.firing(
            Event::UserPromptSubmit,
            &[text],
            || json!({"message": text}),
        )
    }

    fn send(&self, firing: Option<Firing>) {
        if let Some(firing) = firing {
            self.pending.catch_up();
            self.queue.push(firing);
        }
    }

    fn send_at_exit(&self, caller: &dyn Caller, firing: Option<Firing>) {
        if let Some(firing) = firing {
            self.pending.at_exit(caller.pid(), firing);
        }
    }

    fn built_in_findings(&self, request: &Request, caller: &dyn Caller) -> Vec<Finding> {
        let mut findings = self.built_in.inspect(request, caller, |_| true);
        let program = std::cell::LazyCell::new(|| caller.program());
        self.context
            .agents
            .apply(request, || &**program, &mut findings);
        findings
    }

    /// Reads and writes to devices that nothing speaks against are no tool calls: a run makes
    /// thousands.
    fn is_ordinary(&self, request: &Request, caller: &dyn Caller) -> bool {
        let rules = self.context.policy.rules();
        (matches!(request, Request::Read(_))
            || matches!(request, Request::Edit(edit) if edit.file.is_char_device()))
            && self
                .built_in_findings(request, caller)
                .iter()
                .all(|finding| finding.level == Level::Allow)
            && rules
                .ask
                .find(request)
                .or_else(|| rules.deny.find(request))
                .is_none()
    }

    /// The event that comes before one kind of request.
    fn before(&self, request: &Request, caller: &dyn Caller) -> Option<Firing> {
        let details = || call::details(request, caller);
        match request {
            Request::Shell(command) if self.table.has(Event::BeforeShellExecution) => {
                self.table.firing(
                    Event::BeforeShellExecution,
                    &context::spellings(command),
                    details,
                )
            }
            Request::Read(file) if !file.is_directory() => self.table.firing(
                Event::BeforeReadFile,
                &[file.path.to_string_lossy()],
                details,
            ),
            _ => None,
        }
    }
}

impl Inspector for Hooks {
    fn name(&self) -> &'static str {
        "hook"
    }

    /// Any hook may end the run, after which nothing more is to change.
    fn is_enabled(&self, tool: Tool) -> bool {
        tool != Tool::Read
            || self.table.has_for(Event::PreToolUse, tool)
            || self.table.has_foreign_for(Event::PreToolUse, tool)
            || self.table.has(Event::BeforeReadFile)
    }

    fn sees_whole_requests(&self) -> bool {
        true
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let (event, tool) = (Event::PreToolUse, request.tool());
        if let Some(why) = self.table.halt() {
            return Ok(vec![Finding::new(
                Level::Deny,
                "hook.block",
                why.to_owned(),
            )]);
        }
        let details = || call::details(request, caller);
        let is_tool_call = self.table.has_for(event, tool) && !self.is_ordinary(request, caller);
        let general = is_tool_call.then(|| self.table.tool_firing(event, tool, details));
        let (foreign, unseen) = self.before_for_foreign(request, caller);
        let firings = [general.flatten(), foreign, self.before(request, caller)];
        let mut findings = self.table.consult(firings.into_iter().flatten(), caller);
        findings.extend(unseen);
        Ok(findings)
    }
}
