//! Tells a burst of changes, as of a build or an unpacking, from edits that come one by one.

use std::time::{Duration, Instant};

/// More changes than `CALM` within one `PERIOD` are a burst.
const CALM: u32 = 48;
const PERIOD: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Pace {
    since: Option<Instant>,
    count: u32,
    was_burst: bool,
}

impl Pace {
    pub fn count(&mut self) {
        let elapsed = self.since.map_or(Duration::MAX, |since| since.elapsed());
        if elapsed > PERIOD {
            self.was_burst = self.count > CALM && elapsed < 2 * PERIOD;
            self.since = Some(Instant::now());
            self.count = 0;
        }
        self.count += 1;
    }

    pub fn is_burst(&self) -> bool {
        self.was_burst || self.count > CALM
    }
}
