//! An undo is a run of its own with a journal of its own, so it keeps all that it replaces.
//!
//! If the run is live or has several segments, that journal also becomes its next segment. The run's
//! history then stays complete, whatever part of it was taken back, and the run can go on from there.

mod database;
mod executor;
mod groups;
mod operations;
pub mod plan;
mod repository;
pub mod step;

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, bail};
use nix::errno::Errno;
use nix::sys::statvfs::statvfs;

use self::executor::{Executor, Progress, has_mode_from_run};
use self::operations::Operations;
use self::plan::{Plan, Scope};
use self::step::Obstacle;
use super::capture::Journal;
use super::diff::changes::Selection;
use super::diff::comparison::Comparison;
use super::diff::history::History;
use super::diff::span::Span;
use crate::approval::control::Client;
use crate::approval::control::protocol::Call;
use crate::audit::{Log, Run};
use crate::debug::OrLog;
use crate::policy::Policy;
use crate::undo::files;
use crate::undo::format::{JournalFile, Rewind, Store, Unfinished};
use crate::workspace::Workspace;

/// With less room than this, a disk counts as full.
const LITTLE_ROOM: u64 = 4 << 20;

/// The undoing of one run, or of a part of it. While this lives, nobody else undoes or prunes the
/// run, and if the run is live its changes wait.
pub struct Undo {
    run: Run,
    selection: Selection,
    force: bool,
    hold: Hold,
}

enum Hold {
    Ended {
        _lock: File,
    },
    /// The run goes on when the connection closes, however this process ends.
    Paused {
        _connection: Client,
    },
    /// A live run that is only looked at.
    Preview,
}

/// How an undo went.
pub struct Report {
    /// The undo as a run, by which it can be taken back. On a full disk there may be none.
    pub run: Option<Run>,
    pub obstacles: Vec<(PathBuf, Obstacle)>,
    pub failures: Vec<(PathBuf, io::Error)>,
    pub was_interrupted: bool,
    pub files_changed: usize,
    /// The disk was full, so what the undo replaced is gone for good.
    pub is_final: bool,
}

impl Report {
    pub fn is_complete(&self) -> bool {
        !self.was_interrupted && self.obstacles.is_empty() && self.failures.is_empty()
    }
}

/// An undo's own records.
struct Records {
    run: Run,
    log: Log,
    journal: Journal,
    restored: JournalFile,
}

impl Undo {
    /// With `force`, others' work is no obstacle.
    pub fn begin(run: Run, selection: Selection, force: bool) -> anyhow::Result<Self> {
        let hold = hold(&run)?;
        Ok(Self {
            run,
            selection,
            force,
            hold,
        })
    }

    /// For a plan that is only shown. It does not hold a live run up.
    pub fn preview(run: Run, selection: Selection, force: bool) -> anyhow::Result<Self> {
        let hold = if run.is_live() {
            Hold::Preview
        } else {
            hold(&run)?
        };
        Ok(Self {
            run,
            selection,
            force,
            hold,
        })
    }

    /// What taking `span` back would do to the files as they are now.
    pub fn plan(&self, span: Span) -> anyhow::Result<Plan> {
        let history = History::read(
            &self.run,
            span,
            matches!(self.hold, Hold::Preview),
            self.force,
        )?;
        // A preview has to work on a full disk too.
        history.close_killed_run().or_log();
        let scope = Scope {
            span,
            selection: &self.selection,
            force: self.force,
            with_agent_state: span == Span::default() && matches!(self.hold, Hold::Ended { .. }),
        };
        Ok(Plan::new(Comparison::take(history), &scope))
    }

