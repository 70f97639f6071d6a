//! The user's files that the run has moved or linked to a place of no value. After `mv data target/`, `rm -r target`
//! loses as much as `rm -r data` would have.

use parking_lot::RwLock;
use rustc_hash::FxHashSet;

use crate::request::{File, FileId};

/// From this many on, every file counts as one of them, which can only cause questions.
const LIMIT: usize = 400_000;

#[derive(Default)]
pub struct Displaced(RwLock<FxHashSet<FileId>>);

impl Displaced {
    pub fn insert(&self, id: FileId) {
        let mut files = self.0.write();
        if files.len() < LIMIT {
            files.insert(id);
        }
    }

    pub fn contains(&self, file: &File) -> bool {
        let files = self.0.read();
        file.found
            .is_some_and(|found| files.len() == LIMIT || files.contains(&found.id))
    }
}
