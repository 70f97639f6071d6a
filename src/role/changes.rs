//! The files that the run has written, moved or linked. Such a file is no installed program,
//! whatever its name.

use std::hash::BuildHasher;

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::request::{Edit, File, FileId, Op};
use crate::workspace::Provenance;

/// Past this number, a file counts as the run's if its change time is later than the run's start.
const MOST_FILES: usize = 900_000;

#[derive(Default)]
pub struct Changes(RwLock<FxHashSet<u64>>);

impl Changes {
    /// `now` finds what is at the edit's path after it.
    pub fn note(&self, edit: &Edit, now: impl Fn() -> Option<FileId>) {
        let arrives = edit.source.is_some() || edit.file.found.is_none();
        let file = match edit.op {
            Op::Unlink | Op::Rmdir | Op::Mkdir | Op::Utimes | Op::Chmod => return,
            _ if edit.file.is_char_device() => return,
            _ if arrives => now(),
            _ => edit.file.id(),
        };
        let exchanged = edit.file.id().filter(|_| edit.op == Op::Exchange);
        let source = edit.source.as_ref().and_then(File::id);
        let mut files = self.0.write();
        for id in [file, source, exchanged].into_iter().flatten() {
            if files.len() < MOST_FILES {
                files.insert(FxBuildHasher.hash_one(id));
            }
        }
    }

    /// A file that is not there, such as one in memory, counts as the run's.
    pub fn includes(&self, file: &File, provenance: &Provenance) -> bool {
        let Some(id) = file.id() else {
            return true;
        };
        let files = self.0.read();
        if files.len() < MOST_FILES {
            return files.contains(&FxBuildHasher.hash_one(id));
        }
        drop(files);
        let metadata = file.path.symlink_metadata();
        !metadata.is_ok_and(|metadata| provenance.is_unmoved(&metadata))
    }

    pub fn forget_all(&self) {
        self.0.write().clear();
    }
}
