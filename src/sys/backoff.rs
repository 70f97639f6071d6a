//! Waiting for something that sends no notice.

use std::time::{Duration, Instant};

/// Polls `condition`, ever more slowly. False if `patience` ran out.
pub fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(start.elapsed() / 4);
    }
    true
}
