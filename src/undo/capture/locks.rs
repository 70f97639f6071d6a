//! Keeps the order of the records the same as that of the changes, while unrelated changes go on side by side.

use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustc_hash::FxBuildHasher;

use crate::undo::format::tree::OriginalId;

const STRIPES: usize = 256;

/// A name's lock comes before a file's.
pub struct Locks {
    names: [RwLock<()>; STRIPES],
    files: [Mutex<()>; STRIPES],
}

pub struct Held<'a> {
    _name: RwLockWriteGuard<'a, ()>,
    _directory: Option<RwLockReadGuard<'a, ()>>,
}

impl Default for Locks {
    fn default() -> Self {
        Self {
            names: [const { RwLock::new(()) }; STRIPES],
            files: [const { Mutex::new(()) }; STRIPES],
        }
    }
}

impl Locks {
    /// Holds off changes to `path`, and the making or removal of its directory. A rename needs no more, since the
    /// supervisor lets nothing else change meanwhile.
    pub fn name(&self, path: &Path) -> Held<'_> {
        let stripe = |bytes: &[u8]| FxBuildHasher.hash_one(bytes) as usize % STRIPES;
        let path = path.as_os_str().as_bytes();
        let (own, parent) = (
            stripe(path),
            stripe(&path[..memchr::memrchr(b'/', path).unwrap_or(0)]),
        );
        // The lower stripe first, so that two threads cannot wait for each other.
        let early = (parent < own).then(|| self.names[parent].read());
        let _name = self.names[own].write();
        Held {
            _name,
            _directory: early.or_else(|| (parent > own).then(|| self.names[parent].read())),
        }
    }

    /// Holds off changes to one file under its other names.
    pub fn file(&self, original: OriginalId) -> MutexGuard<'_, ()> {
        self.files[original as usize % STRIPES].lock()
    }
}
