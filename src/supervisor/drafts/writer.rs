//! The process that opened a draft. It has often ended by the time that the draft is judged.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::kill;
use nix::unistd::{Pid, getpgid};
use parking_lot::Mutex;

use crate::debug::OrLog;
use crate::request::{Caller, Process, Program};
use crate::supervisor::serve::PathLock;

pub struct Writer {
    /// Its process group. Agents and interactive shells give each command one of its own.
    pub group: u32,
    had_leader: bool,
    pid: u32,
    parent: u32,
    program: Arc<Program>,
    lineage: Vec<Process>,
    cwd: PathBuf,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    /// While guard has this open, whoever reads the command's output waits for the verdict.
    stderr: Mutex<Option<OwnedFd>>,
}

impl Writer {
    pub fn new(caller: &dyn Caller, stderr: Option<OwnedFd>) -> Self {
        let group = Self::group_of(caller);
        Self {
            group,
            had_leader: is_alive(group),
            pid: caller.pid(),
            parent: caller.parent(),
            program: caller.program(),
            lineage: caller.lineage(),
            cwd: caller.cwd(),
            arguments: caller.arguments(),
            environment: caller.environment(),
            stderr: Mutex::new(stderr),
        }
    }

    pub fn group_of(caller: &dyn Caller) -> u32 {
        let group = getpgid(Some(Pid::from_raw(caller.pid() as i32)));
        group.map_or(caller.pid(), |group| group.as_raw() as u32)
    }

    pub fn has_command_ended(&self) -> bool {
        self.had_leader && !is_alive(self.group)
    }

    /// A process that keeps a draft open for good must not keep its stderr's reader waiting.
    pub fn release_stderr(&self) {
        self.stderr.lock().take();
    }

    /// The write has long succeeded, so a line on its stderr is all that the command learns of a
    /// denial.
    pub fn tell(&self, line: &str) {
        if let Some(stderr) = self.stderr.lock().take() {
            write_if_room(&stderr, line);
        }
    }
}

/// A stderr that is full or has no reader gets no line.
pub fn write_if_room(stderr: &OwnedFd, line: &str) {
    let mut watched = [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)];
    if poll(&mut watched, PollTimeout::ZERO) == Ok(1)
        && watched[0].revents() == Some(PollFlags::POLLOUT)
    {
        nix::unistd::write(stderr, line.as_bytes()).or_log();
    }
}

fn is_alive(pid: u32) -> bool {
    kill(Pid::from_raw(pid as i32), None) != Err(nix::errno::Errno::ESRCH)
}

/// The writer as the caller of the requests that settle its draft.
pub struct Absent<'a> {
    pub writer: &'a Writer,
    /// On the file's path. Like a call's, it is given up before any wait.
    pub lock: RefCell<Option<PathLock>>,
}

impl<'a> Absent<'a> {
    pub fn new(writer: &'a Writer) -> Self {
        Self {
            writer,
            lock: RefCell::default(),
        }
    }
}

impl Caller for Absent<'_> {
    fn pid(&self) -> u32 {
        self.writer.pid
    }

    fn parent(&self) -> u32 {
        self.writer.parent
    }

    fn lineage(&self) -> Vec<Process> {
        self.writer.lineage.clone()
    }

    fn program(&self) -> Arc<Program> {
        self.writer.program.clone()
    }

    fn cwd(&self) -> PathBuf {
        self.writer.cwd.clone()
    }

    fn arguments(&self) -> Vec<OsString> {
        self.writer.arguments.clone()
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        self.writer.environment.clone()
    }

    /// The verdict is on the draft, so it holds even if the writer has died.
    fn is_waiting(&self) -> bool {
        true
    }

    fn will_wait(&self) {
        self.lock.take();
    }
}
