//! An undo is a run of its own with a journal of its own, so it keeps all that it replaces.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, bail};
use nix::errno::Errno;

use super::changes::Selection;
use super::hands::Hands;
use super::history::History;
use super::plan::{Obstacle, Plan};
use super::store::Store;
use super::survey::Survey;
use super::tape::Tape;
use super::unfinished::Unfinished;
use super::work::{Progress, Work, has_mode_from_run};
use crate::audit::{Log, Run};
use crate::policy::Policy;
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
        let _ = history.tie_off(&self.run);
        Ok(Plan::new(
            Survey::take(history),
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
        // It is marked as an undo before it has a log, so that it can never pass for the latest run.
        let run = Run::create(workspace)?;
        let restored = Store::create(&run).and_then(|_| Tape::create(&run.restored_path()));
        let restored =
            restored.context("cannot keep what the undo would replace, so nothing was changed")?;
        let argv = ["guard", "undo", &self.run.id].map(Into::into);
        let (log, mut hands) = (
            Log::create(&run, None, &argv, workspace, &Policy::default())?,
            Hands::new(&run),
        );
        // What lies in a directory that the run locked shows only once that is open.
        while open_up(&plan.survey, &mut hands) {
            plan = self.plan()?.after(&plan);
        }
        let unfinished = Unfinished::open(&self.run)?;
        let obstacles = plan.obstacles();
        let mut failures: Vec<_> = plan
            .survey
            .closed_directories()
            .map(|(path, errno)| (path, errno.into()))
            .collect();
        let mut work = Work::new(plan, hands, unfinished, &workspace.root, progress);
        work.take_steps();
        work.tidy_up(restored)?;
        failures.append(&mut work.failures);
        let (was_interrupted, files_changed) = (work.is_stopped, work.hands.finish()?);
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
fn open_up(survey: &Survey, hands: &mut Hands) -> bool {
    let locked = survey
        .closed
        .iter()
        .filter(|&&(node, errno)| errno == Errno::EACCES && has_mode_from_run(survey.tree(), node));
    locked
        .filter(|&&(node, _)| hands.open_up(&survey.tree().path(node)).unwrap_or(false))
        .count()
        > 0
}
