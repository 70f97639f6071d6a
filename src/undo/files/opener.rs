//! Getting at files without following a link: the agent may have left links anywhere.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, readlinkat};

use super::stamp::Stamp;
use crate::sys::{backup, fs, procfs};

/// Where a file is, as descriptors, so that no path is resolved twice.
#[derive(Clone, Copy)]
pub enum FileAt<'a> {
    /// A name in a directory (an `O_PATH` descriptor).
    Entry(BorrowedFd<'a>, &'a OsStr),
    /// The file itself (an `O_PATH` descriptor), where the caller gave a descriptor.
    Object(BorrowedFd<'a>),
}

impl FileAt<'_> {
    /// Opens the file, or with `O_PATH` the link, that is there.
    pub fn open(self, flags: i32) -> nix::Result<File> {
        match self {
            Self::Entry(directory, name) => {
                fs::open(directory, name, flags | libc::O_NOFOLLOW, 0, 0)
            }
            Self::Object(file) => procfs::reopen(file, flags, 0),
        }
        .map(File::from)
    }

    /// Opens a regular file for reading. Whatever else has taken its place cannot make this wait.
    pub fn read(self) -> io::Result<File> {
        let file = self.open(libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY)?;
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("it is no longer a regular file"))
        }
    }

    /// Where the link that is there leads.
    pub fn target(self) -> nix::Result<Vec<u8>> {
        match self {
            Self::Entry(directory, name) => readlinkat(directory, name),
            Self::Object(link) => readlinkat(link, ""),
        }
        .map(OsStringExt::into_vec)
    }

    pub fn attributes(self) -> nix::Result<backup::Attributes> {
        match self {
            Self::Entry(..) => FileAt::Object(self.open(libc::O_PATH)?.as_fd()).attributes(),
            Self::Object(file) => backup::attributes(&procfs::path_to(file)),
        }
    }

    /// The names in the directory that is there.
    pub fn names(self) -> nix::Result<Vec<std::ffi::OsString>> {
        let listing =
            nix::dir::Dir::from_fd(self.open(libc::O_RDONLY | libc::O_DIRECTORY)?.into())?;
        let names = listing
            .into_iter()
            .map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
        names
            .filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == ".."))
            .collect()
    }
}

/// Reaches files by their absolute paths. Neighbours share the work of opening their directory.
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
