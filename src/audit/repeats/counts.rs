//! The repeats that have been counted, and not yet written.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::key::Key;
use crate::audit::chain::Chain;
use crate::audit::record::Record;

/// Counts are written after the first delay. While the repeats go on, it doubles up to the last.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LAST_DELAY: Duration = Duration::from_secs(60);
/// When their records take this much memory, they are written at once.
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Counts {
    counts: FxHashMap<Key, Count>,
    bytes: usize,
    delay: Duration,
    due: Option<Instant>,
    written: Option<Instant>,
}

struct Count {
    /// The record of the first request that it stands for, and the time of the last.
    record: Record,
    time: Timestamp,
    count: u64,
    position: usize,
}

impl Counts {
    pub fn add(&mut self, key: Key, time: Timestamp, record: impl FnOnce() -> Record) {
        if self.due.is_none() {
            let goes_on = self.written.is_some_and(|it| it.elapsed() < self.delay);
            self.delay = if goes_on {
                LAST_DELAY.min(2 * self.delay)
            } else {
                FIRST_DELAY
            };
            self.due = Some(Instant::now() + self.delay);
        }
        let position = self.counts.len();
        let count = self.counts.entry(key).or_insert_with(|| {
            let record = record();
            self.bytes += record.members().len();
            Count {
                record,
                time,
                count: 0,
                position,
            }
        });
        count.count += 1;
        count.time = time;
        if self.bytes > MOST_BYTES {
            self.due = Some(Instant::now());
        }
    }

    /// Whether counting `key` keeps the number of records within `limit`.
    pub fn fits(&self, key: Key, limit: usize) -> bool {
        self.counts.len() < limit || self.counts.contains_key(&key)
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn write(&mut self, chain: &mut Chain) {
        let mut counts: Vec<_> = self.counts.drain().map(|(_, count)| count).collect();
        counts.sort_by_key(|count| count.position);
        for count in counts {
            chain.append(&count.record.counted(count.count), count.time, false);
        }
        self.bytes = 0;
        self.due = None;
        self.written = Some(Instant::now());
    }
}
