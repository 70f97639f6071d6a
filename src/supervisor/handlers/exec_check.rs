//! Checks that the program which an exec has started is the one that was judged.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno;

use crate::debug::OrLog;
use crate::request::{Caller, Command, Request};
use crate::session::{Door, Ruling, Session};
use crate::supervisor::caller::Process;
use crate::supervisor::process::Processes;
use crate::supervisor::trace::Hold;
use crate::sys::fs::{self, Stat};
use crate::sys::ids::Pid;
use crate::sys::procfs;

/// An exec that was allowed, and what its process must look like afterwards.
pub struct Exec {
    pub session: Arc<Session>,
    pub processes: Arc<Processes>,
    pub pid: Pid,
    pub request: Request,
    pub executable: Stat,
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
}

impl Exec {
    /// Runs on the tracer's thread, so it must not wait. The program starts when `stopped` is
    /// dropped.
    pub fn verify(self, stopped: Option<Hold>) {
        let caller = self.caller();
        let door = Door::new(&self.session, &caller);
        let Some(stopped) = stopped else {
            return door.completed(&self.request, Err("the exec failed"));
        };
        self.processes.note_launched();
        // The process now has one thread, which is stopped, and memory that nobody shares. What
        // /proc says of it is what will run.
        let (argv, cwd) = (caller.arguments(), caller.cwd());
        let executable = procfs::root()
            .and_then(|root| fs::stat_following(root, &*format!("{}/exe", stopped.tid)));
        if argv == self.argv
            && cwd == self.cwd
            && executable.is_ok_and(|file| file.is_same_file(&self.executable))
        {
            return door.completed(&self.request, Ok(()));
        }
        // Something was swapped, or the kernel chose an interpreter, such as an emulator. Nothing
        // has run yet, so what is really there gets a verdict of its own. That may take a hook's
        // time. Whatever goes wrong on the way, the process is killed.
        let executable = procfs::read_link(self.pid, "exe").ok().map(PathBuf::from);
        let actual = Command {
            argv,
            cwd,
            invoked_as: executable.clone(),
            executable,
            ..Command::default()
        };
        let suspect = Suspect(Some(stopped));
        std::thread::Builder::new()
            .spawn(move || self.judge_again(actual, suspect))
            .or_log();
    }

    /// There is no call left to fail or to hold, so only a plain "allow" lets the program run.
    fn judge_again(&self, actual: Command, mut suspect: Suspect) {
        let caller = self.caller();
        let door = Door::new(&self.session, &caller);
        let is_known = actual.executable.is_some() && !actual.argv.is_empty();
        let actual = Request::Shell(actual);
        if is_known
            && matches!(
                door.decide(&actual, &|| Some(Errno::EPERM)),
                Ruling::Proceed
            )
        {
            door.completed(&actual, Ok(()));
            suspect.0.take();
        } else if suspect.0.as_ref().is_some_and(Hold::is_alive) {
            // One that was killed meanwhile is not blamed: /proc had nothing true left to say.
            door.refuse(
                &actual,
                "exec.changed",
                "the command changed after it was judged, so guard ended it",
            );
        }
    }

    fn caller(&self) -> Process<'_> {
        Process {
            processes: &self.processes,
            pid: self.pid,
            is_waiting: &|| true,
        }
    }
}

/// A stopped process that is killed unless it is taken out.
struct Suspect(Option<Hold>);

impl Drop for Suspect {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Hold::kill);
    }
}
