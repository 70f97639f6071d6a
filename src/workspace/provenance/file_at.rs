//! A file given by descriptors.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::fcntl::readlinkat;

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
        let mut names = Vec::new();
        for entry in listing {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }
}
