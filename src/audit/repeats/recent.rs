//! How often each key has come lately, in bounded memory.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::key::Key;

/// A key is forgotten once it has not come for between one and two periods.
const PERIOD: Duration = Duration::from_secs(10);
/// A period also ends when it has seen this many keys.
const MOST_KEYS: usize = 50_000;

pub struct Recent {
    current: FxHashMap<Key, u32>,
    previous: FxHashMap<Key, u32>,
    period_began: Instant,
}

impl Default for Recent {
    fn default() -> Self {
        Self {
            current: FxHashMap::default(),
            previous: FxHashMap::default(),
            period_began: Instant::now(),
        }
    }
}

impl Recent {
    /// Counts `key`, and says how often it has come.
    pub fn add(&mut self, key: Key) -> u32 {
        let age = self.period_began.elapsed();
        if age >= PERIOD || self.current.len() >= MOST_KEYS {
            self.previous = std::mem::take(&mut self.current);
            self.period_began = Instant::now();
            if age >= 2 * PERIOD {
                self.previous.clear();
            }
        }
        let count = self.get(key).saturating_add(1);
        self.current.insert(key, count);
        count
    }

    pub fn get(&self, key: Key) -> u32 {
        let count = self.current.get(&key).or_else(|| self.previous.get(&key));
        count.copied().unwrap_or(0)
    }
}
