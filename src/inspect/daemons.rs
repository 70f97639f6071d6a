//! Whether a container daemon's requests will come to guard one by one, so that neither the
//! connection nor the client's command needs a question of its own.

use std::os::unix::fs::FileTypeExt;

use super::context::Context;
use crate::command::catalogue::{self, Invocation};
use crate::container::Daemon;
use crate::container::locate::{self, Choice};
use crate::policy::Rule;
use crate::request::{Caller, Command, Request};

impl Context {
    /// Whether a rule or a remembered answer names `daemon` exactly, and so allows all of it.
    pub fn allows_whole(&self, daemon: &Daemon, caller: &dyn Caller) -> bool {
        let (connection, program) = (daemon.connection(), caller.program());
        let names_it = |rule: &Rule| rule.holds_for(&program) && rule.spells_out(&connection, &[]);
        let (rules, answers) = (self.policy.rules(), &self.policy.answers);
        rules.allow.find_where(&connection, names_it).is_some()
            || (answers.approval(&connection, &self.workspace, names_it)).is_some()
    }

    /// Whether the relay will judge what `command` does. A pull or a push that needs the user's
    /// login is asked about beforehand instead, so that one answer covers that too.
    pub fn is_left_to_relay(&self, command: &Command, caller: &dyn Caller) -> bool {
        if caller.is_hypothetical() || command.remote {
            return false;
        }
        let invocation = Invocation::new(command, &self.workspace, caller);
        if !invocation.drives_a_daemon() || invocation.has_global_option(&["--config"]) {
            return false;
        }
        let choice = Choice {
            host: invocation.global_value(&["-H", "--host", "--url"]),
            context: invocation.global_value(&["-c", "--context", "--connection"]),
            is_remote: invocation.has_global_option(&["-r", "--remote"]),
        };
        let is_relayed = |daemon: Daemon| {
            locate::is_relayed(&daemon) && is_there(&daemon) && !self.allows_whole(&daemon, caller)
        };
        locate::daemon_of(&command.program, choice, caller).is_some_and(is_relayed)
            && !self.needs_a_login(command, caller)
    }

    fn needs_a_login(&self, command: &Command, caller: &dyn Caller) -> bool {
        let needs = catalogue::effects(command, &self.workspace, caller).needs;
        needs.iter().any(|need| match &need.request {
            Request::Read(file) => {
                file.found.is_some() && self.places.credentials().finding(file, false).is_some()
            }
            _ => false,
        })
    }
}

fn is_there(daemon: &Daemon) -> bool {
    match daemon {
        Daemon::Unix(path) => path.metadata().is_ok_and(|it| it.file_type().is_socket()),
        Daemon::Tcp(_) => true,
    }
}
