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
use super::grant::Grant;
use super::same_command::is_same_command;
use crate::command::catalogue;
use crate::gateway::temp_file;
use crate::policy::path_of;
use crate::request::{Caller, Command, Edit, File, Op, Process, Request};
use crate::workspace::Workspace;

/// How long a "no" also answers retries and fallbacks.
const RETRY_WINDOW: Duration = Duration::from_secs(10);
/// Past these limits the oldest refusals, and a process's oldest grants, are lost, which can only cause a question.
const MOST_REFUSALS: usize = 256;
const MOST_GRANT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct GrantStore {
    holders: RwLock<Holders>,
    refusals: Mutex<VecDeque<Refusal>>,
}

#[derive(Default)]
struct Holders {
    by_pid: FxHashMap<u32, Holder>,
    /// How many were alive when the dead were last dropped.
    survivors: usize,
}

#[derive(Default)]
struct Holder {
    started: u64,
    grants: Vec<Arc<Grant>>,
    /// An exec that is under way, and what it will bring. A process can make its own exec fail, and must gain nothing by it.
    exec: Option<Command>,
    promised: Vec<Arc<Grant>>,
}

fn add(grants: &mut Vec<Arc<Grant>>, more: Vec<Arc<Grant>>) {
    let (known, mut bytes) = (grants.len(), 0);
    grants.extend(more);
    let last_lost = grants.iter().rposition(|grant| {
        bytes += grant.bytes();
        bytes > MOST_GRANT_BYTES
    });
    grants.drain(..last_lost.map_or(0, |position| known.min(position + 1)));
}

struct Refusal {
    at: Instant,
    subjects: Vec<Request>,
    covers: Vec<Cover>,
    reason: String,
}

impl GrantStore {
    /// Gives `grants` to the first process of `lineage`, and so to its descendants: at once, or when its `exec` succeeds.
    pub fn grant(&self, lineage: &[Process], exec: Option<&Command>, grants: Vec<Arc<Grant>>) {
        let Some(process) = lineage.first() else {
            return;
        };
        let mut holders = self.holders.write();
        if holders.by_pid.len() > 2 * holders.survivors + 8 {
            holders
                .by_pid
                .retain(|pid, _| kill(Pid::from_raw(*pid as i32), None) != Err(Errno::ESRCH));
            holders.survivors = holders.by_pid.len();
        }
        let fresh = || Holder {
            started: process.started,
            ..Holder::default()
        };
        let holder = holders.by_pid.entry(process.pid).or_insert_with(fresh);
        if holder.started != process.started {
            *holder = fresh();
        }
        if exec.is_some() && holder.exec.as_ref() != exec {
            (holder.exec, holder.promised) = (exec.cloned(), Vec::new());
        }
        add(
            if exec.is_some() {
                &mut holder.promised
            } else {
                &mut holder.grants
            },
            grants,
        );
    }

    /// The caller's `exec` has succeeded.
    pub fn exec_succeeded(&self, exec: &Command, caller: &dyn Caller) {
        if self.holders.read().by_pid.is_empty() {
            return;
        }
        let pid = caller.pid();
        if let Some(holder) = self.holders.write().by_pid.get_mut(&pid) {
            let promised = std::mem::take(&mut holder.promised);
            if holder.exec.take().as_ref() == Some(exec) {
                add(&mut holder.grants, promised);
            }
        }
    }

    /// The nearest grant in `lineage` that `applies`, which also gets the processes below the grant's holder.
    /// `exec` is the request that is being judged, if it is one.
    pub fn find<'a>(
        &self,
        lineage: impl FnOnce() -> &'a [Process],
        exec: Option<&Command>,
        applies: impl Fn(&Grant, &[Process]) -> bool,
    ) -> Option<Arc<Grant>> {
        if self.holders.read().by_pid.is_empty() {
            return None;
        }
        let lineage = lineage();
        let holders = self.holders.read();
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
                .find(|grant| applies(grant, &lineage[..depth]))
                .cloned()
        })
    }

    /// Notes a "no". For a moment it answers, for the whole run, whatever would ask the same again.
    pub fn refuse(
        &self,
        subjects: &[Request],
        reason: String,
        caller: &dyn Caller,
        workspace: &Workspace,
    ) {
        let covers = subjects
            .iter()
            .flat_map(|subject| changes_of(subject, caller, workspace))
            .map(Cover::of)
            .collect();
        let mut refusals = self.refusals.lock();
        refusals.retain(|refusal| refusal.at.elapsed() < RETRY_WINDOW);
        if refusals.len() == MOST_REFUSALS {
            refusals.pop_front();
        }
        refusals.push_back(Refusal {
            at: Instant::now(),
            subjects: subjects.to_vec(),
            covers,
            reason,
        });
    }

    /// The reason of a recent refusal of which `part` is a retry, or another way to the same end.
    pub fn refusal(
        &self,
        part: &Request,
        caller: &dyn Caller,
        workspace: &Workspace,
    ) -> Option<String> {
        let is_recent = |refusal: &&Refusal| refusal.at.elapsed() < RETRY_WINDOW;
        self.refusals.lock().back().filter(is_recent)?;
        let mut ends = changes_of(part, caller, workspace);
        ends.extend(temp_file::target_of(part, caller, workspace));
        let is_retry = |subject: &Request| match (subject, part) {
            (Request::Shell(shown), Request::Shell(command)) => is_same_command(shown, command),
            (Request::Edit(shown), Request::Edit(edit)) => {
                let (shown, path) = (&shown.file.path, &edit.file.path);
                shown.parent() == path.parent()
                    && (temp_file::is_anonymous(shown) || temp_file::is_anonymous(path))
            }
            _ => false,
        };
        let refusals = self.refusals.lock();
        let refusal = refusals.iter().filter(is_recent).find(|refusal| {
            refusal.subjects.iter().any(is_retry)
                || refusal
                    .covers
                    .iter()
                    .any(|cover| ends.iter().any(|end| cover.includes(end)))
        });
        refusal.map(|refusal| refusal.reason.clone())
    }
}

/// What `request` comes down to: for a command, the files and trees that it would change.
fn changes_of(request: &Request, caller: &dyn Caller, workspace: &Workspace) -> Vec<Request> {
    let command = match request {
        Request::Shell(command) => command,
        Request::Edit(edit) => {
            return vec![Request::Edit(Edit {
                content: None,
                ..edit.clone()
            })];
        }
        _ => return vec![request.clone()],
    };
    let effects = catalogue::effects(command, workspace, caller);
    let trees = effects
        .trees
        .into_iter()
        .map(|tree| Request::Edit(Edit::new(Op::Rmdir, File::at(tree))));
    // Many commands have the whole workspace for their tree, and are no fallback for one another.
    let is_change =
        |file: &Request| matches!(file, Request::Edit(_)) && path_of(file) != Some(&workspace.root);
    effects
        .files
        .into_iter()
        .chain(trees)
        .filter(is_change)
        .collect()
}
