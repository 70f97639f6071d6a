//! The paths of the directories that a thread resolved from last. Asking the kernel costs more than most calls do.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::located::path_of;
use crate::sys::fs;

/// Guard sees every change that the run makes. One by a process outside shows after this long.
const LIFETIME: Duration = Duration::from_millis(1);
/// A rename has two ends, and callers take turns.
const KEPT: usize = 4;
/// One finished change, in [`Names::changes`]. The bits below count those that are under way.
const FINISHED: u64 = 1 << 16;

#[derive(Default)]
pub struct Names {
    changes: AtomicU64,
}

struct Name {
    /// The directory's identity and mount, and the count of changes.
    key: [u64; 5],
    since: Instant,
    path: PathBuf,
}

thread_local! {
    /// The newest comes first.
    static RECENT: RefCell<VecDeque<Name>> = const { RefCell::new(VecDeque::new()) };
}

impl Names {
    pub fn of(&self, directory: BorrowedFd) -> nix::Result<PathBuf> {
        // The count comes first: a removal then shows either in the links, or in every later count.
        let (changes, stat, now) = (self.changes.load(Ordering::SeqCst), fs::stat(directory)?, Instant::now());
        let key = [stat.device, stat.inode, stat.born, stat.mount, changes];
        RECENT.with_borrow_mut(|recent| {
            if let Some(name) = recent.iter().find(|name| name.key == key && now - name.since < LIFETIME) {
                return Ok(name.path.clone());
            }
            let path = path_of(directory)?;
            if stat.is(libc::S_IFDIR) && stat.links > 0 && changes % FINISHED == 0 {
                recent.truncate(KEPT - 1);
                recent.push_front(Name { key, since: now, path: path.clone() });
            }
            Ok(path)
        })
    }

    /// Runs `action`, which may move or remove a directory, or make one that gets the inode of a removed one.
    pub fn changing<T>(&self, action: impl FnOnce() -> T) -> T {
        self.changes.fetch_add(1, Ordering::SeqCst);
        let result = action();
        self.changes.fetch_add(FINISHED - 1, Ordering::SeqCst);
        result
    }
}
