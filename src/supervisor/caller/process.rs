//! A process of the run as `/proc` shows it, whether or not a call of its own is waiting.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::request::{self, Caller};
use crate::supervisor::process::Processes;
use crate::sys::ids::{Pid, Tid};
use crate::sys::procfs::{self, Summary};

pub struct Process<'a> {
    pub processes: &'a Processes,
    pub pid: Pid,
    /// Whether it still needs the verdict.
    pub is_waiting: &'a dyn Fn() -> bool,
}

impl Caller for Process<'_> {
    fn pid(&self) -> u32 {
        self.pid.0
    }

    fn parent(&self) -> u32 {
        Summary::of(self.pid).map_or(0, |summary| summary.parent.0)
    }

    fn lineage(&self) -> Vec<request::Process> {
        self.processes.lineage(self.pid)
    }

    fn cwd(&self) -> PathBuf {
        cwd_of(self.pid.into())
    }

    fn arguments(&self) -> Vec<OsString> {
        procfs::strings(self.pid, "cmdline")
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        variables(&procfs::strings(self.pid, "environ"))
    }

    fn is_waiting(&self) -> bool {
        (self.is_waiting)()
    }

    fn will_wait(&self) {}
}

pub(super) fn cwd_of(tid: Tid) -> PathBuf {
    procfs::read_link(tid, "cwd").unwrap_or_default().into()
}

/// The names and values in an environment.
pub(super) fn variables(entries: &[OsString]) -> Vec<(OsString, OsString)> {
    let split = |entry: &OsString| {
        let (name, value) = entry
            .as_bytes()
            .split_at(memchr::memchr(b'=', entry.as_bytes())?);
        Some((
            OsStr::from_bytes(name).to_owned(),
            OsStr::from_bytes(&value[1..]).to_owned(),
        ))
    };
    entries.iter().filter_map(split).collect()
}
