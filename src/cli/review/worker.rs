//! The thread that reads the run and reverts. It loads only the turn and the file that are selected.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::commands::{self, Commands};
use super::diff::Diff;
use super::files::{File, Files, Turn};
use super::revert::{self, Outcome, Proposal, Target};
use super::text_view::{Line, RED};
use crate::audit::{Run, Wording};
use crate::debug::OrLog;
use crate::inspect::{Context, RunsLater};
use crate::text;
use crate::undo::{Checkpoint, Timeline};

/// The shortest pause between two refreshes.
const REFRESH: Duration = Duration::from_secs(1);
/// A pause is at least this many times as long as the last load took.
const REST: u32 = 10;
const PROGRESS: Duration = Duration::from_millis(100);

pub enum Job {
    /// Loads the turn, and the diff of the file if one is given.
    Show(Target),
    Propose(Target),
    Revert(Proposal),
}

pub enum Update {
    /// With whether the run is live.
    Turns(Vec<Checkpoint>, bool),
    Files(Turn, Arc<Vec<File>>),
    Diff(Target, Diff),
    Commands(Turn, Vec<Line>),
    /// The turn could not be read.
    Failed(Turn, Line),
    Proposed(Target, anyhow::Result<(Proposal, Vec<Line>)>),
    Progress(usize, usize),
    Reverted(anyhow::Result<Outcome>),
}

/// The main thread's end. Its descriptor is readable when there are updates.
pub struct Worker {
    jobs: Sender<Job>,
    updates: Receiver<Update>,
    wakeups: UnixStream,
    must_stop: Arc<AtomicBool>,
}

impl Worker {
    pub fn start(run: Run, turns: Vec<Checkpoint>, context: Context) -> anyhow::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (sender, updates) = mpsc::channel();
        let (wakeups, waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        waker.set_nonblocking(true)?;
        let must_stop = Arc::<AtomicBool>::default();
        let stop = must_stop.clone();
        let commands = Commands::open(&run, Wording::new(context.workspace.root.clone(), true))?;
        std::thread::Builder::new().spawn(move || {
            let loader = Loader {
                runs_later: RunsLater::new(&context.workspace),
                run,
                context,
                commands,
                turns,
                loaded: None,
                sender,
                waker,
            };
            loader.serve(&queue, &stop);
        })?;
        Ok(Self {
            jobs,
            updates,
            wakeups,
            must_stop,
        })
    }

    pub fn send(&self, job: Job) {
        self.jobs.send(job).or_log();
    }

    pub fn stop_revert(&self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }

    pub fn updates(&self) -> anyhow::Result<impl Iterator<Item = Update>> {
        let read = (&self.wakeups).read(&mut [0; 4096]);
        ensure!(
            !matches!(read, Ok(0)),
            "review cannot read the run any more"
        );
        Ok(self.updates.try_iter())
    }

    pub fn wait(&self) -> Option<Update> {
        self.updates.recv_timeout(Duration::from_secs(60)).ok()
    }
}

impl AsFd for Worker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }
}

struct Loader {
    run: Run,
    context: Context,
    runs_later: RunsLater,
    commands: Commands,
    turns: Vec<Checkpoint>,
    /// `None` when a refresh is due.
    loaded: Option<(Turn, Files)>,
    sender: Sender<Update>,
    waker: UnixStream,
}

impl Loader {
    fn serve(mut self, queue: &Receiver<Job>, must_stop: &AtomicBool) {
        let mut wanted = None;
        let mut due = Instant::now() + REFRESH;
        let mut is_stale = false;
        loop {
            let first = match queue.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            is_stale |= first.is_none();
            // Of the selections that a held key has passed, only the last is loaded.
            for job in first.into_iter().chain(queue.try_iter()) {
                match job {
                    Job::Show(target) => wanted = Some(target),
                    Job::Propose(target) => {
                        must_stop.store(false, Ordering::Relaxed);
                        let proposed = revert::propose(&target, &self.run, &self.context.workspace);
                        self.send(Update::Proposed(target, proposed));
                    }
                    Job::Revert(proposal) => {
                        self.send(Update::Reverted(self.revert(&proposal, must_stop)));
                        is_stale = true;
                    }
                }
            }
            let began = Instant::now();
            if let Some(target) = &wanted
                && let Err(error) = self.show(target, std::mem::take(&mut is_stale))
            {
                let line = Line::new(text::show(format_args!("{error:#}")), RED);
                self.send(Update::Failed(target.turn, line));
            }
            due = due.max(Instant::now() + REFRESH.max(began.elapsed() * REST));
        }
    }

    fn show(&mut self, target: &Target, is_stale: bool) -> anyhow::Result<()> {
        if is_stale {
            self.loaded = None;
            self.turns = Timeline::of(&self.run).checkpoints()?;
            self.send(Update::Turns(self.turns.clone(), self.run.is_live()));
        }
        let turn = self
            .turns
            .iter()
            .find(|turn| Some(turn.number) == target.turn);
        ensure!(
            turn.is_some() == target.turn.is_some(),
            "the turn has no changes any more"
        );
        let kept = self
            .loaded
            .take()
            .filter(|(loaded, _)| *loaded == target.turn);
        let is_new = kept.is_none();
        let files = match kept {
            Some((_, files)) => files,
            None => Files::read(&self.run, turn, &self.context, &self.runs_later)?,
        };
        self.send(Update::Files(target.turn, files.list.clone()));
        let selected = target.file.as_ref();
        let found = selected.and_then(|key| files.list.iter().find(|file| file.is(key)));
        if let Some(file) = found {
            let diff = Diff::of(file, &files.comparison, &self.context);
            self.send(Update::Diff(target.clone(), diff));
        }
        if is_new {
            let mut lines = commands::effects(&self.run, turn);
            lines.extend(files.notes.iter().cloned());
            match self.commands.of(turn) {
                Ok(commands) => lines.extend(commands),
                Err(error) => lines.push(Line::new(text::show(format_args!("{error:#}")), RED)),
            }
            self.send(Update::Commands(target.turn, lines));
        }
        self.loaded = Some((target.turn, files));
        Ok(())
    }

    fn revert(&self, proposal: &Proposal, must_stop: &AtomicBool) -> anyhow::Result<Outcome> {
        let mut shown = Instant::now();
        revert::perform(
            proposal,
            &self.run,
            &self.context.workspace,
            &mut |done, all| {
                if shown.elapsed() > PROGRESS {
                    shown = Instant::now();
                    self.send(Update::Progress(done, all));
                }
                !must_stop.load(Ordering::Relaxed)
            },
        )
    }

    fn send(&self, update: Update) {
        self.sender.send(update).or_log();
        // If the socket is full, the main thread has been woken already.
        (&self.waker).write(&[0]).or_log();
    }
}
