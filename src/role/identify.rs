//! Works out the [`Program`] of a verified exec.

use std::sync::{Arc, OnceLock};

use super::agent::{self, Succession};
use super::changes::Changes;
use super::code::{Files, Started, is_kin};
use super::environment::{Baseline, Chosen};
use super::libraries;
use super::runtime::{self, LOADER, REDIRECTING, Runtime};
use crate::command::catalogue::{self, ToolEntry, kinds};
use crate::command::shell;
use crate::policy::{Policy, Profile};
use crate::request::{Caller, Command, File, Label, Part, Program, Stage, Trust};
use crate::workspace::Workspace;

/// A longer chain of helpers is cut, and its end is a command.
const MOST_PRINCIPALS: usize = 32;
/// With more names among a program's starters, guard has lost track of them.
const MOST_STARTERS: usize = 256;

/// An exec that has succeeded, and whose program has not run yet.
pub struct Exec<'a> {
    pub command: &'a Command,
    /// The file that was judged.
    pub file: &'a File,
    /// Its process. That still has its old program, and already its new environment.
    pub caller: &'a dyn Caller,
}

/// What a run knows to tell programs apart by.
#[derive(Default)]
pub struct Identifier {
    pub changes: Changes,
    baseline: Baseline,
    /// The first process, and its command line.
    launch: OnceLock<(u32, Command)>,
    has_begun: OnceLock<()>,
}

impl Identifier {
    /// `is_outside` says whether a file lies where the run cannot write without a question.
    pub fn identify(
        &self,
        exec: &Exec,
        workspace: &Workspace,
        policy: &Policy,
        is_outside: &dyn Fn(&File) -> bool,
    ) -> Program {
        let files = Files {
            workspace,
            changes: &self.changes,
            is_outside,
        };
        let (old, command) = (exec.caller.program(), shell::identify(exec.command));
        let mut new = files.started_by(command.clone(), exec.file);
        let variables = exec.caller.environment();
        let is_launch = command.stage == Stage::Launch;
        if is_launch {
            self.baseline.set_launched(&variables);
        }
        let is_installed = |file: &File| files.is_installed(file);
        let chosen = self.baseline.chosen_in(&variables, &is_installed);
        let is_injected = old.tampered.is_raised()
            || chosen.any_matters(LOADER)
            || new
                .runtime
                .is_some_and(|runtime| chosen.any_matters(runtime.variables));

        let part = self.part_of(&old, &new, &command, exec.caller, policy, is_injected);
        if part == Part::Agent && self.has_begun.set(()).is_ok() {
            // So far only the user's own command line has run. What it has set and fetched is the
            // user's, as if it had been there before.
            self.baseline.set_agents(&variables);
            if new.trust == Trust::Written && !is_launch {
                self.changes.forget_all();
                new.trust = Trust::Project;
            }
        }

        let tool = catalogue::tool_entry(&new.command, workspace, exec.caller);
        let program = Program {
            part,
            starters: starters_after(&old, is_launch),
            ..describe(new, &old, tool, chosen, is_injected)
        };
        // A shell that the user launches by itself has nothing to take, and its script may well
        // look at `/proc/$$` or signal it.
        let is_bare_shell = policy.profile.is_none() && program.is_shell;
        if program.is_agent() && !is_bare_shell
            || policy.rules().allow.names(&program)
            || policy.answers.names(&program)
        {
            program.approved.raise();
        }
        program
    }

    fn part_of(
        &self,
        old: &Program,
        new: &Started,
        exec: &Command,
        caller: &dyn Caller,
        policy: &Policy,
        is_injected: bool,
    ) -> Part {
        if exec.stage == Stage::Launch {
            self.launch.get_or_init(|| (caller.pid(), exec.clone()));
            return agent::part_of_launch(new);
        }
        let Some((first_process, launch)) = self.launch.get() else {
            return Part::None;
        };
        let succession = Succession {
            old,
            new,
            exec,
            launch,
            profile: policy.profile.as_ref(),
            is_first_process: caller.pid() == *first_process,
            has_begun: self.has_begun.get().is_some(),
            is_injected,
        };
        succession.part()
    }

