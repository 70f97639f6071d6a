//! Tells what the agent issues, which the adversary inspector reviews, from what its commands go on
//! to do.
//!
//! A reviewed command covers its descendants. But the agent itself may be several execs and
//! processes below the launched program, so whatever could be the agent covers nothing.

use std::os::unix::ffi::OsStrExt;

use parking_lot::Mutex;

use super::Launch;
use crate::command::catalogue::{self, kinds};
use crate::model::LruMap;
use crate::policy::Profile;
use crate::request::{Caller, Command, Process};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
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
    /// The process's name before the exec, if that changes it. While it has that name, the exec has
    /// not happened.
    old_name: Option<String>,
}

/// The role of each process that has made an exec, by its id and start time.
#[derive(Default)]
pub struct Reviews(Mutex<LruMap<(u32, u64), Mark>>);

impl Reviews {
    /// Whether the review of an earlier command covers what the caller does.
    pub fn cover(&self, caller: &dyn Caller) -> bool {
        self.role_of(&caller.lineage()) == Role::Covered
    }

    /// The role that the first process of `lineage` has, or inherits.
    fn role_of(&self, lineage: &[Process]) -> Role {
        let mut marks = self.0.lock();
        lineage
            .iter()
            .find_map(|process| {
                let mark = marks.get(&(process.pid, process.started))?;
                (mark.old_name.as_ref() != Some(&process.name)).then_some(mark.role)
            })
            .unwrap_or(Role::Open)
    }

    /// The caller has started `command`, of which a model has seen all if it `was_reviewed`.
    pub fn started(
        &self,
        command: &Command,
        caller: &dyn Caller,
        launch: &Launch,
        was_reviewed: bool,
    ) {
        /// The kernel names a process after the first bytes of its file's name.
        const NAME_LENGTH: usize = 15;
        let lineage = caller.lineage();
        let Some(process) = lineage.first() else {
            return;
        };
        let is_launched = launch.is_process(caller);
        let role = match self.role_of(&lineage) {
            // Another agent's commands were not in the one that started it.
            Role::Covered if Profile::of(&command.argv).is_some() => Role::Open,
            Role::Covered => return,
            _ if kinds::is_a("launcher", &command.program) && (is_launched || command.carrier) => {
                Role::Launcher
            }
            Role::Open if was_reviewed && !is_launched && cannot_be_an_agent(command) => {
                Role::Covered
            }
            _ => Role::Open,
        };
        let file = command
            .invoked_as
            .as_deref()
            .and_then(|path| path.file_name())
            .unwrap_or_default()
            .as_bytes();
        let has_name = file[..file.len().min(NAME_LENGTH)] == *process.name.as_bytes();
        // The exec of a process that is being debugged is reported before it happens, and may fail.
        let old_name = (role == Role::Covered && !has_name).then(|| process.name.clone());
        self.0
            .lock()
            .insert((process.pid, process.started), Mark { role, old_name });
    }
}

/// Whether `command` is a shell, or a known tool that runs no code.
fn cannot_be_an_agent(command: &Command) -> bool {
    let is_shell = kinds::is_a("shell", &command.program)
        || command
            .interpreter
            .iter()
            .any(|word| kinds::is_a("shell", word));
    let is_tool = catalogue::knows(&command.program)
        && !command.carrier
        && !kinds::runs_code(&command.program);
    (is_shell || is_tool) && Profile::of(&command.argv).is_none()
}
