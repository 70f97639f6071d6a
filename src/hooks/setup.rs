//! Makes the hooks of one file ready to run, and says what will not work before the agent starts.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use regex::Regex;

use super::code::Code;
use super::hook::{self, DEFAULT_TIMEOUT, Hook};
use super::search::{self, Inheritance};
use crate::inspect::Context;
use crate::model::Seconds;
use crate::policy::hook_file::{self, Action, Dialect, Event, Group, Origin};
use crate::policy::{self, NEEDS_READS};
use crate::request::Tool;
use crate::sys::hook_runner::Program;
use crate::text::{self, clip};

const CLAUDE_TIMEOUT: Duration = Duration::from_secs(600);
/// What Claude Code's matchers name for `SessionStart` and `SessionEnd`.
const OCCASIONS: [&str; 6] = ["startup", "resume", "clear", "compact", "logout", "other"];
/// What these tools of Claude Code's do reaches a hook under the name of another in its list.
const COMPANIONS: [&str; 6] = [
    "NotebookEdit",
    "Grep",
    "Glob",
    "LS",
    "Monitor",
    "PowerShell",
];

/// Its tools that have no counterpart among commands and files.
const OTHER_TOOLS: [&str; 8] = [
    "WebFetch",
    "WebSearch",
    "Task",
    "Agent",
    "Skill",
    "TodoWrite",
    "ExitPlanMode",
    "AskUserQuestion",
];

/// One hook file.
pub struct Setup<'a> {
    path: &'a Path,
    origin: Origin<'a>,
    context: &'a Context,
    inheritance: &'a Inheritance,
    /// The dialect that the file declares, and the one that its place suggests.
    dialects: (Option<Dialect>, Option<Dialect>),
}

impl<'a> Setup<'a> {
    /// Also makes the hooks' code guard's own.
    pub fn load(
        path: &'a Path,
        context: &'a Context,
        inheritance: &'a Inheritance,
    ) -> anyhow::Result<Vec<(Event, Hook)>> {
        let events = hook_file::read(path)?;
        let setup = Self {
            origin: Origin::of(path, &context.workspace),
            dialects: (events.declared, events.suggested),
            path,
            context,
            inheritance,
        };
        if !events.foreign.is_empty() {
            let names = events.foreign.join(" or ");
            setup.tell(&format!(
                "guard has no event {names}, so those hooks do not run"
            ));
        }
        if let Some(directory) = setup.origin.own_directory() {
            context.workspace.protect_code(directory);
        }
        let mut hooks = Vec::new();
        for (event, group) in &events.groups {
            for action in &group.hooks {
                let hook = setup.hook(*event, group, action);
                hooks.push((*event, hook.with_context(|| path.display().to_string())?));
            }
        }
        Ok(hooks)
    }

    fn hook(&self, event: Event, group: &Group, action: &Action) -> anyhow::Result<Hook> {
        let code = Code::of(&action.script(), &self.origin, self.inheritance);
        code.protect(&self.context.workspace);
        let matcher = match &group.matcher {
            Some(matcher) if event.is_about_a_tool() => Some(list_as_choice(matcher)?),
            matcher => matcher.clone(),
        };
        let dialect = self.dialect(event, matcher.as_ref(), action, &code);
        let label = clip(&hook::one_line(&action.command), 60);
        let name = format!("the {event:?} hook `{label}`");
        let condition = action.condition.as_ref().map(|entry| {
            policy::rules_matching(entry, self.path, &self.context.workspace)
                .map_err(|why| anyhow!("{name} has the condition `{entry}`, but {why}"))
        });
        let hook = Hook {
            source: self.path.display().to_string(),
            matcher: matcher.filter(|_| match dialect {
                Dialect::Claude => !matches!(event, Event::UserPromptSubmit | Event::Stop),
                _ => event.has_context(),
            }),
            on_failure: action.on_failure(),
            program: Arc::new(self.program(action, dialect, &code, &name)?),
            condition: condition.transpose()?,
            is_async: action.is_async(),
            content: code.use_of_content(),
            label,
            dialect,
        };
        self.check(event, &hook, &code, &name).map(|()| hook)
    }

    fn dialect(
        &self,
        event: Event,
        matcher: Option<&Regex>,
        action: &Action,
        code: &Code,
    ) -> Dialect {
        let (declared, suggested) = self.dialects;
        let mut among = Dialect::ALL.to_vec();
        match matcher {
            Some(matcher) if event.is_about_a_tool() => among.retain(|dialect| {
                let mut names = Tool::ALL.iter().flat_map(|tool| dialect.names(*tool));
                names.any(|name| matcher.is_match(name))
            }),
            Some(matcher)
                if !event.has_context()
                    && matcher
                        .as_str()
                        .split('|')
                        .all(|it| OCCASIONS.contains(&it)) =>
            {
                among = vec![Dialect::Claude];
            }
            _ if event.is_unknown_to_claude() => among.retain(|it| *it != Dialect::Claude),
            _ => {}
        }
        let by_keys = action.has_claudes_keys().then_some(Dialect::Claude);
        let hinted = [suggested, by_keys].into_iter().flatten();
        declared
            .or_else(|| hinted.into_iter().find(|it| among.contains(it)))
            .or_else(|| Dialect::of_code(&code.text, &among))
            .or(among.first().copied())
            .or(suggested)
            .unwrap_or(Dialect::Guard)
    }