    /// The caller opens `file`. If that is code of the project's or the run's, and the caller is a
    /// tool, it may do anything from now on, and gets no more credentials. Python, for one, imports
    /// from its working directory.
    pub fn note_read(&self, caller: &dyn Caller, file: &File, workspace: &Workspace) {
        let path = file.path.as_os_str().as_encoded_bytes();
        let is_ending = |ending: &&str| path.ends_with(ending.as_bytes());
        // This sees every open, so the caller is looked up last.
        if !runtime::code_endings().any(is_ending) && !is_ending(&".dll") {
            return;
        }
        let (program, is_projects) = (caller.program(), workspace.contains(&file.path));
        let is_written = file.found.is_some() && self.changes.includes(file, &workspace.provenance);
        if (is_projects || is_written) && program.code_endings.iter().any(is_ending) {
            program.loaded_local_code.raise();
        }
        if file.found.is_some() {
            libraries::note(&program, &file.path, is_projects, is_written);
        }
    }
}

/// All about the program `new` but its part and its starters. `tool` is its catalogue entry.
fn describe(
    new: Started,
    old: &Arc<Program>,
    tool: Option<ToolEntry>,
    chosen: Chosen,
    is_injected: bool,
) -> Program {
    let (name, title) = (new.command.program.clone(), title_of(&new.command));
    let agent = Profile::of_program(&name, &new.file);
    // A tool sets variables for its helpers, as npm does for git. Only those count that the run
    // gave to the tool.
    let passed_on = chosen.among(&old.chosen_variables);
    let is_relay = is_relay(old, &new, &passed_on);
    let is_helper = is_relay || helps(old, &name, &title, agent.as_ref());
    let chosen = if is_helper { passed_on } else { chosen };
    // The same holds for the options that it gives to its own parts.
    let is_own_part = is_helper && !old.is_relay && is_kin(&name, &old.name);
    let limit = match &tool {
        _ if is_injected => Trust::Injected,
        _ if agent.is_some() && chosen.any_matters("NODE_OPTIONS") => Trust::Steered,
        _ if (agent.is_some() || tool.is_some()) && chosen.any_matters(REDIRECTING) => {
            Trust::Steered
        }
        Some(_) if is_own_part && old.trust_at_exec == Trust::Steered => Trust::Steered,
        Some(tool) if tool.is_steered && !is_own_part => Trust::Steered,
        Some(tool) if tool.variables.iter().any(|name| chosen.any_matters(name)) => Trust::Steered,
        Some(tool) if tool.loads_project_code => Trust::Project,
        _ => Trust::Installed,
    };
    let mut labels: Vec<_> = new.names.iter().map(|name| name.label(limit)).collect();
    if name == "git" && title.starts_with("git-credential-") {
        // A rule for the helper that holds git's passwords must be none for all of git.
        let (name, git) = (title.clone(), Label::clone(&labels[0]));
        labels.insert(0, Arc::new(Label { name, ..git }));
    }
    let interpreter = new
        .runtime
        .filter(|_| tool.is_some() && !kinds::runs_code(&name));
    Program {
        trust_at_exec: new.trust.min(limit),
        serves: is_helper.then(|| old.clone()),
        chosen_variables: chosen.names(),
        awaits_interpreter: new.goes_through_env,
        is_shell: new.runtime.is_some_and(Runtime::is_shell),
        has_inspector: new.runtime.is_some_and(Runtime::is_node),
        code_endings: interpreter.map_or(&[], |runtime| runtime.code_endings),
        command: (tool.is_some() || agent.is_some()).then_some(new.command),
        agent: agent.map(|profile| profile.name),
        helpers: tool.map(|tool| tool.helpers).unwrap_or_default(),
        file: new.file,
        name,
        title,
        labels,
        is_relay,
        ..Program::default()
    }
}

