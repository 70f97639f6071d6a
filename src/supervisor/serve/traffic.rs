//! What the latest calls say about the run: how many threads should receive, and where a caller should wake.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::sys::ids::Tid;

/// For how many calls a sign of a crowd counts.
const MEMORY: u64 = 200;
/// So many opens for reading in a row count as a crowd: with a second thread at hand, the kernel stops moving the
/// caller to an idle CPU for each.
const BUSY_STREAK: u32 = 8;

#[derive(Default)]
pub struct Traffic {
    received: AtomicU64,
    /// The callers of the last two calls.
    callers: [AtomicU32; 2],
    /// The values of `received` up to which the run counts as crowded, and as parallel.
    crowded_until: AtomicU64,
    parallel_until: AtomicU64,
    /// How many of the latest calls opened a file for reading.
    streak: AtomicU32,
}

impl Traffic {
    pub fn received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    /// Whether a second thread should receive. The kernel wakes every thread that waits to receive, so a lone caller is
    /// better off with one, and more than two only cost time.
    pub fn is_crowded(&self) -> bool {
        self.received() < self.crowded_until.load(Relaxed)
    }

    /// Whether callers run at the same time, and not merely one after another.
    pub fn is_parallel(&self) -> bool {
        self.received() < self.parallel_until.load(Relaxed)
    }

    pub fn is_reading(&self) -> bool {
        self.streak.load(Relaxed) > BUSY_STREAK
    }

    pub fn count_call(&self, Tid(caller): Tid) {
        let until = self.received.fetch_add(1, Relaxed) + MEMORY;
        let last = self.callers[0].swap(caller, Relaxed);
        let before = self.callers[1].swap(last, Relaxed);
        if caller != last && last != before && before != 0 {
            self.crowded_until.store(until, Relaxed);
            if caller == before {
                self.parallel_until.store(until, Relaxed);
            }
        }
    }

    pub fn count_answer(&self, is_read: bool) {
        if !is_read {
            self.streak.store(0, Relaxed);
        } else if self.streak.fetch_add(1, Relaxed) >= BUSY_STREAK {
            self.crowded_until.store(self.received() + MEMORY, Relaxed);
        }
    }
}
