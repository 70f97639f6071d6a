//! An undo is a run of its own with a journal of its own, so it keeps all that it replaces.

mod executor;
mod operations;
pub mod plan;
mod repository;

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, bail};
use nix::errno::Errno;

use self::executor::{Executor, Progress, has_mode_from_run};
use self::operations::Operations;
use self::plan::{Obstacle, Plan};
use super::diff::changes::Selection;
use super::diff::comparison::Comparison;
use super::diff::history::History;
use crate::audit::{Log, Run};
use crate::debug::OrLog;
use crate::policy::Policy;
use crate::undo::format::{JournalFile, Store, Unfinished};
use crate::workspace::Workspace;

/// The undoing of one run, which is neither pruned nor undone by anyone else meanwhile.
pub struct Undo {
    run: Run,
    selection: Selection,
    force: bool,
    _lock: File,
}

/// How an undo went.
pub struct Report {
    /// The undo as a run.
    pub run: Run,
    pub obstacles: Vec<(PathBuf, Obstacle)>,
    pub failures: Vec<(PathBuf, io::Error)>,
    pub was_interrupted: bool,
    pub files_changed: usize,
}

impl Report {
    pub fn is_complete(&self) -> bool {
        !self.was_interrupted && self.obstacles.is_empty() && self.failures.is_empty()
    }
}

impl Undo {
    pub fn begin(run: Run, selection: Selection, force: bool) -> anyhow::Result<Self> {
        let log = File::options().append(true).open(run.log_path());
        let log = log.with_context(|| format!("cannot open the records of run {}", run.id))?;
        // Whoever merely checks whether the run is live holds the lock for a moment.
        let is_held = |_| {
            matches!(log.try_lock(), Err(TryLockError::WouldBlock))
                .then(|| std::thread::sleep(std::time::Duration::from_millis(20)))
                .is_some()
        };
        if (0..10).all(is_held) {
            bail!(
                "run {} is still going on, or is being undone; try again when it has ended",
                run.id
            );
        }
        Ok(Self {
            run,
            selection,
            force,
            _lock: log,
        })
    }

    /// What would be done to the files as they are now.
    pub fn plan(&self) -> anyhow::Result<Plan> {
        let history = History::read(&self.run, false)?;
        // A preview has to work on a full disk too, where an undo will not begin.
        history.close_killed_run(&self.run).or_log();
        Ok(Plan::new(
            Comparison::take(history),
            &self.selection,
            self.force,
        ))
    }

    pub fn perform(
        &self,
        mut plan: Plan,
        workspace: &Workspace,
        progress: Progress,
    ) -> anyhow::Result<Report> {
        // It is marked as an undo before it has a log, so that it can never pass for the latest
        // run.
        let run = Run::create(workspace)?;
        let restored = Store::create(&run).and_then(|_| JournalFile::create(&run.restored_path()));
        let restored =
            restored.context("cannot keep what the undo would replace, so nothing was changed")?;
        let argv = ["guard", "undo", &self.run.id].map(Into::into);
        let log = Log::create(&run, None, &argv, workspace, &Policy::default())?;
        let mut operations = Operations::new(&run);
        // What lies in a directory that the run locked shows only once that is open.
        while make_accessible(&plan.comparison, &mut operations) {
            plan = self.plan()?.after(&plan);
        }
        let unfinished = Unfinished::open(&self.run)?;
        let obstacles = plan.obstacles();
        let mut failures: Vec<_> = plan
            .comparison
            .unreadable_directories()
            .map(|(path, errno)| (path, errno.into()))
            .collect();
        let mut executor = Executor::new(plan, operations, unfinished, &workspace.root, progress);
        executor.take_steps();
        executor.finish(restored)?;
        failures.append(&mut executor.failures);
        let was_interrupted = executor.is_stopped;
        let files_changed = executor.operations.journal.finish()?;
        let report = Report {
            run,
            obstacles,
            failures,
            was_interrupted,
            files_changed,
        };
        log.close(Some(ExitStatus::from_raw(
            i32::from(!report.is_complete()) << 8,
        )))?;
        Ok(report)
    }
}

/// Says whether it opened any directory.
fn make_accessible(comparison: &Comparison, operations: &mut Operations) -> bool {
    let tree = comparison.tree();
    let mut has_opened = false;
    for &(node, errno) in &comparison.unreadable {
        if errno == Errno::EACCES && has_mode_from_run(tree, node) {
            has_opened |= operations.make_accessible(&tree.path(node)).or_log() == Some(true);
        }
    }
    has_opened
}
