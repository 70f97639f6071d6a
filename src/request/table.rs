//! The program of each thread of the run. The tracer reports every fork, exec and exit before the
//! thread concerned runs on, so no process can choose its entry.

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::program::{Part, Program, Trust};

#[derive(Default)]
pub struct Programs {
    threads: RwLock<FxHashMap<u32, Thread>>,
}

struct Thread {
    program: Arc<Program>,
    /// Its process, and the process that made that. These are only kept exact for the agent.
    process: u32,
    parent: u32,
}

/// How one process wants to get at another.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// At its environment or descriptors, or at its limits.
    Look,
    /// At its memory, so that it can no longer be relied on.
    Enter,
}

impl Programs {
    /// A process supervises at most one run, and ids name the same threads all over it.
    pub fn of_run() -> &'static Self {
        static PROGRAMS: LazyLock<Programs> = LazyLock::new(Programs::default);
        &PROGRAMS
    }

    pub fn program_of(&self, thread: u32) -> Arc<Program> {
        let threads = self.threads.read();
        let known = threads.get(&thread).map(|thread| thread.program.clone());
        known.unwrap_or_else(Program::unknown)
    }

    /// `is_process` tells a new process from a new thread.
    pub fn forked(&self, creator: u32, new: u32, is_process: impl FnOnce() -> bool) {
        let mut threads = self.threads.write();
        let Some(creator) = threads.get(&creator) else {
            threads.remove(&new);
            return;
        };
        let (process, parent) = if creator.program.is_agent() && !is_process() {
            (creator.process, creator.parent)
        } else {
            (new, creator.process)
        };
        let thread = Thread {
            program: creator.program.clone(),
            process,
            parent,
        };
        threads.insert(new, thread);
    }

    pub fn started(&self, process: u32, mut program: Program) {
        let mut threads = self.threads.write();
        let old = threads.get(&process);
        // A command that got at the old program may still be on its way into this one.
        if old.is_some_and(|old| old.program.tampered.is_raised()) {
            program.trust_at_exec = Trust::Injected;
            program.tampered.raise();
        }
        let thread = Thread {
            program: Arc::new(program),
            parent: old.map_or(0, |old| old.parent),
            process,
        };
        threads.insert(process, thread);
    }

    /// The thread has ended, or guard no longer traces it. What the agent leaves behind when one of
    /// its processes ends is no longer the agent.
    pub fn forget(&self, thread: u32) {
        let mut threads = self.threads.write();
        let ended = threads.remove(&thread);
        if !ended.is_some_and(|ended| ended.process == thread && ended.program.is_agent()) {
            return;
        }
        let mut parents = vec![thread];
        while let Some(parent) = parents.pop() {
            let orphans = threads.values_mut().filter(|it| it.parent == parent);
            for orphan in orphans.filter(|orphan| orphan.program.is_agent()) {
                orphan.program = Arc::new(orphaned(&orphan.program));
                parents.push(orphan.process);
            }
        }
    }

    /// The threads of programs that the run has not written, and that go by an accepted name.
    pub fn threads_running(&self, accepts: impl Fn(&str) -> bool) -> Vec<u32> {
        let threads = self.threads.read();
        let running = threads.iter().filter(|(_, thread)| {
            let mut labels = thread.program.labels.iter();
            labels.any(|label| label.is_intact && accepts(&label.name))
        });
        running.map(|(id, _)| *id).collect()
    }

    /// Keeps commands out of `program` from now on, and says whether none has got in before.
    pub fn shield_intact(&self, program: &Program) -> bool {
        // The lock keeps this from coming between the look and the mark in `admits`.
        let _threads = self.threads.write();
        program.approved.raise();
        !program.tampered.is_raised()
    }

    /// The threads of the agent and the tools.
    pub fn shielded(&self) -> Vec<u32> {
        let threads = self.threads.read();
        let shielded = threads
            .iter()
            .filter(|(_, thread)| thread.program.is_shielded());
        shielded.map(|(id, _)| *id).collect()
    }

    /// Whether `caller` may get at the thread `target`.
    pub fn admits(&self, caller: &Program, target: u32, reach: Reach) -> bool {
        // The lock keeps the target's exec from coming between the look and the mark.
        let threads = self.threads.read();
        let Some(Thread { program, .. }) = threads.get(&target) else {
            return true;
        };
        let is_same = std::ptr::eq(caller, &**program);
        if program.is_shielded() {
            return is_same || are_one(caller, program);
        }
        if reach == Reach::Enter && !is_same {
            program.tampered.raise();
        }
        true
    }
}

/// Whether `caller` has all the rights of `target` anyway.
fn are_one(caller: &Program, target: &Program) -> bool {
    caller.is_agent() && target.is_agent()
        || !caller.is_relay && caller.trust_as(target) == Some(Trust::Installed)
        || target.trust_as(caller).is_some() && caller.trust() == Trust::Installed
}

/// It still has a copy of the agent's memory, so it stays shielded.
fn orphaned(agent: &Program) -> Program {
    let orphan = Program {
        name: agent.name.clone(),
        file: agent.file.clone(),
        part: Part::None,
        starters: agent.starters.clone(),
        labels: agent.labels.clone(),
        released: agent.released.clone(),
        ..Program::default()
    };
    if agent.is_shielded() {
        orphan.approved.raise();
    }
    orphan
}
