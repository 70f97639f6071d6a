//! The path of the directory that a thread resolved from last. Asking the kernel costs more than most calls do.

use std::cell::RefCell;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::located::{DIRECTORY, path_of};
use crate::sys::fs;

/// Guard sees every move that the run makes. One by a process outside shows after this long.
const LIFETIME: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Names {
    /// Counts up before and after a directory is moved, so it is odd meanwhile.
    moves: AtomicU64,
}

struct Name {
    /// The directory's device, inode and mount, and the count of moves.
    key: [u64; 4],
    since: Instant,
    path: PathBuf,
    /// While it is open, no other directory can get its inode.
    _held: OwnedFd,
}

thread_local! {
    static LAST: RefCell<Option<Name>> = const { RefCell::new(None) };
}

pub fn release() {
    LAST.take();
}

impl Names {
    pub fn of(&self, directory: BorrowedFd) -> nix::Result<PathBuf> {
        let (stat, moves, now) = (fs::stat(directory)?, self.moves.load(Ordering::SeqCst), Instant::now());
        let key = [stat.device, stat.inode, stat.mount, moves];
        LAST.with_borrow_mut(|last| {
            if let Some(name) = last.as_ref().filter(|name| name.key == key && now - name.since < LIFETIME) {
                return Ok(name.path.clone());
            }
            let path = path_of(directory)?;
            let held = fs::open(directory, ".", DIRECTORY, 0, 0).ok().filter(|_| moves % 2 == 0);
            *last = held.map(|_held| Name { key, since: now, path: path.clone(), _held });
            Ok(path)
        })
    }

    /// Runs `action`, which may change the path of a directory. The tree must be held alone.
    pub fn changing<T>(&self, action: impl FnOnce() -> T) -> T {
        self.moves.fetch_add(1, Ordering::SeqCst);
        let result = action();
        self.moves.fetch_add(1, Ordering::SeqCst);
        result
    }
}
