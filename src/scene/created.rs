//! The files that this run made.

use parking_lot::RwLock;
use rustc_hash::FxHashSet;

use crate::request::FileId;

/// The files that hold nothing from before the run. Kept by identity, so that renames need no bookkeeping.
#[derive(Debug, Default)]
pub struct Created(RwLock<FxHashSet<FileId>>);

impl Created {
    /// Files beyond this count as older than the run, which can only cause a question.
    const LIMIT: usize = 900_000;

    pub fn contains(&self, id: FileId) -> bool {
        self.0.read().contains(&id)
    }

    pub fn insert(&self, id: FileId) {
        let mut files = self.0.write();
        if files.len() < Self::LIMIT {
            files.insert(id);
        }
    }

    /// For a file that is gone, or that took the place of an older one.
    pub fn remove(&self, id: FileId) {
        self.0.write().remove(&id);
    }
}
