//! Which execs carry the agent on: its launchers, its re-execs, and its helpers.

use std::path::Path;

use super::code::{Started, is_kin};
use super::runtime::Runtime;
use crate::command::catalogue::{self, kinds};
use crate::command::shell;
use crate::policy::Profile;
use crate::request::{Command, Part, Program, Trust};

/// An exec by a process that has to do with the launched agent.
pub struct Succession<'a> {
    pub old: &'a Program,
    pub new: &'a Started,
    /// The exec as it was made.
    pub exec: &'a Command,
    /// The command line that the user launched.
    pub launch: &'a Command,
    pub profile: Option<&'a Profile>,
    /// The process is the one that guard started.
    pub is_first_process: bool,
    /// The real agent has begun, so the run may have run anybody's code.
    pub has_begun: bool,
    /// A variable makes the new program load code.
    pub is_injected: bool,
}

/// The part of the program that the user launched.
pub fn part_of_launch(new: &Started) -> Part {
    if may_hand_over(new) {
        Part::Launcher
    } else {
        Part::Agent
    }
}

fn may_hand_over(new: &Started) -> bool {
    new.goes_through_env
        || new.runtime.is_some_and(Runtime::is_shell)
        || starts_another(&new.command.program)
}

/// `env`, `timeout`, `npx` and the like, which start the program that their words name.
fn starts_another(program: &str) -> bool {
    kinds::is_a("launcher", program) || shell::is_wrapper(program) && !kinds::runs_code(program)
}

impl Succession<'_> {
    pub fn part(&self) -> Part {
        match self.old.part {
            _ if self.old.tampered.is_raised() => Part::None,
            Part::None => Part::None,
            Part::Agent if self.is_agent_again() => Part::Agent,
            Part::Agent | Part::Helper => self.part_of_helper(),
            Part::Launcher | Part::Between => self.part_after_launcher(),
        }
    }

    /// The agent starts itself, or another part of its package.
    fn is_agent_again(&self) -> bool {
        let Self { old, new, .. } = self;
        // An interpreter is the same program only with the same script.
        let is_same_file =
            new.file == old.file && new.command.program == old.name && !kinds::runs_code(&old.name);
        let is_beside = packages_of(&old.file).is_some_and(|top| new.file.starts_with(top));
        !self.is_injected
            && new.trust >= Trust::Project
            && (is_same_file || self.fits_profile() && (new.trust == Trust::Installed || is_beside))
    }

    fn fits_profile(&self) -> bool {
        let Started { command, file, .. } = self.new;
        let is_agents = |profile: &Profile| profile.includes(&command.program, file);
        self.profile.is_some_and(is_agents)
    }

    fn part_of_helper(&self) -> Part {
        let Self { old, new, .. } = self;
        let program = &new.command.program;
        let is_listed = self
            .profile
            .is_some_and(|profile| profile.has_helper(program));
        let is_own_file = old.part == Part::Agent && new.file == old.file && self.fits_profile();
        // The user's start script may prepare the agent's state with `mkdir` or `cp`.
        let prepares = old.part == Part::Launcher
            && !self.has_begun
            && !kinds::is_a("launcher", &old.name)
            && new.runtime.is_none()
            && !self.leads_to_agent();
        let is_part = old.part == Part::Helper && old.name == "git" && is_kin(program, "git");
        if is_own_file
            || (is_listed && old.part != Part::Helper || is_part || prepares)
                && new.trust == Trust::Installed
        {
            Part::Helper
        } else {
            Part::None
        }
    }

    fn part_after_launcher(&self) -> Part {
        let Self { old, new, .. } = self;
        let is_fetched = !self.has_begun && self.is_below_fetcher();
        if new.trust < Trust::Project && !is_fetched {
            return Part::None;
        }
        let is_named =
            self.is_named_by_launch() && (old.part == Part::Between || starts_another(&old.name));
        let is_profiles = self.fits_profile()
            && (is_fetched || self.is_first_process || new.trust == Trust::Installed);
        if is_named || is_profiles || self.takes_over() {
            return part_of_launch(new);
        }
        match self.part_of_helper() {
            Part::None if self.leads_to_agent() => Part::Between,
            part => part,
        }
    }

    /// `npx` and `uvx` fetch the agent before they start it. `npm` and `uv` do so only where their
    /// words name a known agent.
    fn is_below_fetcher(&self) -> bool {
        let fetches = |name: &str| {
            ["npx", "pnpx", "bunx", "uvx", "pipx"].contains(&name)
                || self.profile.is_some() && kinds::is_a("launcher", name)
        };
        let mut labels = self.old.starters.iter().flatten().chain(&self.old.labels);
        labels.any(|label| label.is_intact && fetches(&label.name))
    }

    fn leads_to_agent(&self) -> bool {
        let program = &self.new.command.program;
        if kinds::is_a("shell", program) {
            // `npx` starts its program through `sh -c`. A script's `sh -c` is a command.
            return kinds::is_a("launcher", &self.old.name);
        }
        starts_another(program)
            && self.profile.is_some_and(|own| {
                Profile::of(&self.exec.argv).is_some_and(|named| named.name == own.name)
            })
    }

    /// The user's command line ends in this one, as `timeout 60 AGENT` does.
    fn is_named_by_launch(&self) -> bool {
        let ([name, words @ ..], [_, launch @ ..]) = (&self.exec.argv[..], &self.launch.argv[..])
        else {
            return false;
        };
        let before = launch.strip_suffix(words).and_then(<[_]>::last);
        before.is_some_and(|word| Path::new(word).file_name() == Path::new(name).file_name())
    }

    /// A script goes on in its interpreter, or a shell script execs the program that it wraps.
    fn takes_over(&self) -> bool {
        let Self { old, new, .. } = self;
        if old.part != Part::Launcher {
            return false;
        }
        let cwd = &self.exec.cwd;
        let names_script = |word: &_| crate::workspace::resolve(&cwd.join(word)) == old.file;
        let is_interpreter = kinds::runs_code(&self.exec.program) && !kinds::runs_code(&old.name);
        if old.awaits_interpreter && is_interpreter {
            return self.exec.argv.iter().skip(1).any(names_script);
        }
        self.is_first_process
            && (self.profile.is_some() || !self.is_injected)
            && new.trust == Trust::Installed
            && !catalogue::knows(&new.command.program)
            && !kinds::runs_code(&new.command.program)
    }
}

/// The outermost `node_modules` that `file` lies in.
fn packages_of(file: &Path) -> Option<&Path> {
    let above = file.ancestors();
    above.filter(|path| path.ends_with("node_modules")).last()
}
