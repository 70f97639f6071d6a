//! An SQLite database and the journals beside it only make sense together.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::sys::backup::is_open_elsewhere;
use crate::undo::diff::comparison::Comparison;
use crate::undo::files::Opener;

const JOURNALS: [&str; 2] = ["-wal", "-journal"];
/// An index of the write-ahead log, which SQLite builds again when it has to.
const SHARED_MEMORY: &str = "-shm";

/// The database that `path` would be a journal of, or else `path`.
pub fn main_file(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    let mut endings = JOURNALS.into_iter().chain([SHARED_MEMORY]);
    let main = endings.find_map(|ending| bytes.strip_suffix(ending.as_bytes()));
    main.filter(|main| !main.ends_with(b"/"))
        .map_or(path, |main| OsStr::from_bytes(main).as_ref())
}

fn with_ending(main: &Path, ending: &str) -> PathBuf {
    let mut path = main.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

/// Whether `main` has a journal that somebody else has written, or is using.
pub fn has_live_journal(comparison: &Comparison, main: &Path, opener: &mut Opener) -> bool {
    JOURNALS.into_iter().any(|ending| {
        let path = with_ending(main, ending);
        let Some(found) = opener.find(&path) else {
            return false;
        };
        is_written_by_others(comparison, &path, opener) && found.size > 0
            || is_written_by_others(comparison, main, opener)
            || is_open(main, opener)
    })
}

pub fn is_written_by_others(comparison: &Comparison, path: &Path, opener: &mut Opener) -> bool {
    let node = comparison.tree().node_at(path);
    let is_later = node
        .and_then(|node| comparison.observed.get(&node))
        .is_none_or(|observed| observed.is_later);
    is_later
        && opener
            .find(path)
            .is_some_and(|found| comparison.history.is_written_since_start(found))
}

fn is_open(path: &Path, opener: &mut Opener) -> bool {
    let file = opener
        .locate(path)
        .ok()
        .and_then(|location| location.read().ok());
    file.is_some_and(|file| is_open_elsewhere(&file, false) == Some(true))
}
