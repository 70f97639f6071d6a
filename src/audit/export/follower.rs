//! A thread that follows a live run's log for one collector.
//!
//! The log on disk is its only queue. So no request ever waits for the collector, memory does not
//! grow while that is away, and all is sent once it is back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use parking_lot::{Condvar, Mutex};

use super::sender::Sender;
use crate::audit::reader::Reader;
use crate::audit::run::Run;
use crate::debug::OrLog;
use crate::policy::collector::Collector;
use crate::text::{self, counted};

/// Between two looks at the log, and at most between two attempts after a failure.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));
/// How long the end of a run waits for all collectors together.
const PATIENCE: Duration = Duration::from_secs(2);

struct Follower {
    collector: Collector,
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Default)]
struct Progress {
    is_log_closed: bool,
    has_ended: bool,
    /// Whether the collector has taken the whole log.
    is_complete: bool,
    sent: u64,
    failure: Option<String>,
}

/// The followers of one run.
pub struct Export(Vec<Arc<Follower>>);

impl Export {
    pub fn start(run: &Run, collectors: &[Collector]) -> anyhow::Result<Self> {
        let mut followers = Vec::new();
        for collector in collectors {
            let follower = Arc::new(Follower {
                collector: collector.clone(),
                progress: Mutex::default(),
                changed: Condvar::new(),
            });
            let (own, sender) = (follower.clone(), Sender::new(Reader::of(run)?, collector));
            let builder = std::thread::Builder::new().name("guard-export".into());
            builder.spawn(move || own.follow(sender))?;
            followers.push(follower);
        }
        Ok(Self(followers))
    }

    /// The log has its last record. Returns a warning for each collector that did not get all.
    pub fn finish(&self, run: &Run) -> Vec<String> {
        for follower in &self.0 {
            follower.progress.lock().is_log_closed = true;
            follower.changed.notify_all();
        }
        let deadline = Instant::now() + PATIENCE;
        let followers = self.0.iter();
        followers
            .filter_map(|it| it.await_end(run, deadline))
            .collect()
    }
}

impl Follower {
    fn follow(&self, mut sender: Sender) {
        // The main thread handles signals, and the kernel sends one for each thread that ends.
        SigSet::all().thread_block().or_log();
        let mut pause = PAUSES.0;
        loop {
            let mut progress = self.progress.lock();
            self.changed
                .wait_while_for(&mut progress, |it| !it.is_log_closed, pause);
            let is_last = progress.is_log_closed;
            drop(progress);
            let result = self.catch_up(&mut sender, is_last);
            pause = match result {
                Ok(()) => PAUSES.0,
                Err(_) => PAUSES.1.min(pause * 2),
            };
            let mut progress = self.progress.lock();
            let rejection = (sender.rejected > 0).then(|| "it rejected the others".into());
            progress.failure = result.err().map(|error| format!("{error:#}")).or(rejection);
            if is_last {
                (progress.has_ended, progress.is_complete) = (true, progress.failure.is_none());
                self.changed.notify_all();
                return;
            }
        }
    }

    fn catch_up(&self, sender: &mut Sender, is_last: bool) -> anyhow::Result<()> {
        while sender.send_batch()? {
            self.progress.lock().sent = sender.sent;
        }
        if is_last { sender.close() } else { Ok(()) }
    }

    fn await_end(&self, run: &Run, deadline: Instant) -> Option<String> {
        let mut progress = self.progress.lock();
        self.changed
            .wait_while_until(&mut progress, |it| !it.has_ended, deadline);
        let (collector, id) = (&self.collector, &run.id);
        let why = progress.failure.as_deref().unwrap_or("it is too slow");
        let sent = counted(progress.sent, "record");
        (!progress.is_complete).then(|| {
            text::show(format_args!(
                "{collector} has only {sent} of this run: {why}; to send all again: guard log {id} --export '{collector}'"
            ))
        })
    }
}
