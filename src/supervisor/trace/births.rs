//! A new thread takes its role from the one that made it. The kernel reports the two in either
//! order, so a thread that comes first stays stopped until its maker's report is there.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::sys::ids::Tid;
use crate::sys::ptrace::Stop;

/// A maker that is killed in the middle of its fork reports nothing. After this long, its child
/// goes on as a process of which nothing is known.
pub const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Births {
    halves: FxHashMap<Tid, Half>,
    /// Something will call [`Self::take_overdue`].
    pub has_timer: bool,
}

/// The report that has come.
pub enum Half {
    Maker,
    Stopped(Stop, Instant),
    Ended(Instant),
}

impl Births {
    /// Notes one report about `tid`, and returns the other if that has come already.
    pub fn pair(&mut self, tid: Tid, half: Half) -> Option<Half> {
        // An old report of an end is about an earlier thread with this id.
        let is_old =
            |other: &Half| matches!(other, Half::Ended(since) if since.elapsed() >= PATIENCE);
        let other = self.halves.remove(&tid).filter(|other| !is_old(other));
        let completes = matches!(half, Half::Maker) != matches!(other, Some(Half::Maker));
        if other.is_some() && completes {
            return other;
        }
        self.halves.insert(tid, half);
        None
    }

    /// A thread has ended that never ran, or that guard did not trace.
    pub fn end(&mut self, tid: Tid) {
        self.halves
            .retain(|_, half| !matches!(half, Half::Ended(since) if since.elapsed() >= PATIENCE));
        self.pair(tid, Half::Ended(Instant::now()));
    }

    /// Whether `tid` has been reported, and has not started yet.
    pub fn knows(&self, tid: Tid) -> bool {
        matches!(self.halves.get(&tid), Some(Half::Maker | Half::Stopped(..)))
    }

    pub fn is_waiting(&self) -> bool {
        self.halves
            .values()
            .any(|half| matches!(half, Half::Stopped(..)))
    }

    /// The stopped threads whose makers will not report.
    pub fn take_overdue(&mut self) -> Vec<(Tid, Stop)> {
        let mut overdue = Vec::new();
        self.halves.retain(|&tid, half| match *half {
            Half::Stopped(stop, since) if since.elapsed() >= PATIENCE => {
                overdue.push((tid, stop));
                false
            }
            _ => true,
        });
        overdue
    }
}
