//! The grants of live processes, and recent refusals.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::cover::Cover;
use super::grant::{self, Grant};
use super::stand_in;
use crate::catalogue;
use crate::policy::path_of;
use crate::request::{Caller, Edit, File, Op, Process, Request};
use crate::scene::Scene;

/// How long a "no" also answers retries and fallbacks.
const RETRY_WINDOW: Duration = Duration::from_secs(10);
/// A process that gathers more grants than this loses its oldest, which can only cause a question.
const MOST_GRANTS: usize = 4096;

#[derive(Default)]
pub struct Ledger {
    holders: RwLock<Holders>,
    refusals: Mutex<VecDeque<Refusal>>,
}

#[derive(Default)]
struct Holders {
    by_pid: FxHashMap<u32, Holder>,
    /// How many were alive when the dead were last dropped.
    survivors: usize,
}

struct Holder {
    started: u64,
    grants: VecDeque<Arc<Grant>>,
}

struct Refusal {
    at: Instant,
    subjects: Vec<Request>,
    covers: Vec<Cover>,
    reason: String,
}

impl Ledger {
    /// Gives `grants` to the first process of `lineage`, and so to its descendants.
    pub fn grant(&self, lineage: &[Process], grants: Vec<Arc<Grant>>) {
        let Some(process) = lineage.first() else { return };
        let mut holders = self.holders.write();
        if holders.by_pid.len() > 2 * holders.survivors + 8 {
            holders.by_pid.retain(|pid, _| kill(Pid::from_raw(*pid as i32), None) != Err(Errno::ESRCH));
            holders.survivors = holders.by_pid.len();
        }
        let fresh = || Holder { started: process.started, grants: VecDeque::new() };
        let holder = holders.by_pid.entry(process.pid).or_insert_with(fresh);
        if holder.started != process.started {
            *holder = fresh();
        }
        holder.grants.extend(grants);
        holder.grants.drain(..holder.grants.len().saturating_sub(MOST_GRANTS));
    }

    /// The nearest grant in `lineage` that `applies`, which also gets the processes below the grant's holder.
    pub fn find<'a>(
        &self,
        lineage: impl FnOnce() -> &'a [Process],
        applies: impl Fn(&Grant, &[Process]) -> bool,
    ) -> Option<Arc<Grant>> {
        if self.holders.read().by_pid.is_empty() {
            return None;
        }
        let lineage = lineage();
        let holders = self.holders.read();
        lineage.iter().enumerate().find_map(|(depth, process)| {
            let holder = holders.by_pid.get(&process.pid).filter(|holder| holder.started == process.started)?;
            holder.grants.iter().rev().find(|grant| applies(grant, &lineage[..depth])).cloned()
        })
    }

    /// Notes a "no". For a moment it answers, for the whole run, whatever would ask the same again.
    pub fn refuse(&self, subjects: &[Request], reason: String, caller: &dyn Caller, scene: &Scene) {
        let covers = subjects.iter().flat_map(|subject| changes_of(subject, caller, scene)).map(Cover::of).collect();
        let mut refusals = self.refusals.lock();
        refusals.retain(|refusal| refusal.at.elapsed() < RETRY_WINDOW);
        refusals.push_back(Refusal { at: Instant::now(), subjects: subjects.to_vec(), covers, reason });
    }

    /// The reason of a recent refusal of which `part` is a retry, or another way to the same end.
    pub fn refusal(&self, part: &Request, caller: &dyn Caller, scene: &Scene) -> Option<String> {
        let is_recent = |refusal: &&Refusal| refusal.at.elapsed() < RETRY_WINDOW;
        self.refusals.lock().back().filter(is_recent)?;
        let mut ends = changes_of(part, caller, scene);
        ends.extend(stand_in::target_of(part, scene));
        let is_retry = |subject: &Request| match (subject, part) {
            (Request::Shell(shown), Request::Shell(command)) => grant::is_same(shown, command),
            (Request::Edit(shown), Request::Edit(edit)) => {
                let (shown, path) = (&shown.file.path, &edit.file.path);
                shown.parent() == path.parent() && (stand_in::is_anonymous(shown) || stand_in::is_anonymous(path))
            }
            _ => false,
        };
        let refusals = self.refusals.lock();
        let refusal = refusals.iter().filter(is_recent).find(|refusal| {
            refusal.subjects.iter().any(is_retry)
                || refusal.covers.iter().any(|cover| ends.iter().any(|end| cover.includes(end)))
        });
        refusal.map(|refusal| refusal.reason.clone())
    }
}

/// What `request` comes down to: for a command, the files and trees that it would change.
fn changes_of(request: &Request, caller: &dyn Caller, scene: &Scene) -> Vec<Request> {
    let Request::Shell(command) = request else { return vec![request.clone()] };
    let effects = catalogue::effects(command, scene, caller);
    let trees = effects.trees.into_iter().map(|tree| Request::Edit(Edit::new(Op::Rmdir, File::at(tree))));
    // Many commands have the whole workspace for their tree, and are no fallback for one another.
    let is_change = |file: &Request| matches!(file, Request::Edit(_)) && path_of(file) != Some(&scene.workspace);
    effects.files.into_iter().chain(trees).filter(is_change).collect()
}