    fn program(
        &self,
        action: &Action,
        dialect: Dialect,
        code: &Code,
        name: &str,
    ) -> anyhow::Result<Program> {
        let (context, root) = (self.context, &self.context.workspace.root);
        let mut environment = [
            self.inheritance.environment.clone(),
            self.origin.variables(),
        ]
        .concat();
        // Python looks for modules beside a script first, and would put compiled ones among the
        // trusted files.
        environment.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        let files = &code.prepared.code;
        if files
            .iter()
            .any(|file| search::has_open_directory(file, context))
        {
            environment.push(("PYTHONSAFEPATH".into(), "1".into()));
        }
        let mut directory = self.origin.working_directory();
        if dialect != Dialect::Guard {
            match code.loader() {
                None => directory = root,
                Some(program) => self.explain_directory(&program, code, name)?,
            }
            environment.push(("PWD".into(), directory.into()));
        }
        let (shell, timeout) = match dialect {
            Dialect::Claude => (self.inheritance.program("bash"), CLAUDE_TIMEOUT),
            _ => (None, DEFAULT_TIMEOUT),
        };
        Ok(Program {
            shell: shell.unwrap_or("/bin/sh".into()),
            script: code.prepared.script.clone(),
            directory: directory.into(),
            timeout: action.timeout.map_or(timeout, Seconds::duration),
            environment,
        })
    }

    /// The other tools start a hook in the project, where `program` could load the agent's code.
    fn explain_directory(&self, program: &str, code: &Code, name: &str) -> anyhow::Result<()> {
        if code.changes_directory() {
            return Ok(());
        }
        let remedy = "begin its command with `cd \"$CLAUDE_PROJECT_DIR\" &&` to accept that";
        let risk = format!("`{program}` could run the agent's code outside guard");
        ensure!(
            !code.works_on_project(),
            "{name} must start in the workspace, where {risk}; {remedy}"
        );
        self.tell(&format!(
            "{name} starts outside the workspace, since there {risk}; {remedy}"
        ));
        Ok(())
    }

    /// A hook that is meant to refuse something, and never could, stops the run.
    fn check(&self, event: Event, hook: &Hook, code: &Code, name: &str) -> anyhow::Result<()> {
        let is_foreign = hook.dialect != Dialect::Guard;
        let tools: Vec<_> = Tool::ALL.into_iter().filter(|it| hook.takes(*it)).collect();
        let is_for_reads = event == Event::BeforeReadFile
            || is_foreign && event == Event::PreToolUse && tools == [Tool::Read];
        ensure!(
            self.context.policy.watch_reads || !is_for_reads,
            "{event:?} {NEEDS_READS}"
        );
        let matcher = hook.matcher.as_ref().map_or("", Regex::as_str);
        let is_for_others = is_foreign
            || matcher.contains("__")
            || hook
                .matched(&OTHER_TOOLS)
                .or(hook.matched(&COMPANIONS))
                .is_some();
        if event.is_about_a_tool() && tools.is_empty() && is_for_others {
            let text = format!(
                "{name} would never run: guard sees commands, files and hosts, and no tool that `{matcher}` matches"
            );
            ensure!(event != Event::PreToolUse, "{text}");
            self.tell(&text);
        } else if event.is_about_a_tool() && hook.dialect == Dialect::Claude {
            let unseen: Vec<_> = matcher.split('|').filter(|it| is_unseen(it)).collect();
            if !unseen.is_empty() {
                let names = unseen.join(" or ");
                self.tell(&format!(
                    "{name} does not run for {names}, which guard does not see"
                ));
            }
        }
        if let Some(obstacle) = code.obstacle() {
            let text = format!("{name} cannot run: {obstacle}");
            ensure!(!is_foreign || event != Event::PreToolUse, "{text}");
            self.tell(&text);
        }
        let limit = match event {
            _ if !is_foreign => return Ok(()),
            Event::UserPromptSubmit => "does not see what you type in the agent's terminal",
            Event::Stop => "runs when the agent exits, and cannot make it go on",
            _ if code.text.contains("transcript_path") => "gets an empty transcript",
            _ => return Ok(()),
        };
        self.tell(&format!(
            "unlike under {}, {name} {limit}",
            hook.dialect.title()
        ));
        Ok(())
    }

    fn tell(&self, text: &str) {
        text::tell(format_args!("{}: {text}", self.path.display()));
    }
}

/// Claude Code reads plain names with commas or spaces between them as a list.
fn list_as_choice(matcher: &Regex) -> Result<Regex, regex::Error> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-|, ".contains(letter);
    let names = matcher.as_str().split([',', '|', ' ']);
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    match matcher.as_str().chars().all(is_plain) {
        true => Regex::new(&names.join("|")),
        false => Ok(matcher.clone()),
    }
}

/// Whether one name in a matcher's list is a tool of Claude Code's that guard does not see.
fn is_unseen(name: &str) -> bool {
    let known = Tool::ALL
        .iter()
        .flat_map(|tool| Dialect::Claude.names(*tool));
    let is_tool = name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphabetic);
    (is_tool || name.starts_with("mcp__")) && !known.chain(&COMPANIONS).any(|it| *it == name)
}