/// The program that `command` would be, if `starter` ran it and it were what it claims. Only for
/// verdicts ahead of the exec: its own calls are judged by what it turns out to be.
pub fn suppose(name: &str, starter: &Arc<Program>) -> Program {
    let file = crate::workspace::program_on_path(name.as_ref());
    let file = file
        .map(|path| crate::workspace::resolve(&path))
        .unwrap_or_default();
    let name = name.rsplit('/').next().unwrap_or(name);
    let identity = shell::name_of(name.as_ref());
    let label = |name: &str| {
        Arc::new(Label {
            name: name.into(),
            file: file.clone(),
            is_proven: true,
            is_intact: true,
        })
    };
    Program {
        labels: vec![label(name), label(&identity)],
        starters: starters_after(starter, false),
        serves: helps(starter, &identity, &identity, None).then(|| starter.clone()),
        trust_at_exec: Trust::Installed,
        title: identity.clone(),
        name: identity,
        file,
        ..Program::default()
    }
}

/// The agent, for verdicts outside a run.
pub fn supposed_agent() -> Program {
    Program {
        part: Part::Agent,
        ..supposed_user()
    }
}

/// What starts the agent. No rule's `by` is about it.
pub fn supposed_user() -> Program {
    Program {
        starters: Some(Vec::new()),
        ..Program::default()
    }
}

fn title_of(command: &Command) -> String {
    let word = command.argv.get(catalogue::after_global_options(command));
    match word.and_then(|word| word.to_str()) {
        Some(word) if word.len() < 64 => format!("{}-{word}", command.program),
        _ => command.program.clone(),
    }
}

/// Whether a program of this name acts for `old`, which starts it.
fn helps(old: &Program, name: &str, title: &str, agent: Option<&Profile>) -> bool {
    let fits =
        |pattern: &&str| crate::text::fits(pattern, name) || crate::text::fits(pattern, title);
    if old.principals().count() >= MOST_PRINCIPALS {
        return false;
    }
    if old.is_relay {
        // Of git's own parts, only those that hold credentials are started through a shell.
        let mut listed = old.principals().flat_map(|tool| &tool.helpers);
        return fits(&"git-credential-*")
            || listed.any(|pattern| fits(pattern) && *pattern != "git");
    }
    old.principals().any(|tool| {
        // What a shell or `xargs` starts is whatever it was told to, itself included.
        let has_parts = tool.command.is_some() && !kinds::runs_code(&tool.name)
            || !tool.is_relay && !kinds::runs_code(&tool.name) && !shell::is_wrapper(&tool.name);
        has_parts && is_kin(name, &tool.name)
            || tool.helpers.iter().any(fits)
            || agent.is_some_and(|agent| tool.agent == Some(agent.name))
    })
}

/// Git and ssh start their helpers through `sh -c`. Such a shell is one of their steps if its line
/// is one plain command that the run has not put in a variable. A package manager's `sh -c` runs a
/// package's script, and never is.
fn is_relay(old: &Program, new: &Started, chosen: &Chosen) -> bool {
    (is_kin(&old.name, "git") || old.name == "ssh")
        && old.principals().count() < MOST_PRINCIPALS
        && kinds::is_a("shell", &new.command.program)
        && runtime::relayed_line(&new.command.argv).is_some_and(|line| !chosen.supply(line))
}

fn starters_after(old: &Program, is_launch: bool) -> Option<Vec<Arc<Label>>> {
    if is_launch {
        return Some(Vec::new());
    }
    let mut starters = old.starters.clone()?;
    for label in &old.labels {
        if !starters.contains(label) {
            starters.push(label.clone());
        }
    }
    if old.tampered.is_raised() {
        for label in &mut starters {
            let label = Arc::make_mut(label);
            (label.is_proven, label.is_intact) = (false, false);
        }
    }
    (starters.len() <= MOST_STARTERS).then_some(starters)
}
