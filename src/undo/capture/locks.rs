//! Keeps the order of the records the same as that of the changes.
//!
//! Each lock is for one name or one file, so a long copy delays only changes to that file. Locks
//! are taken in this order: a name with its directory, then a file, then the journal's recorder.

use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxBuildHasher;

use crate::undo::format::OriginalId;

/// A path is given by its hash. Two paths with the same hash only wait for each other needlessly.
#[derive(Clone, Copy, PartialEq)]
enum Lock {
    Name(u64),
    /// Shared by all changes in one directory. It excludes a change to the directory's own name.
    Directory(u64),
    File(OriginalId),
}

impl Lock {
    fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Directory(_), Self::Directory(_)) => false,
            (Self::Name(a), Self::Directory(b)) | (Self::Directory(a), Self::Name(b)) => a == b,
            _ => self == other,
        }
    }
}

#[derive(Default)]
pub struct Locks {
    /// At most three for each change that is under way.
    held: Mutex<Vec<Lock>>,
    released: Condvar,
}

pub struct Held<'a>(&'a Locks, Lock);

impl Locks {
    /// The first lock holds off changes to `path`; the second, the making or removal of its
    /// directory.
    pub fn name(&self, path: &Path) -> [Held<'_>; 2] {
        let path = path.as_os_str().as_bytes();
        let directory = &path[..memchr::memrchr(b'/', path).unwrap_or(0)];
        self.acquire([
            Lock::Name(FxBuildHasher.hash_one(path)),
            Lock::Directory(FxBuildHasher.hash_one(directory)),
        ])
    }

    /// Holds off changes to one file under its other names.
    pub fn file(&self, original: OriginalId) -> [Held<'_>; 1] {
        self.acquire([Lock::File(original)])
    }

    /// Takes all or none, so that two threads cannot each hold a part of what the other needs.
    fn acquire<const N: usize>(&self, wanted: [Lock; N]) -> [Held<'_>; N] {
        let mut held = self.held.lock();
        while held
            .iter()
            .any(|&other| wanted.iter().any(|lock| lock.excludes(other)))
        {
            self.released.wait(&mut held);
        }
        held.extend(wanted);
        wanted.map(|lock| Held(self, lock))
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut held = self.0.held.lock();
        if let Some(position) = held.iter().position(|&lock| lock == self.1) {
            held.swap_remove(position);
        }
        self.0.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_name_and_its_directory_wait() {
        let locks = Locks::default();
        let _copying = (locks.name("/p/large".as_ref()), locks.file(0));
        // A lock that was shared with one of these would block here.
        for other in 1..5000 {
            drop((
                locks.name(format!("/p/{other}").as_ref()),
                locks.file(other),
            ));
        }
        for (path, waits) in [("/p/large", true), ("/p", true), ("/", false)] {
            let wanted = Lock::Name(FxBuildHasher.hash_one(path.as_bytes()));
            assert_eq!(
                locks.held.lock().iter().any(|held| held.excludes(wanted)),
                waits
            );
        }
    }
}
