//! The hooks of a run by event, and the running of those that match.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context as _;
use serde_json::Value;

use super::code::ContentUse;
use super::foreign::{self, ToolCall};
use super::hook::{self, Hook, Objection};
use super::search::Inheritance;
use super::setup::Setup;
use crate::debug::OrLog;
use crate::inspect::{Context, Finding, Level};
use crate::model::Failures;
use crate::policy::hook_file::{Dialect, Event};
use crate::request::{Caller, Tool};
use crate::sys::hook_runner::Runner;
use crate::sys::ids::Pid;
use crate::sys::process;

pub struct Table {
    hooks: [Vec<Arc<Hook>>; Event::COUNT],
    /// For the events about tools, whether any hook matches, by tool: first guard's own hooks, then
    /// those for other tools.
    tools: [[[bool; 2]; Tool::ALL.len()]; Event::COUNT],
    context: Context,
    /// Why a hook has ended the run.
    halt: OnceLock<String>,
    has_agent_ended: AtomicBool,
    failures: Failures,
    run: String,
    runner: Runner,
}

/// An event, with the hooks that match it and the input of each.
#[derive(Clone)]
pub struct Firing {
    pub event: Event,
    pub pid: u32,
    /// The file that an `AfterFileEdit` is about.
    pub edited: Option<PathBuf>,
    pub calls: Vec<(Arc<Hook>, Arc<str>)>,
}

impl Table {
    /// Also makes the hooks' code guard's own. `None` if the files hold no hook.
    pub fn load(context: &Context, run: &str, failures: &Failures) -> anyhow::Result<Option<Self>> {
        let inheritance = Inheritance::new(context);
        let mut hooks = [const { Vec::new() }; Event::COUNT];
        for path in &context.policy.hook_files {
            for (event, hook) in Setup::load(path, context, &inheritance)? {
                hooks[event as usize].push(Arc::new(hook));
            }
        }
        if hooks.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let tools = hooks.each_ref().map(|hooks| {
            Tool::ALL.map(|tool| {
                let mut found = [false; 2];
                for hook in hooks.iter().filter(|hook| hook.takes(tool)) {
                    found[usize::from(hook.dialect != Dialect::Guard)] = true;
                }
                found
            })
        });
        let runner = Runner::start().context("cannot prepare to run hooks")?;
        Ok(Some(Self {
            hooks,
            tools,
            context: context.clone(),
            halt: OnceLock::new(),
            has_agent_ended: false.into(),
            failures: failures.clone(),
            run: run.into(),
            runner,
        }))
    }

    pub fn has(&self, event: Event) -> bool {
        !self.hooks[event as usize].is_empty()
    }

    /// Whether one of guard's own hooks is for this tool.
    pub fn has_for(&self, event: Event, tool: Tool) -> bool {
        self.tools[event as usize][tool as usize][0]
    }

    /// Whether a hook for Claude Code or Goose is.
    pub fn has_foreign_for(&self, event: Event, tool: Tool) -> bool {
        self.tools[event as usize][tool as usize][1]
    }