    pub fn perform(
        &self,
        mut plan: Plan,
        workspace: &Workspace,
        progress: Progress,
    ) -> anyhow::Result<Report> {
        anyhow::ensure!(
            !matches!(self.hold, Hold::Preview),
            "a preview changes nothing"
        );
        // Later plans must not take in this undo's own segment.
        let segments = plan.span.segments(&self.run);
        let span = Span {
            end: Some(segments.end),
            ..plan.span
        };
        let is_in_history = matches!(self.hold, Hold::Paused { .. }) || Store::count(&self.run) > 1;
        let rewind = is_in_history.then(|| Rewind {
            time: files::now(),
            start: segments.start,
            end: segments.end,
            is_whole: self.selection.0.is_empty(),
        });
        // What the run made would keep its room if the undo kept it. By force, that may be others'
        // work, which is always kept.
        let is_final = !self.force
            && [&workspace.root, &self.run.directory]
                .into_iter()
                .any(|path| is_full(path));
        let mut files_changed = if is_final { plan.make_room() } else { 0 };
        let records = match self.open_records(workspace, rewind, !is_final) {
            Err(_) if is_final => None,
            records => Some(
                records
                    .context("cannot keep what the undo would replace, so nothing was changed")?,
            ),
        };
        let (run, log, journal, restored) = match records {
            Some(own) => (
                Some(own.run),
                Some(own.log),
                Some(own.journal),
                Some(own.restored),
            ),
            None => (None, None, None, None),
        };
        let mut operations = Operations::new(journal, is_final);
        // What lies in a directory that the run locked shows only once that is open.
        while make_accessible(&plan.comparison, &mut operations) {
            plan = self
                .plan(if is_in_history { span } else { plan.span })?
                .after(&plan);
        }
        let unfinished = match is_in_history {
            // The history itself says how far this undo has come.
            true => Unfinished::default(),
            false => Unfinished::open(&self.run)
                .or_else(|error| is_final.then(Unfinished::default).ok_or(error))?,
        };
        let obstacles = plan.obstacles();
        let unreadable = plan.comparison.unreadable_directories();
        let mut failures: Vec<_> = unreadable
            .map(|(path, errno)| (path, errno.into()))
            .collect();
        let steps = plan.steps().len();
        let mut executor = Executor::new(plan, operations, unfinished, &workspace.root, progress);
        executor.take_steps();
        let finished = executor.finish(restored);
        failures.append(&mut executor.failures);
        let totals = executor
            .operations
            .journal
            .as_ref()
            .map(Journal::finish)
            .transpose();
        files_changed += match finished.and(totals) {
            Ok(Some(totals)) => totals.files_changed,
            Err(error) if !is_final => return Err(error.into()),
            _ => steps.saturating_sub(failures.len()),
        };
        let report = Report {
            run,
            obstacles,
            failures,
            was_interrupted: executor.is_stopped,
            files_changed,
            is_final,
        };
        if let Some(log) = log {
            let closed = log.close(Some(ExitStatus::from_raw(
                i32::from(!report.is_complete()) << 8,
            )));
            closed.or_else(|error| is_final.then_some(()).ok_or(error))?;
        }
        Ok(report)
    }

    fn open_records(
        &self,
        workspace: &Workspace,
        rewind: Option<Rewind>,
        keeps_content: bool,
    ) -> anyhow::Result<Records> {
        let run = Run::create(workspace)?;
        self.fill_records(&run, workspace, rewind, keeps_content)
            .inspect_err(|_| _ = std::fs::remove_dir_all(&run.directory).or_log())
    }

    fn fill_records(
        &self,
        run: &Run,
        workspace: &Workspace,
        rewind: Option<Rewind>,
        keeps_content: bool,
    ) -> anyhow::Result<Records> {
        // It is marked as an undo before it has a log, so that it can never pass for the latest run.
        Store::create(&run.undo_path())?;
        let restored = JournalFile::create(&run.restored_path())?;
        let journal = Journal::of_undo(run, rewind, keeps_content);
        journal.begin()?;
        let argv = ["guard", "undo", &self.run.id].map(Into::into);
        let log = Log::create(run, None, &argv, workspace, &Policy::default())?;
        if rewind.is_some() {
            Store::append_undo(&self.run, run)?;
        }
        Ok(Records {
            run: run.clone(),
            log,
            journal,
            restored,
        })
    }
}

impl Drop for Undo {
    /// A paused run keeps its open files anew when it goes on. Until then, what it writes to them
    /// would count as the undo's work, so the undo must not look finished.
    fn drop(&mut self) {
        if matches!(self.hold, Hold::Paused { .. }) {
            self.hold = Hold::Preview;
            // The run sees to a closed connection before it answers a later one.
            if let Some(mut client) = Client::connect(&self.run.directory).or_log().flatten() {
                client.call(&Call::Mode { mode: None }).or_log();
            }
        }
    }
}

fn hold(run: &Run) -> anyhow::Result<Hold> {
    let log = File::options().append(true).open(run.log_path());
    let log = log.with_context(|| format!("cannot open the records of run {}", run.id))?;
    // Whoever merely checks whether the run is live holds the lock for a moment, and a run that is
    // ending has no socket any more.
    for _ in 0..50 {
        if !matches!(log.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(Hold::Ended { _lock: log });
        }
        if let Some(mut client) = Client::connect(&run.directory)? {
            client
                .call(&Call::Pause {})
                .with_context(|| format!("run {}", run.id))?;
            return Ok(Hold::Paused {
                _connection: client,
            });
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    bail!(
        "run {} is still going on, or is being undone; try again when it has ended",
        run.id
    )
}

fn is_full(path: &Path) -> bool {
    statvfs(path).is_ok_and(|disk| {
        disk.blocks() > 0
            && disk.blocks_available().saturating_mul(disk.fragment_size()) < LITTLE_ROOM
            || disk.files() > 0 && disk.files_available() < 16
    })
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
