//! The program that the user launched.

use std::ffi::OsString;
use std::sync::OnceLock;

use crate::command::catalogue::{self, kinds};
use crate::policy::Profile;
use crate::request::{Caller, Command};

/// Its process id, and its commands.
#[derive(Default)]
pub struct Launch(OnceLock<(u32, Vec<Command>)>);

impl Launch {
    /// `unfolded` is the run's first command, followed by those that it carries.
    pub fn record<'a>(&self, caller: &dyn Caller, unfolded: impl Iterator<Item = &'a Command>) {
        let mut commands: Vec<_> = unfolded.cloned().collect();
        let words = commands
            .first()
            .map(|first| first.argv.clone())
            .unwrap_or_default();
        commands.retain(|command| {
            words
                .strip_suffix(&command.argv[..])
                .is_some_and(|before| !before.last().is_some_and(takes_a_script))
        });
        self.0.get_or_init(|| (caller.pid(), commands));
    }

    /// The launched command, and the program in `env X=1 PROGRAM` or `npx PROGRAM`, but not in
    /// `sh -c SCRIPT`.
    pub fn commands(&self) -> &[Command] {
        self.0.get().map_or(&[], |(_, commands)| commands)
    }

    /// The process that guard started.
    pub fn pid(&self) -> Option<u32> {
        self.0.get().map(|(pid, _)| *pid)
    }

    /// Whether the caller is the process that guard started.
    pub fn is_process(&self, caller: &dyn Caller) -> bool {
        self.pid() == Some(caller.pid())
    }

    /// Whether the agent chose to run `command`: it is not the user's, nor another part of the
    /// agent.
    pub fn is_issued(
        &self,
        command: &Command,
        caller: &dyn Caller,
        agent: Option<&Profile>,
    ) -> bool {
        !self.is_users(command, caller) && !agent.is_some_and(|agent| restarts(agent, command))
    }

    /// Whether `command` is the launch, or a wrapper or `#!` line of the launch carrying on.
    fn is_users(&self, command: &Command, caller: &dyn Caller) -> bool {
        self.is_process(caller)
            && self.commands().first().is_some_and(|launch| {
                let script = launch.invoked_as.iter().map(Into::into);
                let as_script: Vec<_> = script.chain(launch.argv.iter().skip(1).cloned()).collect();
                launch.argv.ends_with(&command.argv) || command.argv.ends_with(&as_script)
            })
    }
}

fn takes_a_script(word: &OsString) -> bool {
    matches!(word.as_encoded_bytes(), [b'-', .., b'c'])
}

/// Whether `agent` only starts another part of itself, as Codex does for each command.
fn restarts(agent: &Profile, command: &Command) -> bool {
    let is_own_file = command.invoked_as.as_deref() == Some("/proc/self/exe".as_ref());
    (is_own_file && !kinds::runs_code(&command.program) && !catalogue::knows(&command.program))
        || Profile::of(&command.argv).is_some_and(|started| started.name == agent.name)
}
