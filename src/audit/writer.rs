//! Gets records into the chain, in order. Those that may wait are encoded and hashed by a thread of
//! their own, which also writes the counts of repeats when they are due.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::chain::Chain;
use super::record::Decided;
use super::repeats::Repeats;
use crate::debug::OrLog;

/// A record waits no longer than this, and only until so many do.
const DELAY: Duration = Duration::from_millis(50);
const BATCH: usize = 256;
/// If the thread falls this far behind, callers do its work.
const MOST_WAITING: usize = 4 * BATCH;

pub struct Writer {
    /// Locked before `backlog`.
    output: Mutex<(Chain, Repeats)>,
    backlog: Mutex<Backlog>,
    has_work: Condvar,
}

#[derive(Default)]
struct Backlog {
    records: Vec<Decided>,
    /// When counted or held records have to be written.
    due: Option<Instant>,
    has_thread: bool,
    /// The thread waits for a first record. Otherwise it will look again by itself, and waking it
    /// costs a caller time.
    is_asleep: bool,
    /// The log could not be written, which each request must learn at once.
    has_outage: bool,
    is_closed: bool,
}

impl Writer {
    pub fn new(chain: Chain) -> Arc<Self> {
        Arc::new(Self {
            output: Mutex::new((chain, Repeats::default())),
            backlog: Mutex::default(),
            has_work: Condvar::new(),
        })
    }

    /// Takes a record that will be written soon, or gives it back.
    pub fn defer(self: &Arc<Self>, decided: Decided) -> Option<Decided> {
        let mut backlog = self.backlog.lock();
        self.start_thread(&mut backlog);
        if !backlog.has_thread || backlog.has_outage || backlog.is_closed {
            return Some(decided);
        }
        backlog.records.push(decided);
        if std::mem::take(&mut backlog.is_asleep) || backlog.records.len() == BATCH {
            self.has_work.notify_one();
        }
        if backlog.records.len() >= MOST_WAITING {
            drop(backlog);
            self.write_waiting();
        }
        None
    }

    /// Runs `action` on the chain, with all that was waiting in its buffer.
    pub fn with_chain<T>(
        self: &Arc<Self>,
        action: impl FnOnce(&mut Chain, &mut Repeats) -> T,
    ) -> T {
        let (chain, repeats) = &mut *self.output.lock();
        let waiting = std::mem::take(&mut self.backlog.lock().records);
        for decided in waiting {
            repeats.add(decided, chain);
        }
        repeats.write_due(chain);
        let result = action(chain, repeats);
        let mut backlog = self.backlog.lock();
        backlog.has_outage = chain.has_outage();
        let earlier = std::mem::replace(&mut backlog.due, repeats.due());
        if backlog.due.is_some() && backlog.due != earlier {
            self.start_thread(&mut backlog);
            if backlog.is_asleep {
                self.has_work.notify_one();
            }
        }
        result
    }

    /// From now on nothing waits.
    pub fn stop(&self) {
        self.backlog.lock().is_closed = true;
        self.has_work.notify_one();
    }

    fn start_thread(self: &Arc<Self>, backlog: &mut Backlog) {
        if !backlog.has_thread {
            let writer = self.clone();
            backlog.has_thread = thread::Builder::new()
                .name("audit".into())
                .spawn(move || writer.run())
                .is_ok();
        }
    }

    fn write_waiting(self: &Arc<Self>) {
        // After an error the records stay in the buffer, and the next request meets it.
        self.with_chain(|chain, _| chain.flush()).or_log();
    }

    /// Sleeps until a record waits or is due, then gathers more for `DELAY` or until there is a
    /// batch.
    fn run(self: Arc<Self>) {
        loop {
            let mut backlog = self.backlog.lock();
            backlog.is_asleep = backlog.records.is_empty();
            while backlog.is_asleep && !backlog.is_closed {
                match backlog.due {
                    Some(due) if due <= Instant::now() => backlog.is_asleep = false,
                    Some(due) => _ = self.has_work.wait_until(&mut backlog, due),
                    None => self.has_work.wait(&mut backlog),
                }
            }
            let has_time =
                |backlog: &mut Backlog| backlog.records.len() < BATCH && !backlog.is_closed;
            self.has_work.wait_while_for(&mut backlog, has_time, DELAY);
            if backlog.is_closed {
                return;
            }
            drop(backlog);
            self.write_waiting();
        }
    }
}
