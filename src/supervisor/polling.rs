//! Waiting without sleeping, for what comes sooner than a CPU wakes.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// About what the exec of a small program takes on a slow machine.
const LONGEST: Duration = Duration::from_micros(400);
const MOST_DOUBLINGS: u32 = 10;

/// False with one CPU, or with a container's quota below two, which polling would use up.
pub fn is_affordable() -> bool {
    static CPUS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CPUS > 1
}

/// Polls for one kind of event for as long as that pays. It does not where the event comes late, or where other
/// threads want the CPU.
#[derive(Default)]
pub struct Poller(Mutex<Backoff>);

#[derive(Default)]
struct Backoff {
    /// One more for each poll that did not pay, and one less for each that did.
    doublings: u32,
    turns_to_skip: u32,
}

impl Poller {
    /// May return at any time, so the caller must still wait for the event.
    pub fn poll(&self, mut has_come: impl FnMut() -> bool) {
        let Some(mut backoff) = self.0.try_lock() else {
            return;
        };
        if backoff.turns_to_skip > 0 {
            backoff.turns_to_skip -= 1;
            return;
        }
        let start = Instant::now();
        while !has_come() && start.elapsed() < LONGEST {
            thread::yield_now();
        }
        if start.elapsed() < LONGEST {
            backoff.doublings = backoff.doublings.saturating_sub(1);
        } else {
            backoff.turns_to_skip = (1 << backoff.doublings) - 1;
            backoff.doublings = MOST_DOUBLINGS.min(backoff.doublings + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_that_always_comes_late_is_seldom_polled_for() {
        let poller = Poller::default();
        let is_polled = |_: &u32| {
            let mut was_asked = false;
            poller.poll(|| {
                was_asked = true;
                false
            });
            was_asked
        };
        assert_eq!(
            Vec::from_iter((1..=3072).filter(is_polled)),
            [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 3072]
        );
    }
}
