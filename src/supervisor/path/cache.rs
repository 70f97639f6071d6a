//! The paths of the directories that a thread resolved from last, and of the file that it made last. Asking the kernel
//! costs more than most calls do.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::naming::path_of;
use crate::sys::fs::{self, Stat};

/// Guard sees every change that the run makes. One by a process outside shows after this long.
const LIFETIME: Duration = Duration::from_millis(1);
/// A rename has two ends, and callers take turns.
const KEPT: usize = 4;
/// One finished change, in [`Changes`]. The bits below count those that are under way.
const FINISHED: u64 = 1 << 16;

#[derive(Default)]
pub struct NameCache {
    /// Whatever may move or remove a directory, or make one that gets the inode of a removed one.
    pub directory_changes: Changes,
    /// Whatever makes, moves or removes any name.
    pub entry_changes: Changes,
}

#[derive(Default)]
pub struct Changes(AtomicU64);

/// A moment, by the clock and by a count of changes.
#[derive(Clone, Copy)]
pub struct Moment(Instant, u64);

impl Changes {
    /// Runs `action`, which is such a change.
    pub fn count<T>(&self, action: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::SeqCst);
        let result = action();
        self.0.fetch_add(FINISHED - 1, Ordering::SeqCst);
        result
    }

    /// Whether none was under way at `moment`, and none has begun since.
    pub fn is_unchanged_since(&self, moment: Moment) -> bool {
        moment.1.is_multiple_of(FINISHED) && self.0.load(Ordering::SeqCst) == moment.1
    }

    pub fn now(&self) -> Moment {
        Moment(Instant::now(), self.0.load(Ordering::SeqCst))
    }
}

struct Name {
    /// The file's identity and mount.
    key: [u64; 4],
    since: Moment,
    path: PathBuf,
}

impl Name {
    /// None while a change is under way.
    fn new(stat: &Stat, since: Moment, path: &Path) -> Option<Self> {
        since.1.is_multiple_of(FINISHED).then(|| Self {
            key: Self::key(stat),
            since,
            path: path.to_owned(),
        })
    }

    fn key(stat: &Stat) -> [u64; 4] {
        [stat.device, stat.inode, stat.born, stat.mount]
    }

    fn recall(&self, stat: &Stat, now: Moment) -> Option<PathBuf> {
        let is_current = now.1 == self.since.1 && now.0 - self.since.0 < LIFETIME;
        (self.key == Self::key(stat) && is_current).then(|| self.path.clone())
    }
}

thread_local! {
    /// The newest comes first.
    static DIRECTORIES: RefCell<VecDeque<Name>> = const { RefCell::new(VecDeque::new()) };
    static MADE: RefCell<Option<Name>> = const { RefCell::new(None) };
}

impl NameCache {
    pub fn of_directory(&self, directory: BorrowedFd) -> nix::Result<PathBuf> {
        // The count comes first: a removal then shows either in the links, or in every later count.
        let (now, stat) = (self.directory_changes.now(), fs::stat(directory)?);
        DIRECTORIES.with_borrow_mut(|recent| {
            if let Some(path) = recent.iter().find_map(|name| name.recall(&stat, now)) {
                return Ok(path);
            }
            let path = path_of(directory)?;
            if let Some(name) =
                Name::new(&stat, now, &path).filter(|_| stat.is(libc::S_IFDIR) && stat.links > 0)
            {
                recent.truncate(KEPT - 1);
                recent.push_front(name);
            }
            Ok(path)
        })
    }

    /// Archivers and copiers set the owner and mode of each file that they have just made, by its descriptor.
    pub fn of_file(&self, file: BorrowedFd, stat: &Stat) -> nix::Result<PathBuf> {
        MADE.with_borrow(|made| made.as_ref()?.recall(stat, self.entry_changes.now()))
            .map_or_else(|| path_of(file), Ok)
    }

    /// The file at `path` came of a change of entries that began after `before`. That holds until there is another.
    pub fn note_made(&self, stat: &Stat, path: &Path, before: Moment) {
        MADE.set(Name::new(
            stat,
            Moment(before.0, before.1.wrapping_add(FINISHED)),
            path,
        ));
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    /// Whether a note is believed, when `around` makes the file's change and whatever others it likes.
    fn is_believed(around: impl FnOnce(&Changes, &dyn Fn())) -> bool {
        let (names, file) = (
            NameCache::default(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let stat = fs::stat(file.as_fd()).unwrap();
        around(&names.entry_changes, &|| {
            // Dated ahead, so that a slow test does not outlive it.
            let before = Moment(
                Instant::now() + Duration::from_secs(600),
                names.entry_changes.now().1,
            );
            names.entry_changes.count(|| ());
            names.note_made(&stat, "/noted".as_ref(), before);
        });
        names.of_file(file.as_fd(), &stat).unwrap() == *"/noted"
    }

    #[test]
    fn a_made_files_name_holds_only_if_no_other_change_overlaps_or_follows() {
        assert!(is_believed(|changes, make| {
            changes.count(|| ());
            make();
        }));
        assert!(!is_believed(|changes, make| changes.count(make)));
        assert!(!is_believed(|changes, make| {
            make();
            changes.count(|| ());
        }));
    }
}
