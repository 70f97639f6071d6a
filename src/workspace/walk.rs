//! Walks a tree by descriptor, so that an entry costs the same at any depth, and one whose path is
//! longer than `PATH_MAX` is reached as `rm -r` reaches it. No link is followed.

use std::borrow::Cow;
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
/// Up to this length, a path is resolved faster than one through `/proc`.
const SHORT_PATH: usize = 256;

/// Yields all that is under a directory, each directory just before what is in it. An error is about a
/// directory that could not be listed, and the walk goes on after it.
pub struct Walk {
    /// The path of the last of `levels`.
    path: PathBuf,
    levels: Vec<Level>,
    listing: Option<ReadDir>,
    /// The directory that was yielded last, and is entered next.
    to_enter: Option<OsString>,
    /// The top, if it is still to be yielded.
    top: Option<WalkEntry>,
}

struct Level {
    directory: Option<OwnedFd>,
    identity: Stat,
    /// Its subdirectories that are still to be yielded.
    pending: Vec<(OsString, Option<Metadata>)>,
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
        Self {
            path: PathBuf::new(),
            levels: Vec::new(),
            listing: None,
            to_enter: Some(top.into()),
            top: None,
        }
    }

    /// Begins with `top` itself, which may be any kind of file.
    pub fn including(top: &Path) -> Self {
        let metadata = top.symlink_metadata().ok();
        let mut walk = Self::below(top);
        if !metadata.as_ref().is_some_and(Metadata::is_dir) {
            walk.skip_directory();
        }
        let path = top.to_owned();
        walk.top = Some(WalkEntry { path, metadata });
        walk
    }

    /// Leaves out what is in the directory that was yielded last.
    pub fn skip_directory(&mut self) {
        self.to_enter = None;
    }

    /// A path to the entry that was yielded last, at `path`, which is quick to resolve at any depth.
    /// It holds until the walk goes on.
    pub fn short_path<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        let directory = self
            .levels
            .last()
            .and_then(|level| level.directory.as_ref());
        match directory.zip(path.file_name()) {
            Some((directory, name)) if path.as_os_str().len() > SHORT_PATH => {
                path_to(directory).join(name).into()
            }
            _ => path.into(),
        }
    }

    fn enter(&mut self, directory: OwnedFd) -> io::Result<()> {
        let identity = stat(&directory)?;
        // The standard library lists only by path, but then looks at each entry by descriptor.
        let path = path_to(&directory);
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

    fn go_down(&mut self, name: &OsStr) -> io::Result<()> {
        let level = self.levels.last();
        let parent = level.and_then(|level| level.directory.as_ref());
        self.enter(open_directory(parent.map_or(AT_FDCWD, AsFd::as_fd), name)?)?;
        self.path.push(name);
        Ok(())
    }

    /// `None` at the end of the walk.
    fn go_up(&mut self) -> Option<io::Result<()>> {
        let left = self.levels.pop()?.directory?;
        self.path.pop();
        let reopened = self.levels.last_mut()?.reopen(&left);
        Some(reopened.inspect_err(|_| self.levels.clear()))
    }

    /// The next entry of the listing that is no directory. Directories are put aside.
    fn next_file(&mut self) -> io::Result<Option<WalkEntry>> {
        while let Some(entry) = self.listing.as_mut().and_then(Iterator::next).transpose()? {
            let metadata = entry.metadata().or_log();
            let is_directory = match &metadata {
                Some(metadata) => metadata.is_dir(),
                None => entry.file_type()?.is_dir(),
            };
            match self.levels.last_mut().filter(|_| is_directory) {
                Some(level) => level.pending.push((entry.file_name(), metadata)),
                None => {
                    let path = self.path.join(entry.file_name());
                    return Ok(Some(WalkEntry { path, metadata }));
                }
            }
        }
        self.listing = None;
        Ok(None)
    }
}

impl Iterator for Walk {
    type Item = io::Result<WalkEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(top) = self.top.take() {
            return Some(Ok(top));
        }
        if let Some(name) = self.to_enter.take()
            && let Err(error) = self.go_down(&name)
        {
            return Some(Err(error));
        }
        if let Some(file) = self.next_file().transpose() {
            return Some(file);
        }
        loop {
            if let Some((name, metadata)) = self.levels.last_mut()?.pending.pop() {
                let path = self.path.join(self.to_enter.insert(name));
                return Some(Ok(WalkEntry { path, metadata }));
            }
            if let Err(error) = self.go_up()? {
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

fn path_to(directory: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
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
