//! The records of new files that are held back, since the files may be gone in a moment.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::key::Key;
use crate::audit::record::Decided;

/// A file that lives longer than this is listed.
const LIFETIME: Duration = Duration::from_secs(1);
/// Past this many records, the oldest are listed.
const MOST_RECORDS: usize = 4096;

#[derive(Default)]
pub struct Held {
    /// By a number that gives their order.
    files: BTreeMap<u64, HeldFile>,
    numbers: FxHashMap<Key, u64>,
    next_number: u64,
    records: usize,
}

struct HeldFile {
    path: Key,
    due: Instant,
    records: Vec<Decided>,
}

impl Held {
    pub fn has(&self, path: Key) -> bool {
        self.numbers.contains_key(&path)
    }

    /// Holds `records`, after any that the file at `path` has already.
    pub fn add(&mut self, path: Key, records: Vec<Decided>) {
        self.next_number += 1;
        self.records += records.len();
        let number = *self.numbers.entry(path).or_insert(self.next_number);
        let file = self.files.entry(number).or_insert_with(|| HeldFile {
            path,
            due: Instant::now() + LIFETIME,
            records: Vec::new(),
        });
        file.records.extend(records);
    }

    pub fn take(&mut self, path: Key) -> Vec<Decided> {
        let number = self.numbers.remove(&path);
        let file = number.and_then(|number| self.files.remove(&number));
        let records = file.map_or_else(Vec::new, |file| file.records);
        self.records -= records.len();
        records
    }

    pub fn take_oldest(&mut self) -> Option<Vec<Decided>> {
        let (_, oldest) = self.files.first_key_value()?;
        Some(self.take(oldest.path))
    }

    /// When the oldest file has to be listed.
    pub fn due(&self) -> Option<Instant> {
        let (_, oldest) = self.files.first_key_value()?;
        Some(if self.records > MOST_RECORDS {
            oldest.due - LIFETIME
        } else {
            oldest.due
        })
    }
}
