//! Tells what the agent issues from what its commands go on to do.
//!
//! A reviewed command covers its descendants. But the agent itself may be several execs and processes below the
//! launched program, so whatever could be the agent covers nothing.

use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::command::catalogue::{self, kinds};
use crate::model::LruMap;
use crate::policy::Profile;
use crate::request::{Command, Process, Stage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It starts the agent, as `npm start` does, so its commands are `Open`.
    Launcher,
    /// It may be an agent, so what it does is reviewed.
    Open,
    /// It was reviewed, and that covers what it does.
    Covered,
}

#[derive(Clone)]
struct Mark {
    role: Role,
    /// The process's name before the exec, if that changes it. While it has that name, the exec has not happened.
    old_name: Option<String>,
}

#[derive(Default)]
pub struct Roles {
    marks: Mutex<LruMap<(u32, u64), Mark>>,
    launch: OnceLock<(u32, Command)>,
}

impl Roles {
    /// The role that the first process of `lineage` has, or inherits.
    pub fn of(&self, lineage: &[Process]) -> Role {
        let mut marks = self.marks.lock();
        let role = |process: &Process| {
            let mark = marks.get(&(process.pid, process.started))?;
            (mark.old_name.as_ref() != Some(&process.name)).then_some(mark.role)
        };
        lineage.iter().find_map(role).unwrap_or(Role::Open)
    }

    /// Whether the user gave this command: it is the launch, or a wrapper or `#!` line of the launch carrying on.
    pub fn is_users(&self, command: &Command, lineage: &[Process]) -> bool {
        let pid = lineage.first().map_or(0, |process| process.pid);
        if command.stage == Stage::Launch {
            self.launch.get_or_init(|| (pid, command.clone()));
        }
        self.launch.get().is_some_and(|(launched, launch)| {
            let script = launch.invoked_as.iter().map(Into::into);
            let as_script: Vec<_> = script.chain(launch.argv.iter().skip(1).cloned()).collect();
            *launched == pid
                && (launch.argv.ends_with(&command.argv) || command.argv.ends_with(&as_script))
        })
    }

    /// The role that `command` gives a process that now has the role `present`.
    pub fn given_by(&self, command: &Command, present: Role, lineage: &[Process]) -> Role {
        let is_launched = self
            .launch
            .get()
            .zip(lineage.first())
            .is_some_and(|((pid, _), first)| *pid == first.pid);
        let is_shell = kinds::is_a("shell", &command.program)
            || command
                .interpreter
                .iter()
                .any(|word| kinds::is_a("shell", word));
        let is_tool = catalogue::knows(&command.program)
            && !command.carrier
            && !kinds::runs_code(&command.program);
        if kinds::is_a("launcher", &command.program) && (is_launched || command.carrier) {
            Role::Launcher
        } else if is_launched
            || present == Role::Launcher
            || Profile::of(&command.argv).is_some()
            || !(is_shell || is_tool)
        {
            Role::Open
        } else {
            Role::Covered
        }
    }

    /// Gives the first process of `lineage` a role from its exec of `command` on.
    pub fn assign(&self, lineage: &[Process], command: &Command, role: Role) {
        /// The kernel names a process after the first bytes of its file's name.
        const NAME_LENGTH: usize = 15;
        let Some(process) = lineage.first() else {
            return;
        };
        let file = command
            .invoked_as
            .as_deref()
            .and_then(|path| path.file_name())
            .unwrap_or_default()
            .as_bytes();
        let keeps_name = file[..file.len().min(NAME_LENGTH)] == *process.name.as_bytes();
        let old_name = (role == Role::Covered && !keeps_name).then(|| process.name.clone());
        self.marks
            .lock()
            .insert((process.pid, process.started), Mark { role, old_name });
    }
}
