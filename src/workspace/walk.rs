//! Walks a tree by descriptor, so that an entry costs the same at any depth, and one whose path is
//! longer than `PATH_MAX` is reached as `rm -r` reaches it. No link is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, ReadDir};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;

use crate::debug::OrLog;
use crate::request::{File, Found};
use crate::sys::fs::{Stat, open, stat};

/// Directories further up are closed, and opened again through `..`.
const MOST_OPEN: usize = 16;

/// Yields all that is under a directory, each directory before what is in it. An error is about a
/// directory that could not be listed, and the walk goes on after it.
pub struct Walk {
    /// The path of the last of `levels`.
    path: PathBuf,
    levels: Vec<Level>,
    listing: Option<ReadDir>,
    /// Why the top could not be listed.
    error: Option<io::Error>,
}

struct Level {
    directory: Option<OwnedFd>,
    identity: Stat,
    /// Its subdirectories that are still to be entered.
    pending: Vec<OsString>,
}

pub struct WalkEntry {
    pub path: PathBuf,
    /// `None` if it has gone, or its directory can be listed but not searched.
    pub metadata: Option<Metadata>,
}

impl From<WalkEntry> for File {
    fn from(entry: WalkEntry) -> Self {
        Self {
            found: entry.metadata.as_ref().map(Found::from),
            path: entry.path,
        }
    }
}

impl Walk {
    pub fn below(top: &Path) -> Self {
        let mut walk = Self {
            path: top.to_owned(),
            levels: Vec::new(),
            listing: None,
            error: None,
        };
        walk.error = open_directory(AT_FDCWD, top.as_ref())
            .and_then(|directory| walk.enter(directory))
            .err();
        walk
    }

    fn enter(&mut self, directory: OwnedFd) -> io::Result<()> {
        let identity = stat(&directory)?;
        // The standard library lists only by path, but then looks at each entry by descriptor.
        let path = format!("/proc/self/fd/{}", directory.as_raw_fd());
        // The error must not pass for that of a directory that has merely gone.
        self.listing = Some(fs::read_dir(path).map_err(io::Error::other)?);
        if let Some(far) = self.levels.len().checked_sub(MOST_OPEN) {
            self.levels[far].directory = None;
        }
        self.levels.push(Level {
            directory: Some(directory),
            identity,
            pending: Vec::new(),
        });
        Ok(())
    }

    /// Enters the next subdirectory, or else goes up. `None` at the end of the walk.
    fn move_on(&mut self) -> Option<io::Result<()>> {
        let level = self.levels.last_mut()?;
        let Some(name) = level.pending.pop() else {
            let left = self.levels.pop()?.directory?;
            self.path.pop();
            let reopened = self.levels.last_mut()?.reopen(&left);
            return Some(reopened.inspect_err(|_| self.levels.clear()));
        };
        let entered = open_directory(level.directory.as_ref()?, &name)
            .and_then(|directory| self.enter(directory));
        Some(entered.map(|()| self.path.push(name)))
    }

    fn visit(&mut self, entry: fs::DirEntry) -> io::Result<WalkEntry> {
        let name = entry.file_name();
        let path = self.path.join(&name);
        let metadata = entry.metadata().or_log();
        let is_directory = match &metadata {
            Some(metadata) => metadata.is_dir(),
            None => entry.file_type()?.is_dir(),
        };
        if is_directory && let Some(level) = self.levels.last_mut() {
            level.pending.push(name);
        }
        Ok(WalkEntry { path, metadata })
    }
}

impl Iterator for Walk {
    type Item = io::Result<WalkEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(error) = self.error.take() {
            return Some(Err(error));
        }
        loop {
            if let Some(entry) = self.listing.as_mut().and_then(Iterator::next) {
                return Some(entry.and_then(|entry| self.visit(entry)));
            }
            self.listing = None;
            if let Err(error) = self.move_on()? {
                return Some(Err(error));
            }
        }
    }
}

impl Level {
    fn reopen(&mut self, child: &OwnedFd) -> io::Result<()> {
        if self.directory.is_none() {
            let directory = open_directory(child, "..".as_ref()).map_err(io::Error::other)?;
            if !stat(&directory)?.is_same_file(&self.identity) {
                return Err(io::Error::other("a directory was moved during the walk"));
            }
            self.directory = Some(directory);
        }
        Ok(())
    }
}

fn open_directory(at: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW;
    Ok(open(at, name, flags, 0, 0)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use nix::sys::stat::{Mode, mkdirat};
    use nix::unistd::symlinkat;

    use super::*;

    #[test]
    fn it_finds_each_entry_once_at_any_depth_and_follows_no_link() {
        let top = tempfile::tempdir().unwrap();
        let long = "d".repeat(100);
        let mut path = top.path().to_owned();
        let mut directory = open_directory(AT_FDCWD, path.as_ref()).unwrap();
        let mut expected = BTreeSet::new();
        for _ in 0..60 {
            for name in ["a", &long, "z"] {
                mkdirat(&directory, name, Mode::S_IRWXU).unwrap();
                symlinkat("..", &directory, &*format!("{name}/up")).unwrap();
                expected.extend([path.join(name), path.join(name).join("up")]);
            }
            directory = open_directory(&directory, long.as_ref()).unwrap();
            path.push(&long);
        }
        for entry in Walk::below(top.path()).map(Result::unwrap) {
            assert!(expected.remove(&entry.path));
            assert_eq!(
                entry.metadata.unwrap().is_symlink(),
                entry.path.ends_with("up")
            );
        }
        assert!(expected.is_empty());
    }
}
