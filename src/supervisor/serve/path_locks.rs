//! Keeps a path naming what was judged until guard has acted on it.
//!
//! A change locks the paths that it resolved. One that can bring an existing file to another place
//! locks them exclusively, with all above and below them; the rest share their locks. Changes to
//! unrelated paths never wait for each other, however long one takes to judge or to back up.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, RwLock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Shared,
    Exclusive,
}

#[derive(Default)]
pub struct PathLocks {
    /// Shared from the start of a resolution until its paths are queued, and held alone for the one
    /// syscall that moves a file. So no path is locked under a name that it has just lost.
    pub names: RwLock<()>,
    queue: Mutex<Queue>,
    released: Condvar,
}

/// Locks are granted in the order in which they were asked for, so none starves.
#[derive(Default)]
struct Queue {
    entries: Vec<Entry>,
    next_ticket: u64,
}

struct Entry {
    ticket: u64,
    paths: Vec<PathBuf>,
    access: Access,
}

/// A place in the queue. Dropping it releases the lock.
pub struct PathLock {
    locks: Arc<PathLocks>,
    ticket: u64,
}

impl PathLocks {
    pub fn enqueue(self: &Arc<Self>, paths: &[&Path], access: Access) -> PathLock {
        let paths = paths.iter().map(PathBuf::from).collect();
        let mut queue = self.queue.lock();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        queue.entries.push(Entry {
            ticket,
            paths,
            access,
        });
        PathLock {
            locks: self.clone(),
            ticket,
        }
    }
}

impl Queue {
    fn position(&self, ticket: u64) -> usize {
        self.entries.partition_point(|entry| entry.ticket < ticket)
    }

    fn grants(&self, ticket: u64) -> bool {
        let (earlier, rest) = self.entries.split_at(self.position(ticket));
        !earlier.iter().any(|other| other.excludes(&rest[0]))
    }
}

impl Entry {
    fn excludes(&self, other: &Self) -> bool {
        [self.access, other.access].contains(&Access::Exclusive)
            && self
                .paths
                .iter()
                .any(|own| other.paths.iter().any(|path| are_nested(own, path)))
    }
}

/// Letter case is ignored, as some file systems do. On the others that can only cause a short wait.
fn are_nested(one: &Path, other: &Path) -> bool {
    one.iter()
        .zip(other)
        .all(|(one, other)| one.as_bytes().eq_ignore_ascii_case(other.as_bytes()))
}

impl PathLock {
    pub fn is_granted(&self) -> bool {
        self.locks.queue.lock().grants(self.ticket)
    }

    pub fn is_for(&self, paths: &[&Path]) -> bool {
        let queue = self.locks.queue.lock();
        queue.entries[queue.position(self.ticket)].paths == paths
    }

    /// Whether it is exclusive, and on `path` or a directory above it.
    pub fn excludes_all_from(&self, path: &Path) -> bool {
        let queue = self.locks.queue.lock();
        let own = &queue.entries[queue.position(self.ticket)];
        own.access == Access::Exclusive && own.paths.iter().any(|above| path.starts_with(above))
    }

    pub fn wait(&self) {
        let mut queue = self.locks.queue.lock();
        self.locks
            .released
            .wait_while(&mut queue, |queue| !queue.grants(self.ticket));
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        let mut queue = self.locks.queue.lock();
        let position = queue.position(self.ticket);
        queue.entries.remove(position);
        self.locks.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_waits_only_for_earlier_changes_above_and_below_it() {
        let locks = Arc::new(PathLocks::default());
        let lock = |path: &str, access| locks.enqueue(&[path.as_ref()], access);
        let write = lock("/a/b/file", Access::Shared);
        assert!(lock("/a/b/file", Access::Shared).is_granted());
        assert!(lock("/a/bc", Access::Exclusive).is_granted());
        let moving = lock("/a/b", Access::Exclusive);
        let later = lock("/a/b/other", Access::Shared);
        assert!(write.is_granted() && !moving.is_granted() && !later.is_granted());
        drop(write);
        assert!(moving.is_granted() && !later.is_granted());
        drop(moving);
        assert!(later.is_granted());
    }
}
