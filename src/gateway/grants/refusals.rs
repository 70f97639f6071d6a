//! Recent refusals, which also answer retries and fallbacks.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::cover::{Cover, Covers, Lifts};
use super::same_command::is_same_command;
use crate::command::catalogue;
use crate::gateway::temp_file;
use crate::policy::path_of;
use crate::request::{Caller, Edit, File, Op, Request};
use crate::workspace::Workspace;

/// How long a "no" also answers retries and fallbacks.
const RETRY_WINDOW: Duration = Duration::from_secs(10);

/// Past this number the oldest are lost, which can only cause a question.
const MOST_REFUSALS: usize = 256;

struct Refusal {
    at: Instant,
    subjects: Vec<Request>,
    covers: Covers,
    reason: String,
}

#[derive(Default)]
pub struct Refusals(Mutex<VecDeque<Refusal>>);

impl Refusals {
    /// Notes a "no". For a moment it answers, for the whole run, whatever would ask the same again.
    pub fn add(
        &self,
        subjects: &[Request],
        reason: String,
        caller: &dyn Caller,
        workspace: &Workspace,
    ) {
        let covers = subjects
            .iter()
            .flat_map(|subject| changes_of(subject, caller, workspace))
            .map(|change| (Cover::of(change), Lifts::Never))
            .collect();
        let mut refusals = self.0.lock();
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
    pub fn find(
        &self,
        part: &Request,
        caller: &dyn Caller,
        workspace: &Workspace,
    ) -> Option<String> {
        let is_recent = |refusal: &&Refusal| refusal.at.elapsed() < RETRY_WINDOW;
        self.0.lock().back().filter(is_recent)?;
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
        let refusals = self.0.lock();
        let refusal = refusals.iter().filter(is_recent).find(|refusal| {
            refusal.subjects.iter().any(is_retry)
                || ends
                    .iter()
                    .any(|end| refusal.covers.including(end).next().is_some())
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
