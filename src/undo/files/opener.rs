//! Opens files by path without following a link: the agent may have left links anywhere.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use crate::sys::fs;
use crate::workspace::{FileAt, Stamp};

/// Opens files by their absolute paths. Neighbours share the work of opening their directory.
#[derive(Default)]
pub struct Opener(Option<(PathBuf, OwnedFd)>);

impl Opener {
    pub fn locate<'a>(&'a mut self, path: &'a Path) -> nix::Result<FileAt<'a>> {
        self.entry(path)
            .map(|(directory, name)| FileAt::Entry(directory, name))
    }

    pub fn entry<'a>(&'a mut self, path: &'a Path) -> nix::Result<(BorrowedFd<'a>, &'a OsStr)> {
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .unwrap_or((path, OsStr::new(".")));
        let open = match self.0.take() {
            Some(open) if open.0.as_os_str() == parent.as_os_str() => open,
            _ => (parent.to_owned(), open_directory(parent)?),
        };
        Ok((self.0.insert(open).1.as_fd(), name))
    }

    /// `None` if nothing is there, or the way there leads through something other than directories.
    pub fn stamp(&mut self, path: &Path) -> nix::Result<Option<Stamp>> {
        match self.locate(path).and_then(Stamp::of) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
            stamp => stamp.map(Some),
        }
    }

    /// Like `stamp`, and `None` too for what cannot be looked at.
    pub fn find(&mut self, path: &Path) -> Option<Stamp> {
        self.stamp(path).ok()?
    }

    /// For when a directory has moved or gone.
    pub fn forget(&mut self) {
        self.0 = None;
    }
}

fn open_directory(path: &Path) -> nix::Result<OwnedFd> {
    let open = |from: BorrowedFd, path: &Path| {
        fs::open(
            from,
            path,
            libc::O_PATH | libc::O_DIRECTORY,
            0,
            libc::RESOLVE_NO_SYMLINKS,
        )
    };
    match open(AT_FDCWD, path) {
        Err(Errno::ENAMETOOLONG) => path
            .iter()
            .try_fold(open(AT_FDCWD, "/".as_ref())?, |from, name| {
                open(from.as_fd(), name.as_ref())
            }),
        result => result,
    }
}
