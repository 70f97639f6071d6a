//! What a process runs, as guard verified it at the exec. `role/` fills this in.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::command::Command;
use crate::secrets::Release;

/// Who a process is to guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The launched program, through its launchers and its own re-execs.
    Agent,
    /// An installed program that an answer or a rule names, or one of its helpers.
    Tool,
    /// Everything else: shells, project code, hooks, install scripts, MCP servers.
    #[default]
    Command,
}

/// How far a program is what its name says, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// Other code runs in it: it is told to load some, or a command has reached into it.
    #[default]
    Injected,
    /// The run has written its file.
    Written,
    /// Its words or variables make it run other programs, or use other settings.
    Steered,
    /// It is older than the run, but lies where runs write freely, or loads code from there.
    Project,
    /// It is older than the run, and lies outside the workspace, caches and temporary directories.
    Installed,
}

/// What a program has to do with the launched agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Part {
    #[default]
    None,
    Agent,
    /// It counts as the agent, and may hand over to the real one: `env`, `npx`, a shell script.
    Launcher,
    /// A launcher has started it on the way to the agent. It has no rights of its own.
    Between,
    /// The agent runs it for its own purposes, so it may use the agent's state.
    Helper,
}

/// A name that a rule can call a program by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub name: String,
    pub file: PathBuf,
    /// The run cannot have given it this name. Otherwise only rules that ask or deny go by it.
    pub is_proven: bool,
    /// The run has not written the file, nor told it to load code.
    pub is_intact: bool,
}

/// A fact about a program that can come true later, and then stays so.
#[derive(Debug, Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }
}

/// One exec. The process and all that it forks share it, until they exec again. The default stands
/// for a program of which nothing is known.
#[derive(Debug, Default)]
pub struct Program {
    pub(crate) name: String,
    /// The name with its subcommand, as in `git-credential-store`.
    pub(crate) title: String,
    /// The script, or else the executable.
    pub(crate) file: PathBuf,
    pub(crate) part: Part,
    pub(crate) trust_at_exec: Trust,
    /// The known agent that it is, by the name of its profile.
    pub(crate) agent: Option<&'static str>,
    /// The command, for a known agent and for a program whose catalogue entry covers something.
    pub(crate) command: Option<Command>,
    /// The programs that its entry lists as its helpers.
    pub(crate) helpers: Vec<&'static str>,
    /// The program whose helper it is.
    pub(crate) serves: Option<Arc<Program>>,
    /// It is a shell that only carries a tool's line to a helper, and has no rights of its own.
    pub(crate) is_relay: bool,
    /// How the names of files end that its interpreter loads as code.
    pub(crate) code_endings: &'static [&'static str],
    pub(crate) labels: Vec<Arc<Label>>,
    /// The labels of all programs that led to it. `None` if guard has lost track of them.
    pub(crate) starters: Option<Vec<Arc<Label>>>,
    /// It is a script, and `env` is about to start its interpreter.
    pub(crate) awaits_interpreter: bool,
    /// It is a shell, or a script for one.
    pub(crate) is_shell: bool,
    /// The latest processes that it has asked to trace it, each by its id and its start time.
    pub(crate) invited: Mutex<VecDeque<(u32, u64)>>,
    /// The names of the variables that the run has set or changed for it.
    pub(crate) chosen_variables: Vec<OsString>,
    /// It opens a debugging port when it gets `SIGUSR1`.
    pub(crate) has_inspector: bool,
    /// An answer or a rule names it, so commands cannot reach into it.
    pub(crate) approved: Flag,
    /// For a known agent that a command has started: whether the user lets it have its login.
    pub(crate) has_login: OnceLock<bool>,
    /// The real secrets that it got at its exec.
    pub(crate) released: OnceLock<Release>,
    /// A command has reached into it.
    pub(crate) tampered: Flag,
    /// It has opened code of the project's or the run's.
    pub(crate) loaded_local_code: Flag,
    /// The libraries whose code it has opened, and whether each is older than the run.
    pub(crate) libraries: Mutex<FxHashMap<Box<[u8]>, bool>>,
}

impl Program {
    /// The program of a process that guard did not see start, such as one under a debugger.
    pub fn unknown() -> Arc<Self> {
        static UNKNOWN: LazyLock<Arc<Program>> = LazyLock::new(Arc::default);
        UNKNOWN.clone()
    }

    /// Its role now. A program becomes a tool when an answer or a rule first applies to it.
    pub fn role(&self) -> Role {
        if self.is_agent() {
            Role::Agent
        } else if self.is_shielded() && !self.is_relay && self.trust() == Trust::Installed {
            Role::Tool
        } else {
            Role::Command
        }
    }

    /// Which program it is, such as `npm` for `node npm-cli.js`. A command's name proves nothing.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_agent(&self) -> bool {
        matches!(self.part, Part::Agent | Part::Launcher) && !self.tampered.is_raised()
    }

    /// Itself, then the program that it is a helper of, and so on.
    pub(crate) fn principals(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |program| program.serves.as_deref())
    }

    pub(crate) fn trust(&self) -> Trust {
        if self.tampered.is_raised() {
            Trust::Injected
        } else if self.loaded_local_code.is_raised() {
            self.trust_at_exec.min(Trust::Project)
        } else {
            self.trust_at_exec
        }
    }

    /// If it is `tool` or one of its helpers: the least trust among those from here to there.
    pub(crate) fn trust_as(&self, tool: &Self) -> Option<Trust> {
        let mut least = Trust::Installed;
        self.principals().find_map(|program| {
            least = least.min(program.trust());
            std::ptr::eq(program, tool).then_some(least)
        })
    }

    /// Its name, if that is the name of the code that runs.
    pub(crate) fn genuine_name(&self) -> Option<&str> {
        (self.trust() >= Trust::Steered).then_some(&self.name)
    }

    /// Whether `pattern` fits its name or its title.
    pub(crate) fn fits(&self, pattern: &str) -> bool {
        crate::text::fits(pattern, &self.name) || crate::text::fits(pattern, &self.title)
    }

    /// Keeps commands out of it from now on, unless it stands for all unknown programs.
    pub(crate) fn shield(&self) {
        if !self.labels.is_empty() {
            self.approved.raise();
        }
    }

    /// Whether commands are kept out of its memory, environment and descriptors.
    pub(crate) fn is_shielded(&self) -> bool {
        self.principals()
            .any(|program| program.approved.is_raised())
    }
}
