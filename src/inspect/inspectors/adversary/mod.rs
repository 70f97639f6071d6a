//! A model reviews requests against the user's `adversary.md`.

mod reviewer;
mod roles;
mod rules;

use anyhow::Context as _;

use self::reviewer::{Reviewer, Subject};
use self::roles::{Role, Roles};
use self::rules::Rules;
use crate::command::catalogue;
use crate::command::catalogue::kinds;
pub use crate::inspect::agent_wrapper::AgentWrapper;
use crate::inspect::{Context, Finding, Inspector, Level, Place};
use crate::model::{Failures, OnFailure, prompt};
use crate::policy::{NEEDS_READS, Profile};
use crate::request::{Caller, Command, Destination, File, Kind, Request, Tool};
use crate::{text, workspace};

/// Unlike a rule, a model can be wrong.
const CONFIDENCE: f32 = 0.8;

pub struct AdversaryInspector {
    context: Context,
    source: String,
    tools: Vec<Tool>,
    roles: Roles,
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
            roles: Roles::default(),
            wrapper: AgentWrapper::new(context.policy.profile.as_ref()),
            reviewer: Reviewer::new(settings, &text, task),
            on_failure: settings.on_failure,
            failures: failures.clone(),
            source,
            tools,
        }))
    }

    fn inspect_command(&self, command: &Command, caller: &dyn Caller) -> Option<Finding> {
        let lineage = caller.lineage();
        // An exec that turned out to be another than the judged one is not covered by the review of that one.
        let is_surprise = command.invoked_as.is_none();
        let present = self
            .roles
            .of(lineage.get(usize::from(is_surprise)..).unwrap_or_default());
        if present == Role::Covered {
            // Another agent's commands were not in the one that started it.
            if Profile::of(&command.argv).is_some() {
                self.roles.assign(&lineage, command, Role::Open);
            }
            return None;
        }
        let is_issued = !self.roles.is_users(command, &lineage) && !self.is_agent_itself(command);
        let (mut role, mut finding) = (self.roles.given_by(command, present, &lineage), None);
        if is_issued {
            let (text, directory) = (
                self.wrapper.of(command),
                Some(command.cwd.display().to_string()),
            );
            let is_whole = text.chars().count() <= prompt::LONGEST;
            finding = self.review(
                &Subject {
                    tool: Tool::Shell,
                    text,
                    directory,
                },
                caller,
            );
            if !is_whole {
                // The model saw only its start and end. The commands in a script get reviews of their own.
                role = Role::Open;
                let is_script = kinds::is_a("shell", &command.program);
                finding = finding.or_else(|| {
                    (!is_script).then(|| self.fail("a command is too long for it", caller))?
                });
            }
        }
        if finding
            .as_ref()
            .is_none_or(|finding| finding.level < Level::Deny)
        {
            self.roles.assign(
                &lineage,
                command,
                if is_issued || role == Role::Launcher {
                    role
                } else {
                    Role::Open
                },
            );
        }
        finding
    }

    /// Whether the agent only starts another part of itself, as Codex does for each command.
    fn is_agent_itself(&self, command: &Command) -> bool {
        let Some(agent) = &self.context.policy.profile else {
            return false;
        };
        let is_own_file = command.invoked_as.as_deref() == Some("/proc/self/exe".as_ref());
        (is_own_file && !kinds::runs_code(&command.program) && !catalogue::knows(&command.program))
            || Profile::of(&command.argv).is_some_and(|started| started.name == agent.name)
    }

    /// Whether a request that is no command is the agent's own doing, and of any interest.
    fn is_issued(&self, request: &Request, caller: &dyn Caller) -> bool {
        let workspace = &self.context.workspace;
        let matters = |file: &File, is_read: bool| {
            let in_home = || {
                workspace
                    .home
                    .as_ref()
                    .is_some_and(|home| workspace::is_under(&file.path, home))
            };
            let in_git = || {
                workspace
                    .git_directories
                    .iter()
                    .any(|git| workspace::is_under(&file.path, git))
            };
            match self.context.places.of(file) {
                _ if matches!(file.kind(), Some(Kind::CharDevice(..))) => false,
                _ if is_read && file.kind() == Some(Kind::Directory) => false,
                Place::Workspace => !in_git(),
                Place::Outside => !is_read || in_home(),
                _ => false,
            }
        };
        let is_uncovered = || self.roles.of(&caller.lineage()) != Role::Covered;
        match request {
            Request::Edit(edit) => {
                edit.source
                    .iter()
                    .chain([&edit.file])
                    .any(|it| matters(it, false))
                    && is_uncovered()
            }
            Request::Read(file) => matters(file, true) && is_uncovered(),
            Request::Egress(Destination::Listen(_)) => false,
            // These are few, and a command's words seldom show them.
            _ => true,
        }
    }

    fn review(&self, subject: &Subject, caller: &dyn Caller) -> Option<Finding> {
        let reason = match self.reviewer.review(subject, caller) {
            Err(why) => return self.fail(&why, caller),
            Ok(verdict) if verdict.is_lenient => return None,
            Ok(verdict) if verdict.reason.is_empty() => {
                "the model finds it against adversary.md".to_owned()
            }
            Ok(verdict) => format!(
                "the model finds it against adversary.md: {}",
                verdict.reason
            ),
        };
        let finding = Finding::new(Level::Deny, "adversary.block", reason);
        Some(Finding {
            confidence: CONFIDENCE,
            source: Some(self.source.clone().into()),
            ..finding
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

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(Vec::from_iter(match request {
            Request::Shell(command) => self.inspect_command(command, caller),
            _ if !self.is_issued(request, caller) => None,
            _ => self.review(
                &Subject {
                    tool: request.tool(),
                    text: request.to_string(),
                    directory: None,
                },
                caller,
            ),
        }))
    }
}
