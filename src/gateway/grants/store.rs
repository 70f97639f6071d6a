//! The grants of live processes.

use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::grant::Grant;
use super::holding::Holding;
use crate::command::catalogue::kinds;
use crate::request::{Caller, Command, Process, Program, Trust};

/// Past this size a process's oldest grants are lost, which can only cause a question.
const MOST_GRANT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct GrantStore(RwLock<Holders>);

#[derive(Default)]
struct Holders {
    by_pid: FxHashMap<u32, Holder>,
    /// How many were alive when the dead were last dropped.
    survivors: usize,
}

#[derive(Default)]
struct Holder {
    started: u64,
    grants: Vec<Held>,
    /// An exec that is under way, and what it will bring. A process can make its own exec fail, and
    /// must gain nothing by it.
    exec: Option<Command>,
    promised: Vec<Held>,
}

type Held = (Arc<Grant>, Holding);

fn add(grants: &mut Vec<Held>, more: impl IntoIterator<Item = Arc<Grant>>, holding: Holding) {
    let (known, mut bytes) = (grants.len(), 0);
    grants.extend(more.into_iter().map(|grant| (grant, holding.clone())));
    let last_lost = grants.iter().rposition(|(grant, _)| {
        bytes += grant.bytes();
        bytes > MOST_GRANT_BYTES
    });
    grants.drain(..last_lost.map_or(0, |position| known.min(position + 1)));
}

impl GrantStore {
    /// Gives `grants` to the first process of `lineage`, which runs `program`: at once, or when its
    /// `exec` succeeds.
    pub fn grant(
        &self,
        lineage: &[Process],
        program: Arc<Program>,
        exec: Option<&Command>,
        grants: Vec<Arc<Grant>>,
    ) {
        let Some(process) = lineage.first() else {
            return;
        };
        let mut holders = self.0.write();
        if holders.by_pid.len() > 2 * holders.survivors + 8 {
            holders
                .by_pid
                .retain(|pid, _| kill(Pid::from_raw(*pid as i32), None) != Err(Errno::ESRCH));
            holders.survivors = holders.by_pid.len();
        }
        let holder = holders.by_pid.entry(process.pid).or_default();
        // An earlier process may have had the same id.
        if holder.started != process.started {
            *holder = Holder {
                started: process.started,
                ..Holder::default()
            };
        }
        if exec.is_some() && holder.exec.as_ref() != exec {
            (holder.exec, holder.promised) = (exec.cloned(), Vec::new());
        }
        match exec {
            Some(_) => add(&mut holder.promised, grants, Holding::Promised),
            None => add(&mut holder.grants, grants, Holding::SinceCall(program)),
        }
    }

    /// The caller's `exec` has succeeded.
    pub fn exec_succeeded(&self, exec: &Command, caller: &dyn Caller) {
        if self.0.read().by_pid.is_empty() {
            return;
        }
        let pid = caller.pid();
        if let Some(holder) = self.0.write().by_pid.get_mut(&pid) {
            let promised = std::mem::take(&mut holder.promised);
            if holder.exec.take().as_ref() == Some(exec) {
                let program = caller.program();
                if promised
                    .iter()
                    .any(|(grant, _)| makes_a_tool(grant, &program))
                {
                    program.approved.raise();
                    program.has_login.get_or_init(|| true);
                }
                let grants = promised.into_iter().map(|(grant, _)| grant);
                add(&mut holder.grants, grants, Holding::SinceExec(program));
            }
        }
    }

    /// The nearest grant in `lineage` that `applies`, which is also told how the grant is
    /// held. `exec` is the request that is being judged, if it is one.
    pub fn find<'a>(
        &self,
        lineage: impl FnOnce() -> &'a [Process],
        exec: Option<&Command>,
        applies: impl Fn(&Grant, &Holding) -> bool,
    ) -> Option<Arc<Grant>> {
        if self.0.read().by_pid.is_empty() {
            return None;
        }
        let lineage = lineage();
        let holders = self.0.read();
        lineage.iter().enumerate().find_map(|(depth, process)| {
            let holder = holders
                .by_pid
                .get(&process.pid)
                .filter(|holder| holder.started == process.started)?;
            let promised = if depth == 0 && holder.exec.as_ref() == exec {
                &holder.promised[..]
            } else {
                &[]
            };
            holder
                .grants
                .iter()
                .chain(promised)
                .rev()
                .find(|(grant, holding)| applies(grant, holding))
                .map(|(grant, _)| grant.clone())
        })
    }
}

/// Whether `grant` is for `program` itself, and that runs no code of the run's.
fn makes_a_tool(grant: &Grant, program: &Program) -> bool {
    let is_its = |command: &Command| command.program == program.name;
    grant.is_running()
        && grant.command.as_ref().is_some_and(is_its)
        && program.trust() >= Trust::Project
        && !kinds::is_a("shell", &program.name)
        && (program.command.is_some() || !kinds::runs_code(&program.name))
}