    /// The hooks for Claude Code and Goose that take `call`, a request of `tool`.
    pub fn foreign_for<'a>(
        &'a self,
        event: Event,
        tool: Tool,
        call: &'a ToolCall,
    ) -> impl Iterator<Item = &'a Arc<Hook>> {
        let hooks = self.hooks[event as usize].iter();
        hooks.filter(move |hook| {
            hook.dialect != Dialect::Guard && hook.takes(tool) && call.is_for(hook)
        })
    }

    /// Whether a hook must be shown what `call` writes.
    pub fn needs_content(&self, call: &ToolCall) -> bool {
        let mut before = self.foreign_for(Event::PreToolUse, Tool::Edit, call);
        let mut after = self.foreign_for(Event::PostToolUse, Tool::Edit, call);
        before.any(|hook| hook.content != ContentUse::None)
            || after.any(|hook| hook.content == ContentUse::Needed)
    }

    /// Why the run must do nothing more, if a hook has said so.
    pub fn halt(&self) -> Option<&str> {
        self.halt.get().map(String::as_str)
    }

    pub fn agent_ended(&self) {
        self.has_agent_ended.store(true, Ordering::SeqCst);
    }

    pub fn longest_timeout(&self) -> Duration {
        self.hooks
            .iter()
            .flatten()
            .map(|hook| hook.program.timeout)
            .max()
            .unwrap_or_default()
    }

    /// `contexts` are the spellings of what matchers see. `details` gives the rest of the input,
    /// and is called only if a hook matches.
    pub fn firing(
        &self,
        event: Event,
        contexts: &[impl AsRef<str>],
        details: impl FnOnce() -> Value,
    ) -> Option<Firing> {
        let hooks = self.hooks[event as usize].iter();
        let matches = hooks
            .filter(|hook| hook.condition.is_none())
            .filter_map(|hook| match (hook.dialect, event) {
                (Dialect::Claude, Event::SessionStart) => Some((hook, hook.matched(&["startup"])?)),
                (Dialect::Claude, Event::SessionEnd) => Some((hook, hook.matched(&["other"])?)),
                _ => Some((hook, hook.matched(contexts)?)),
            });
        self.with_inputs(event, matches.collect(), details, None)
    }

    /// An event about a request of `tool`, for guard's own hooks.
    pub fn tool_firing(
        &self,
        event: Event,
        tool: Tool,
        details: impl FnOnce() -> Value,
    ) -> Option<Firing> {
        let hooks = self.hooks[event as usize].iter();
        let own = hooks.filter(|hook| hook.dialect == Dialect::Guard && hook.takes(tool));
        self.with_inputs(
            event,
            own.map(|hook| (hook, tool.name())).collect(),
            details,
            None,
        )
    }

    /// The same for the hooks for other tools, of which `is_wanted` chooses.
    pub fn foreign_firing(
        &self,
        (event, tool): (Event, Tool),
        call: &ToolCall,
        is_wanted: impl Fn(&Hook) -> bool,
        details: impl FnOnce() -> Value,
    ) -> Option<Firing> {
        let hooks = self.foreign_for(event, tool, call);
        let named = hooks.filter(|hook| is_wanted(hook)).filter_map(|hook| {
            let names = hook.dialect.names(tool);
            let fitting = hook.matched(&names[usize::from(call.is_partial())..]);
            Some((hook, fitting.or_else(|| hook.matched(names))?))
        });
        self.with_inputs(event, named.collect(), details, Some(call))
    }

    /// `matches` are hooks, each with what its matcher took.
    fn with_inputs(
        &self,
        event: Event,
        matches: Vec<(&Arc<Hook>, &str)>,
        details: impl FnOnce() -> Value,
        call: Option<&ToolCall>,
    ) -> Option<Firing> {
        let mut common = (!matches.is_empty()).then(details)?;
        common["event"] = format!("{event:?}").into();
        common["session_id"] = self.run.as_str().into();
        let cwd = self.context.workspace.cwd.to_string_lossy();
        let calls = matches.into_iter().map(|(hook, context)| {
            let mut input = common.clone();
            input["matcher_context"] = context.into();
            call.inspect(|call| call.translate(context, &mut input));
            foreign::add_common_fields(hook.dialect, event, &cwd, &mut input);
            (hook.clone(), format!("{input}\n").into())
        });
        Some(Firing {
            event,
            pid: common["pid"].as_u64().unwrap_or_default() as u32,
            edited: None,
            calls: calls.collect(),
        })
    }

    /// Kills the hooks that are still running.
    pub fn abandon(&self) {
        self.runner.abandon();
    }

    /// Runs the hooks of events that can refuse, up to the first that does.
    pub fn consult(
        &self,
        firings: impl Iterator<Item = Firing>,
        caller: &dyn Caller,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for firing in firings {
            caller.will_wait();
            for (hook, input) in &firing.calls {
                let Some(finding) = hook.finding(self.call(&firing, hook, input)) else {
                    continue;
                };
                let refuses = finding.level == Level::Deny;
                findings.push(finding.with_source(hook.source.clone()));
                if refuses {
                    return findings;
                }
            }
        }
        findings
    }

    /// Runs the hooks of an event that cannot refuse.
    pub fn notify(&self, firing: &Firing) {
        for (hook, input) in &firing.calls {
            if let Ok(Some(Objection {
                reason,
                ends_run: false,
                ..
            })) = self.call(firing, hook, input)
            {
                let reason = if reason.is_empty() {
                    "this event cannot be refused"
                } else {
                    &reason
                };
                let text = format!(
                    "the {:?} hook `{}` objects: {reason}",
                    firing.event, hook.label
                );
                self.failures.report(firing.pid, "hook.objected", &text);
            }
        }
    }

    fn call(
        &self,
        firing: &Firing,
        hook: &Hook,
        input: &Arc<str>,
    ) -> Result<Option<Objection>, String> {
        let finished = self
            .runner
            .run(&hook.program, input)
            .map_err(|error| error.to_string());
        let mut objection = finished
            .and_then(|finished| hook::objection(&finished))
            .map_err(|why| self.fail(firing, hook, &why))?;
        if let Some(objection) = &mut objection {
            // A prompt that Claude Code's hook refuses never reaches the model, and `--task` is
            // the run's first.
            objection.ends_run |= (hook.dialect, firing.event)
                == (Dialect::Claude, Event::UserPromptSubmit)
                && self.context.launch.pid().is_none();
            if objection.ends_run {
                self.end_run(firing, hook, &objection.reason);
            }
        }
        Ok(objection)
    }

    fn end_run(&self, firing: &Firing, hook: &Hook, reason: &str) {
        let colon = if reason.is_empty() { "" } else { ": " };
        let text = format!("the hook `{}` has ended the run{colon}{reason}", hook.label);
        if self.has_agent_ended.load(Ordering::SeqCst) || self.halt.set(text.clone()).is_err() {
            return;
        }
        self.failures.report(firing.pid, "hook.ended-run", &text);
        if let Some(agent) = self.context.launch.pid() {
            process::kill(Pid(agent), libc::SIGTERM).or_log();
        }
    }

    /// Reports a failure, and returns its text.
    pub fn fail(&self, firing: &Firing, hook: &Hook, why: &str) -> String {
        let text = format!("the {:?} hook `{}` failed: {why}", firing.event, hook.label);
        self.failures.report(firing.pid, "hook.failed", &text);
        text
    }
}
