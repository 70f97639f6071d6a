//! Who makes a request.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::program::Program;
use super::table::Programs;

/// A process. Its id and start time together are never reused.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// When it started, in clock ticks since boot.
    pub started: u64,
    /// Its short name, as `ps` shows it.
    pub name: String,
}

/// The process behind a request. Everything but `pid` costs reads of `/proc`, so ask only when it
/// matters.
pub trait Caller {
    /// Its process id.
    fn pid(&self) -> u32;

    /// Its parent's process id.
    fn parent(&self) -> u32;

    /// The process itself, then its ancestors within the run, nearest first.
    fn lineage(&self) -> Vec<Process>;

    /// What it runs, and so its role. For an exec, that is still the old program. This is cheap.
    fn program(&self) -> Arc<Program> {
        Programs::of_run().program_of(self.pid())
    }

    /// Its working directory.
    fn cwd(&self) -> PathBuf;

    /// The arguments of the program that it runs, which that program can rewrite.
    fn arguments(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Its environment; for an exec, the new program's.
    fn environment(&self) -> Vec<(OsString, OsString)>;

    /// One variable of that environment.
    fn variable(&self, name: &str) -> Option<OsString> {
        self.environment()
            .into_iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    /// Whether its call is still waiting for a verdict.
    fn is_waiting(&self) -> bool;

    /// Must be called before anything slow (a person, a hook, a model), so that the rest of the run
    /// goes on.
    fn will_wait(&self);

    /// Writes a line to its stderr, where that takes no wait and its call can stay as it is.
    #[doc(hidden)]
    fn tell(&self, _line: &str) {}

    /// Whether no process made the request, so that nothing will be carried out: `guard check`
    /// asks.
    fn is_hypothetical(&self) -> bool {
        false
    }
}

/// The caller of a request that no process made, as in `guard check`.
#[derive(Clone, Debug)]
pub struct Nobody {
    /// The directory that the request is judged in.
    pub cwd: PathBuf,
}

impl Nobody {
    pub(crate) fn at(cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into() }
    }
}

impl Caller for Nobody {
    fn pid(&self) -> u32 {
        0
    }

    fn parent(&self) -> u32 {
        0
    }

    fn lineage(&self) -> Vec<Process> {
        Vec::new()
    }

    fn cwd(&self) -> PathBuf {
        self.cwd.clone()
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        std::env::vars_os().collect()
    }

    fn is_waiting(&self) -> bool {
        true
    }

    fn will_wait(&self) {}

    fn is_hypothetical(&self) -> bool {
        true
    }
}

/// As [`Nobody`], but supposed to run a given program.
pub(crate) struct Supposed {
    pub cwd: PathBuf,
    pub program: Arc<Program>,
}

impl Caller for Supposed {
    fn pid(&self) -> u32 {
        0
    }

    fn parent(&self) -> u32 {
        0
    }

    fn lineage(&self) -> Vec<Process> {
        Vec::new()
    }

    fn program(&self) -> Arc<Program> {
        self.program.clone()
    }

    fn cwd(&self) -> PathBuf {
        self.cwd.clone()
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        std::env::vars_os().collect()
    }

    fn is_waiting(&self) -> bool {
        true
    }

    fn will_wait(&self) {}

    fn is_hypothetical(&self) -> bool {
        true
    }
}
