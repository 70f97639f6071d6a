//! The hooks of a run by event, and the running of those that match.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use serde_json::Value;

use super::context::names_of;
use super::hook::{self, Hook, Objection};
use super::search::{self, Inheritance};
use crate::inspect::{Context, Finding, Level};
use crate::model::{Failures, Seconds};
use crate::policy::NEEDS_READS;
use crate::policy::hook_file::{self, Action, Event, Origin};
use crate::request::{Caller, Tool};
use crate::sys::hook_runner::{Program, Runner};
use crate::text::{self, clip};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Table {
    hooks: [Vec<Arc<Hook>>; Event::COUNT],
    /// For the events about tools, whether any hook matches, by tool.
    tools: [[bool; Tool::ALL.len()]; Event::COUNT],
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
            for (event, hook) in load_file(path, context, &inheritance)? {
                hooks[event as usize].push(Arc::new(hook));
            }
        }
        if hooks.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let tools = hooks.each_ref().map(|hooks| {
            Tool::ALL.map(|tool| {
                hooks
                    .iter()
                    .any(|hook| hook.matched(names_of(tool)).is_some())
            })
        });
        let runner = Runner::start().context("cannot prepare to run hooks")?;
        Ok(Some(Self {
            hooks,
            tools,
            failures: failures.clone(),
            run: run.into(),
            runner,
        }))
    }

    pub fn has(&self, event: Event) -> bool {
        !self.hooks[event as usize].is_empty()
    }

    pub fn has_for(&self, event: Event, tool: Tool) -> bool {
        self.tools[event as usize][tool as usize]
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
        let matches: Vec<_> = hooks
            .filter_map(|hook| Some((hook, hook.matched(contexts)?)))
            .collect();
        let mut input = (!matches.is_empty()).then(details)?;
        input["event"] = format!("{event:?}").into();
        input["session_id"] = self.run.as_str().into();
        let pid = input["pid"].as_u64().unwrap_or_default() as u32;
        let calls = matches.into_iter().map(|(hook, context)| {
            input["matcher_context"] = if event.is_about_a_tool() {
                input["tool_name"].clone()
            } else {
                context.into()
            };
            (hook.clone(), format!("{input}\n").into())
        });
        Some(Firing {
            event,
            pid,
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
            if let Ok(Some(Objection { reason, .. })) = self.call(firing, hook, input) {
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
        finished
            .and_then(|finished| hook::objection(&finished))
            .map_err(|why| self.fail(firing, hook, &why))
    }

    /// Reports a failure, and returns its text.
    pub fn fail(&self, firing: &Firing, hook: &Hook, why: &str) -> String {
        let text = format!("the {:?} hook `{}` failed: {why}", firing.event, hook.label);
        self.failures.report(firing.pid, "hook.failed", &text);
        text
    }
}

fn load_file(
    path: &Path,
    context: &Context,
    inheritance: &Inheritance,
) -> anyhow::Result<Vec<(Event, Hook)>> {
    let events = hook_file::read(path)?;
    let origin = Origin::of(path, &context.workspace);
    let source = path.display().to_string();
    if !events.foreign.is_empty() {
        text::tell(format_args!(
            "{source}: guard has no event {}, so those hooks do not run",
            events.foreign.join(" or ")
        ));
    }
    if let Some(directory) = origin.own_directory() {
        context.workspace.protect_code(directory);
    }
    let mut hooks = Vec::new();
    for (event, group) in events.groups {
        ensure!(
            event != Event::BeforeReadFile || context.policy.watch_reads || group.hooks.is_empty(),
            "{source}: BeforeReadFile {NEEDS_READS}"
        );
        for action in &group.hooks {
            let hook = Hook {
                label: clip(&hook::one_line(&action.command), 60),
                source: source.clone(),
                matcher: group.matcher.clone().filter(|_| event.has_context()),
                on_failure: action.on_failure,
                program: Arc::new(protected_program(action, &origin, context, inheritance)),
            };
            hooks.push((event, hook));
        }
    }
    Ok(hooks)
}

fn protected_program(
    action: &Action,
    origin: &Origin,
    context: &Context,
    inheritance: &Inheritance,
) -> Program {
    let prepared = origin.prepare(&action.command);
    let on_path = prepared
        .programs
        .iter()
        .filter_map(|name| inheritance.program(name));
    for file in on_path.chain(prepared.code.clone()) {
        context.workspace.protect_code(&file);
    }
    let mut environment = [inheritance.environment.clone(), origin.variables()].concat();
    // Python looks for modules beside a script first, and would put compiled ones among the trusted
    // files.
    environment.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
    if prepared
        .code
        .iter()
        .any(|file| search::has_open_directory(file, context))
    {
        environment.push(("PYTHONSAFEPATH".into(), "1".into()));
    }
    let timeout = action.timeout.map_or(DEFAULT_TIMEOUT, Seconds::duration);
    Program {
        script: prepared.script,
        directory: origin.working_directory().into(),
        environment,
        timeout,
    }
}
