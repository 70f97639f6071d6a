//! Checks that the program which an exec has started is the one that was judged.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

use super::exec_secrets;
use crate::debug::OrLog;
use crate::request::{Caller, Command, File, Request};
use crate::session::{Door, Ruling, Session};
use crate::supervisor::caller::Process;
use crate::supervisor::process::Processes;
use crate::supervisor::trace::Hold;
use crate::sys::backoff::wait_until;
use crate::sys::fs::{self, Stat};
use crate::sys::ids::Pid;
use crate::sys::procfs;

/// An exec that was allowed, and what its process must look like afterwards.
pub struct Exec {
    pub session: Arc<Session>,
    pub processes: Arc<Processes>,
    pub pid: Pid,
    pub request: Request,
    /// The file that was judged, which for a script is not the executable.
    pub file: File,
    pub executable: Stat,
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
}

impl Exec {
    /// Runs on the tracer's thread, so it must not wait. The program starts when `stopped` is dropped.
    pub fn verify(self, stopped: Option<Hold>) {
        let Some(stopped) = stopped else {
            return self.completed(Err("the exec failed"));
        };
        self.processes.note_launched();
        if self.is_as_judged(&self.caller().arguments()) {
            let old = self.caller().program();
            if self.started().or_log().is_none() {
                return stopped.kill();
            }
            // If this fails, the program has its stand-ins.
            let caller = self.caller();
            exec_secrets::give(stopped.tid, &Door::new(&self.session, &caller), &old).or_log();
            return;
        }
        // Whatever goes wrong from here on, the process is killed.
        let suspect = Suspect(Some(stopped));
        std::thread::Builder::new()
            .spawn(move || self.judge_again(suspect))
            .or_log();
    }

    /// The process now has one thread, which is stopped, and memory that nobody shares. What `/proc`
    /// says of it is what will run.
    fn is_as_judged(&self, argv: &[OsString]) -> bool {
        let executable = procfs::root()
            .and_then(|root| fs::stat_following(root, &*format!("{}/exe", self.pid.0)));
        executable.is_ok_and(|file| file.is_same_file(&self.executable))
            && argv == self.argv
            && self.caller().cwd() == self.cwd
    }

    /// After an error the program must not run, since it may hold another's secrets.
    fn started(&self) -> nix::Result<()> {
        self.take_back_secrets()?;
        if let Request::Shell(command) = &self.request {
            // Under another root, the program's libraries and settings are the caller's choice.
            let has_usual_root = procfs::read_link(self.pid, "root").is_ok_and(|root| root == "/");
            let file = Some(&self.file).filter(|_| has_usual_root);
            Door::new(&self.session, &self.caller()).assign_role(command, file);
        }
        self.completed(Ok(()));
        Ok(())
    }

    fn take_back_secrets(&self) -> nix::Result<()> {
        exec_secrets::take_back(self.pid.into(), &self.caller().program())
    }

    fn completed(&self, outcome: Result<(), &str>) {
        Door::new(&self.session, &self.caller()).completed(&self.request, outcome);
    }

    /// Something was swapped, or the kernel chose an interpreter, such as an emulator. Nothing has run
    /// yet, so what is really there gets a verdict of its own. There is no call left to fail or to
    /// hold, so only a plain "allow" lets the program run.
    fn judge_again(&self, mut suspect: Suspect) {
        // Guard may only have had no descriptor left to look with.
        let mut cmdline = Err(Errno::EMFILE);
        wait_until(Duration::from_secs(10), || {
            cmdline = procfs::read(self.pid, "cmdline");
            cmdline != Err(Errno::EMFILE)
        });
        let argv = procfs::split_strings(&cmdline.unwrap_or_default());
        if self.is_as_judged(&argv) {
            if self.started().or_log().is_some() {
                suspect.0.take();
            }
            return;
        }
        let caller = self.caller();
        let door = Door::new(&self.session, &caller);
        let executable = procfs::read_link(self.pid, "exe").ok().map(PathBuf::from);
        let is_known = executable.is_some() && !argv.is_empty();
        let command = Command {
            argv,
            cwd: caller.cwd(),
            invoked_as: executable.clone(),
            executable,
            ..Command::default()
        };
        let actual = Request::Shell(command.clone());
        if is_known
            && self.take_back_secrets().or_log().is_some()
            && matches!(
                door.decide(&actual, &|| Some(Errno::EPERM)),
                Ruling::Proceed
            )
        {
            // The launched program is the agent even if an emulator runs it.
            let stage = match &self.request {
                Request::Shell(judged) => judged.stage,
                _ => command.stage,
            };
            door.assign_role(&Command { stage, ..command }, None);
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
