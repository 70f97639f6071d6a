//! Gets records into the chain, in order. Those that may wait are encoded and hashed by a thread of
//! their own.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};

use super::chain::Chain;
use super::record::Record;
use crate::debug::OrLog;
use crate::gateway::Verdict;
use crate::request::Request;

/// A record waits no longer than this, and only until so many do.
const DELAY: Duration = Duration::from_millis(50);
const BATCH: usize = 256;
/// If the thread falls this far behind, callers do its work.
const MOST_WAITING: usize = 4 * BATCH;

pub struct Writer {
    /// Locked before `backlog`.
    chain: Mutex<Chain>,
    backlog: Mutex<Backlog>,
    has_work: Condvar,
}

#[derive(Default)]
struct Backlog {
    /// Each with its time and the id of its process.
    records: Vec<(Timestamp, u32, Request, Verdict)>,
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
            chain: Mutex::new(chain),
            backlog: Mutex::default(),
            has_work: Condvar::new(),
        })
    }

    /// Says whether the verdict on a request of process `pid` will be written soon.
    pub fn defer(self: &Arc<Self>, pid: u32, request: &Request, verdict: &Verdict) -> bool {
        let mut backlog = self.backlog.lock();
        if !backlog.has_thread {
            let writer = self.clone();
            backlog.has_thread = thread::Builder::new()
                .name("audit".into())
                .spawn(move || writer.run())
                .is_ok();
        }
        if !backlog.has_thread
            || backlog.has_outage
            || backlog.is_closed
            || backlog.records.len() >= MOST_WAITING
        {
            return false;
        }

        backlog
            .records
            .push((Timestamp::now(), pid, request.clone(), verdict.clone()));
        if std::mem::take(&mut backlog.is_asleep) || backlog.records.len() == BATCH {
            self.has_work.notify_one();
        }
        true
    }

    /// Runs `action` on the chain, with all that was waiting in its buffer.
    pub fn with_chain<T>(&self, action: impl FnOnce(&mut Chain) -> T) -> T {
        let mut chain = self.chain.lock();
        let waiting = std::mem::take(&mut self.backlog.lock().records);
        for (time, pid, request, verdict) in &waiting {
            chain.append(&Record::verdict(*pid, None, request, verdict), *time, false);
        }
        let result = action(&mut chain);
        self.backlog.lock().has_outage = chain.has_outage();
        result
    }

    /// From now on nothing waits.
    pub fn stop(&self) {
        self.backlog.lock().is_closed = true;
        self.has_work.notify_one();
    }

    /// Sleeps until a record waits, then gathers more for `DELAY` or until there is a batch.
    fn run(&self) {
        loop {
            let mut backlog = self.backlog.lock();
            backlog.is_asleep = backlog.records.is_empty();
            self.has_work.wait_while(&mut backlog, |backlog| {
                backlog.is_asleep && !backlog.is_closed
            });
            let has_time =
                |backlog: &mut Backlog| backlog.records.len() < BATCH && !backlog.is_closed;
            self.has_work.wait_while_for(&mut backlog, has_time, DELAY);
            if backlog.is_closed {
                return;
            }
            drop(backlog);
            // The records stay in the buffer, and the next request meets the error.
            self.with_chain(Chain::flush).or_log();
        }
    }
}
