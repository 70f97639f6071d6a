//! Follows the questions of all live runs from another process, and lets a terminal answer them.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;
use serde::Deserialize;

use super::client::Client;
use super::protocol::Call;
use crate::approval::details::Details;
use crate::approval::queue::Posted;
use crate::approval::terminal::{Input, Standalone};
use crate::audit::Run;
use crate::debug::OrLog;
use crate::gateway::Answer;
use crate::sys::signals::Inbox;
use crate::workspace::Workspace;

/// How often to look for runs that have begun.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);
/// A run makes its directory before its socket.
const START_TIME: jiff::SignedDuration = jiff::SignedDuration::from_secs(60);

/// What the watcher's user is told.
pub enum News<'a> {
    Asked(&'a Details),
    /// It was answered elsewhere or withdrawn, or its run has ended.
    Closed(&'a Details),
    /// It was answered on this terminal.
    Answered(&'a Details, &'a Answer),
    Failure(anyhow::Error),
}

pub type Tell<'a> = dyn FnMut(News) -> std::io::Result<()> + 'a;

pub struct Watch<'a> {
    workspace: &'a Workspace,
    terminal: Option<Standalone>,
    /// The directories of the runs that are followed or over.
    known: HashSet<PathBuf>,
    followed: Vec<Followed>,
    /// Oldest first, each with the directory of its run.
    questions: Vec<(PathBuf, Arc<Posted>)>,
}

struct Followed {
    directory: PathBuf,
    lines: BufReader<UnixStream>,
    /// The start of a line whose end has not arrived.
    partial: Vec<u8>,
}

/// A line from a run. Any other is the reply to the call.
#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Closed { closed: String },
    Refused { error: String },
    Asked(Box<Details>),
}

impl<'a> Watch<'a> {
    /// It takes answers if it `may_answer` and has a terminal to itself.
    pub fn new(workspace: &'a Workspace, may_answer: bool) -> Self {
        Self {
            workspace,
            terminal: may_answer.then(Standalone::open).flatten(),
            known: HashSet::new(),
            followed: Vec::new(),
            questions: Vec::new(),
        }
    }

    pub fn takes_answers(&self) -> bool {
        self.terminal.is_some()
    }

    /// Returns when the user or a signal ends it.
    pub fn run(mut self, tell: &mut Tell) -> anyhow::Result<()> {
        use Signal::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};
        let signals = Inbox::catch(&[SIGINT, SIGTERM, SIGHUP, SIGWINCH])?;
        let mut next_search = Instant::now();
        loop {
            if next_search <= Instant::now() {
                self.follow_new_runs(tell)?;
                next_search = Instant::now() + SEARCH_INTERVAL;
            }
            let has_news = self.wait(&signals, next_search);
            if std::iter::from_fn(|| signals.next()).any(|it| it.signal != libc::SIGWINCH) {
                return Ok(());
            }
            // Keys come first, since they were typed at the question that is on the screen now.
            match self.terminal.as_mut().and_then(Standalone::input) {
                Some(Input::Interrupt) => return Ok(()),
                Some(Input::Answer(answer)) => self.answer_oldest(&answer, tell)?,
                None if !has_news
                    && self.terminal.as_ref().and_then(Standalone::keys).is_some() =>
                {
                    continue;
                }
                None => {}
            }
            self.read_runs(tell)?;
            if let Some((terminal, (_, oldest))) =
                self.terminal.as_mut().zip(self.questions.first())
            {
                terminal.show(oldest, self.questions.len());
            }
        }
    }

    /// Returns false if only time has passed.
    fn wait(&self, signals: &Inbox, until: Instant) -> bool {
        let terminal = self.terminal.as_ref();
        let runs = self.followed.iter().map(|run| run.lines.get_ref().as_fd());
        let all = runs
            .chain(terminal.and_then(Standalone::keys))
            .chain([signals.as_fd()]);
        let mut fds: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let deadline = terminal.and_then(Standalone::deadline);
        let time = deadline
            .unwrap_or(until)
            .min(until)
            .saturating_duration_since(Instant::now());
        ppoll(&mut fds, Some(time.into()), None) != Ok(0) || deadline.is_some()
    }

    fn follow_new_runs(&mut self, tell: &mut Tell) -> anyhow::Result<()> {
        for run in Run::all(self.workspace)?.into_iter().rev() {
            if self.known.contains(&run.directory) {
                continue;
            }
            let client = Client::connect(&run.directory);
            match client.and_then(|client| client.map(Client::watch).transpose()) {
                Ok(Some(lines)) => self.followed.push(Followed {
                    directory: run.directory.clone(),
                    partial: Vec::new(),
                    lines,
                }),
                Ok(None) if is_starting(&run) => continue,
                Ok(None) => {}
                Err(error) => self.tell(
                    tell,
                    News::Failure(error.context(format!("run {}", run.id))),
                )?,
            }
            self.known.insert(run.directory);
        }
        Ok(())
    }

    fn read_runs(&mut self, tell: &mut Tell) -> std::io::Result<()> {
        for mut run in std::mem::take(&mut self.followed) {
            let is_live = loop {
                match run.lines.read_until(b'\n', &mut run.partial) {
                    Ok(_) if run.partial.ends_with(b"\n") => self.take_line(&mut run, tell)?,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break true,
                    _ => break false,
                }
            };
            if is_live {
                self.followed.push(run);
            } else {
                self.close(|(directory, _)| *directory == run.directory, tell)?;
            }
        }
        Ok(())
    }

    fn take_line(&mut self, run: &mut Followed, tell: &mut Tell) -> std::io::Result<()> {
        match serde_json::from_slice(&std::mem::take(&mut run.partial)) {
            Ok(Line::Closed { closed }) => self.close(|(_, it)| it.details.id == closed, tell),
            Ok(Line::Refused { error }) => self.tell(tell, News::Failure(anyhow::anyhow!(error))),
            Ok(Line::Asked(details)) => {
                if self.terminal.is_none() {
                    tell(News::Asked(&details))?;
                }
                let posted = Arc::new(Posted::of_another_process(*details));
                self.questions.push((run.directory.clone(), posted));
                Ok(())
            }
            Err(_) => Ok(()),
        }
    }

    fn close(
        &mut self,
        is_closed: impl Fn(&(PathBuf, Arc<Posted>)) -> bool,
        tell: &mut Tell,
    ) -> std::io::Result<()> {
        let closed: Vec<_> = self.questions.extract_if(.., |it| is_closed(it)).collect();
        let mut closed = closed.iter();
        closed.try_for_each(|(_, posted)| self.tell(tell, News::Closed(&posted.details)))
    }

    fn answer_oldest(&mut self, answer: &Answer, tell: &mut Tell) -> std::io::Result<()> {
        let (directory, posted) = self.questions.remove(0);
        let call = Call::answering(&posted.details.id, answer);
        let client = Client::connect(&directory).or_log().flatten();
        let news = match client.map(|mut client| client.call(&call)) {
            Some(Ok(_)) => News::Answered(&posted.details, answer),
            Some(Err(error)) => News::Failure(error),
            None => News::Closed(&posted.details),
        };
        self.tell(tell, news)
    }

    /// Takes the question off the screen first.
    fn tell(&mut self, tell: &mut Tell, news: News) -> std::io::Result<()> {
        self.terminal.iter_mut().for_each(Standalone::hide);
        tell(news)
    }
}

fn is_starting(run: &Run) -> bool {
    jiff::Timestamp::now().duration_since(run.started) < START_TIME && run.last_record().is_none()
}
