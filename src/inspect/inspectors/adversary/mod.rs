//! A model reviews requests against the user's `adversary.md`.

mod reviewer;

mod rules;

use std::path::Path;

use anyhow::Context as _;

use self::reviewer::Reviewer;

use self::rules::Rules;
use crate::command::catalogue::kinds;
use crate::command::shell;
use crate::inspect::{AgentWrapper, Context, Finding, Inspector, Level, Place};
use crate::model::{Failures, OnFailure, prompt};
use crate::policy::NEEDS_READS;
use crate::request::{Caller, Command, Destination, File, Request, Tool};
use crate::role::Reviews;
use crate::{text, workspace};

/// Unlike a rule, a model can be wrong.
const CONFIDENCE: f32 = 0.8;

pub struct AdversaryInspector {
    context: Context,
    source: String,
    tools: Vec<Tool>,
    reviews: Reviews,
    wrapper: AgentWrapper,
    reviewer: Reviewer,
    on_failure: OnFailure,
    failures: Failures,
}

impl AdversaryInspector {
    /// `None` without an `adversary.md`.
    pub fn load(
        context: &Context,
        task: Option<&str>,
        failures: &Failures,
    ) -> anyhow::Result<Option<Self>> {
        let path = context
            .workspace
            .config_dir
            .as_ref()
            .map(|config| config.join("adversary.md"));
        let Some(path) = path.filter(|path| path.symlink_metadata().is_ok()) else {
            return Ok(None);
        };
        // It may be a link that leads out of the directory.
        context.workspace.protect(&path);
        let source = path.display().to_string();
        let read = || {
            Rules::parse(&text::decode(&workspace::read_regular(
                &path,
                rules::LARGEST,
            )?)?)
        };
        let Rules { tools, text } = read().with_context(|| source.clone())?;
        let settings = context.policy.model.as_ref().with_context(|| {
            format!("{source}: there is no model to apply these rules; add a [model] table to policy.toml, or remove the file")
        })?;
        anyhow::ensure!(
            context.policy.watch_reads || !tools.contains(&Tool::Read),
            "{source}: the tool `read` {NEEDS_READS}"
        );
        Ok(Some(Self {
            context: context.clone(),
            reviews: Reviews::default(),
            wrapper: AgentWrapper::new(context.policy.profile.as_ref()),
            reviewer: Reviewer::new(settings, &text, task),
            on_failure: settings.on_failure,
            failures: failures.clone(),
            source,
            tools,
        }))
    }

    /// The user has given the agent a new task.
    pub fn set_task(&self, task: &str) {
        self.reviewer.set_task(task);
    }

    fn inspect_command(&self, command: &Command, caller: &dyn Caller) -> Option<Finding> {
        let text = self.text_to_review(command, caller)?;
        // The model sees only the start and end of a long one. The commands in a script then get
        // reviews of their own.
        let is_unseen = !fits_the_prompt(&text) && !kinds::is_a("shell", &command.program);
        self.review(Tool::Shell, &text, Some(&command.cwd), caller)
            .or_else(|| is_unseen.then(|| self.fail("a command is too long for it", caller))?)
    }

    /// `command` as the model sees it, if the agent issued it and no earlier review covers it.
    fn text_to_review(&self, command: &Command, caller: &dyn Caller) -> Option<String> {
        let Context { launch, policy, .. } = &self.context;
        (!self.reviews.cover(caller) && launch.is_issued(command, caller, policy.profile.as_ref()))
            .then(|| self.wrapper.of(command))
    }

    /// Whether a request that is no command is the agent's own doing, and of any interest.
    fn is_issued(&self, request: &Request, caller: &dyn Caller) -> bool {
        let matters = match request {
            Request::Edit(edit) => edit
                .source
                .iter()
                .chain([&edit.file])
                .any(|file| self.matters(file, false)),
            Request::Read(file) => !file.is_directory() && self.matters(file, true),
            Request::Egress(Destination::Listen(_)) => false,
            // These are few, and a command's words seldom show them.
            _ => return true,
        };
        matters && !self.reviews.cover(caller)
    }

    fn matters(&self, file: &File, is_read: bool) -> bool {
        let workspace = &self.context.workspace;
        !file.is_char_device()
            && match self.context.places.of(file) {
                Place::Workspace => !workspace.in_git_directory(&file.path),
                Place::Outside => !is_read || workspace.in_home(&file.path),
                _ => false,
            }
    }

    fn review(
        &self,
        tool: Tool,
        text: &str,
        directory: Option<&Path>,
        caller: &dyn Caller,
    ) -> Option<Finding> {
        let verdict = match self.reviewer.review(tool, text, directory, caller) {
            Err(why) => return self.fail(&why, caller),
            Ok(verdict) if verdict.is_lenient => return None,
            Ok(verdict) => verdict,
        };
        let colon = if verdict.reason.is_empty() { "" } else { ": " };
        let reason = format!(
            "the model finds it against adversary.md{colon}{}",
            verdict.reason
        );
        Some(Finding {
            confidence: CONFIDENCE,
            ..Finding::new(Level::Deny, "adversary.block", reason).with_source(self.source.clone())
        })
    }

    fn fail(&self, why: &str, caller: &dyn Caller) -> Option<Finding> {
        let text = format!("the adversary inspector's model failed: {why}");
        self.failures.report(caller.pid(), "model.failed", &text);
        Level::of_failure(self.on_failure)
            .map(|level| Finding::new(level, "adversary.failed", text))
    }
}

impl Inspector for AdversaryInspector {
    fn name(&self) -> &'static str {
        "adversary"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        self.tools.contains(&tool)
    }

    fn sees_whole_requests(&self) -> bool {
        true
    }

    fn started(&self, command: &Command, caller: &dyn Caller) {
        // Unfolding fills in which program it is.
        let parts = shell::unfold(command, &self.context.workspace);
        let Some(Request::Shell(command)) = parts.first() else {
            return;
        };
        let text = self.text_to_review(command, caller);
        let was_reviewed = text.as_deref().is_some_and(fits_the_prompt);
        self.reviews
            .started(command, caller, &self.context.launch, was_reviewed);
        if let Some(text) = text {
            self.reviewer.add_recent(&text);
        }
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(Vec::from_iter(match request {
            Request::Shell(command) => self.inspect_command(command, caller),
            _ if !self.is_issued(request, caller) => None,
            _ => self.review(request.tool(), &request.to_string(), None, caller),
        }))
    }
}

fn fits_the_prompt(text: &str) -> bool {
    text.chars().count() <= prompt::LONGEST
}
