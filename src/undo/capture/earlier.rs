//! The little that a live journal remembers of its closed segments. Paths are kept as hashes.

use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::request::FileId;
use crate::undo::format::{Blob, Store, Tree};

#[derive(Default)]
pub struct Earlier {
    names: FxHashSet<u64>,
    /// The directories that were made or moved.
    trees: FxHashSet<u64>,
    /// The names that count as changed files, and whether the run made each.
    changed: FxHashMap<u64, bool>,
    pub journal_bytes: u64,
    /// The files that changed without being kept.
    pub unkept: FxHashSet<FileId>,
    /// The files of the agent's state that have been kept. Once in a run is enough for them.
    pub agent_state: FxHashSet<FileId>,
    /// The latest copy of each file that was open at a checkpoint.
    pub open_files: FxHashMap<FileId, (Arc<Store>, Blob)>,
}

fn key(path: &Path) -> u64 {
    FxBuildHasher.hash_one(path.as_os_str().as_bytes())
}

impl Earlier {
    /// Whether the records know `path`, so that a change to it must not go unrecorded.
    pub fn follows(&self, path: &Path) -> bool {
        !self.names.is_empty()
            && (self.names.contains(&key(path))
                || path
                    .ancestors()
                    .any(|above| self.trees.contains(&key(above))))
    }

    pub fn remember(&mut self, tree: &Tree) {
        for node in tree
            .ids()
            .filter(|&node| !tree[node].is_new() || !tree[node].is_gone())
        {
            let now = key(&tree.path(node));
            self.names.insert(now);
            if tree[node].is_moved() {
                self.names.insert(key(&tree.origin_path(node)));
                self.trees.extend(tree[node].is_directory.then_some(now));
            }
        }
    }

    pub fn count_change(&mut self, path: &Path, is_new: bool) {
        self.changed.entry(key(path)).or_insert(is_new);
    }

    pub fn count_removal(&mut self, path: &Path) {
        if self.changed.insert(key(path), false) == Some(true) {
            self.changed.remove(&key(path));
        }
    }

    pub fn files_changed(&self) -> usize {
        self.changed.len()
    }
}
