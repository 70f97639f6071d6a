//! Which processes belong to the run.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;

use crate::request::Process;
use crate::sys::ids::{Pid, Tid};
use crate::sys::procfs::{self, Fields, Summary};

/// Deeper chains of processes count as outside the run.
const DEEPEST: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    InRun,
    /// Guard itself, or something that it runs outside the filter, such as a hook.
    Guard,
    Outside,
}

pub struct Processes {
    pub agent: Pid,
    /// Guard's child: the agent, or the leader of its session.
    pub leader: Pid,
    guard: Pid,
    guards_filters: OnceLock<nix::Result<u64>>,
    /// Two processes have come to share one table of descriptors.
    tables_are_shared: AtomicBool,
    /// The program that the user named has started.
    is_launched: AtomicBool,
}

impl Processes {
    pub fn new(agent: Pid, leader: Pid) -> Self {
        Self {
            agent,
            leader,
            guard: Pid::own(),
            guards_filters: OnceLock::new(),
            tables_are_shared: false.into(),
            is_launched: false.into(),
        }
    }

    /// The run is every descendant of guard that has a filter more than guard has.
    pub fn membership(&self, id: impl Into<Tid>) -> nix::Result<Membership> {
        let status = Fields::status(id).map_err(|_| Errno::ESRCH)?;
        let pid = status.pid()?;
        if pid == self.guard {
            return Ok(Membership::Guard);
        }
        if !self.descends_from_guard(pid)? {
            return Ok(Membership::Outside);
        }
        let filters = |status: &Fields| status.number("Seccomp_filters", 10);
        let guards = (*self
            .guards_filters
            .get_or_init(|| filters(&Fields::status(self.guard)?)))?;
        Ok(if filters(&status)? > guards {
            Membership::InRun
        } else {
            Membership::Guard
        })
    }

    fn descends_from_guard(&self, pid: Pid) -> nix::Result<bool> {
        let mut ancestor = pid;
        for _ in 0..DEEPEST {
            ancestor = match Summary::of(ancestor) {
                Ok(summary) if summary.parent == self.guard => return Ok(true),
                Ok(summary) if summary.parent == Pid(0) && summary.threads > 0 => return Ok(false),
                Ok(summary) if summary.parent != Pid(0) => summary.parent,
                _ if ancestor == pid => return Err(Errno::ESRCH),
                // Hidden by the mount's options, so it is another user's.
                Err(Errno::EACCES | Errno::EPERM) => return Ok(false),
                // It ended meanwhile, and its children have a new parent.
                _ => pid,
            };
        }
        Ok(false)
    }

    /// The live processes of the run.
    pub fn all_in_run(&self) -> Vec<Pid> {
        let is_alive = |pid: &Pid| {
            Summary::of(*pid).is_ok_and(|summary| !summary.is_zombie || summary.threads > 1)
        };
        procfs::processes()
            .filter(|&pid| self.membership(pid) == Ok(Membership::InRun))
            .filter(is_alive)
            .collect()
    }

    /// `pid`, then its ancestors within the run.
    pub fn lineage(&self, mut pid: Pid) -> Vec<Process> {
        let mut lineage = Vec::new();
        while let Ok(Summary {
            name,
            parent,
            started,
            ..
        }) = Summary::of(pid)
        {
            lineage.push(Process {
                pid: pid.0,
                started,
                name,
            });
            if pid == self.agent
                || [self.guard, Pid(0)].contains(&parent)
                || lineage.len() == DEEPEST
            {
                break;
            }
            pid = parent;
        }
        lineage
    }

    /// Whether an exec by `tid` starts the program that the user named.
    pub fn is_launch(&self, tid: Tid) -> bool {
        tid == self.agent.into() && !self.is_launched.load(Ordering::SeqCst)
    }

    pub fn note_launched(&self) {
        self.is_launched.store(true, Ordering::SeqCst);
    }

    pub fn note_shared_table(&self) {
        self.tables_are_shared.store(true, Ordering::SeqCst);
    }

    pub fn tables_are_shared(&self) -> bool {
        self.tables_are_shared.load(Ordering::SeqCst)
    }

    /// Whether anything could put another file behind a descriptor of `tid` while it waits in a call.
    pub fn can_swap_descriptors(&self, tid: Tid) -> bool {
        // A process's `task` directory has two links, and one more for each thread.
        !procfs::stat_entry(tid, "task").is_ok_and(|tasks| tasks.links == 3)
            || self.tables_are_shared()
    }
}
