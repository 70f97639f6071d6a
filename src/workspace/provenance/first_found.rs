//! How the run found the files that it has changed. Git's index then tells which of them held
//! somebody's uncommitted work.

use std::hash::BuildHasher;
use std::path::Path;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::workspace::git::Stamp;

/// With this many, each further file counts as holding somebody's work.
const MOST_FILES: usize = 500_000;

/// By the hash of the path. `None` if the run found several states, or could not see one.
#[derive(Debug, Default)]
pub struct FirstFound(Mutex<FxHashMap<u64, Option<Stamp>>>);

impl FirstFound {
    /// The run is about to change what somebody else has left at `path`.
    pub fn note(&self, path: &Path) {
        self.add(
            path,
            path.symlink_metadata().ok().map(|it| Stamp::from(&it)),
        );
    }

    pub fn add(&self, path: &Path, stamp: Option<Stamp>) {
        let mut files = self.0.lock();
        if files.len() < MOST_FILES {
            let known = files.entry(FxBuildHasher.hash_one(path)).or_insert(stamp);
            known.take_if(|known| Some(*known) != stamp);
        }
    }

    /// `None` if the run has changed nobody else's file at `path`.
    pub fn get(&self, path: &Path) -> Option<Option<Stamp>> {
        let files = self.0.lock();
        match files.len() {
            MOST_FILES => Some(None),
            _ => files.get(&FxBuildHasher.hash_one(path)).copied(),
        }
    }
}
