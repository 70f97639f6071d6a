//! The files that this run made.

use nix::sys::time::TimeSpec;
use nix::time::ClockId;
use parking_lot::RwLock;
use rustc_hash::FxHashSet;

use crate::request::FileId;

/// The files that hold nothing from before the run. Kept by identity, so that renames need no bookkeeping.
#[derive(Debug)]
pub struct Created {
    files: RwLock<FxHashSet<FileId>>,
    /// When the run began, by the coarse clock that stamps files.
    pub since: TimeSpec,
}

impl Default for Created {
    fn default() -> Self {
        let since = ClockId::CLOCK_REALTIME_COARSE
            .now()
            .unwrap_or(TimeSpec::new(0, 0));
        Self {
            files: RwLock::default(),
            since,
        }
    }
}

impl Created {
    /// Files beyond this count as older than the run, which can only cause a question.
    const LIMIT: usize = 900_000;

    pub fn contains(&self, id: FileId) -> bool {
        self.files.read().contains(&id)
    }

    pub fn insert(&self, id: FileId) {
        let mut files = self.files.write();
        if files.len() < Self::LIMIT {
            files.insert(id);
        }
    }

    /// For a file that is gone, or that took the place of an older one.
    pub fn remove(&self, id: FileId) {
        self.files.write().remove(&id);
    }
}
