//! The file that a call names, held by descriptors so that it cannot be swapped after it was judged.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;

use super::cache::NameCache;
use crate::request::{File, FileId, Found, Kind};
use crate::supervisor::serve::{Error, Result};
use crate::sys::fs::{self, Stat};
use crate::sys::ids::Tid;
use crate::sys::procfs;
use crate::undo::FileAt;

/// Where a path leads.
#[derive(Debug)]
pub struct Resolved {
    pub at: At,
    pub path: PathBuf,
    /// `None` if there is nothing of that name.
    pub stat: Option<Stat>,
    /// The path ended in a slash.
    pub wants_directory: bool,
}

#[derive(Debug)]
pub enum At {
    /// A name in a directory.
    Entry(OwnedFd, Vec<u8>),
    /// The file itself, reached by a descriptor or a link in `/proc`.
    Object {
        fd: OwnedFd,
        /// The process and descriptor that it was reached by.
        holder: Option<(Tid, RawFd)>,
    },
}

impl Resolved {
    pub fn file(&self) -> File {
        File {
            path: self.path.clone(),
            found: self.stat.as_ref().map(found),
        }
    }

    pub fn existing(&self) -> nix::Result<&Stat> {
        self.stat.as_ref().ok_or(Errno::ENOENT)
    }

    pub fn is(&self, file_type: libc::mode_t) -> bool {
        self.stat.is_some_and(|stat| stat.is(file_type))
    }

    /// A pipe, a socket or the like, which has no place in the file system.
    pub fn is_anonymous(&self) -> bool {
        !self.path.is_absolute()
    }

    /// A file that no name leads to, so that changing it changes nothing that lasts.
    pub fn is_nameless(&self) -> bool {
        self.is_anonymous()
            || matches!(self.at, At::Object { .. }) && self.stat.is_some_and(|stat| stat.links == 0)
    }

    /// The directory and the name in it. A file that was reached by a descriptor has neither.
    pub fn entry(&self) -> nix::Result<(BorrowedFd<'_>, &[u8])> {
        match &self.at {
            At::Entry(directory, name) => Ok((directory.as_fd(), name)),
            At::Object { .. } => Err(Errno::ENOENT),
        }
    }

    /// What has that name now.
    pub fn stat_again(&self) -> nix::Result<Stat> {
        let (directory, name) = self.entry()?;
        fs::stat_entry(directory, name)
    }

    pub fn file_at(&self) -> FileAt<'_> {
        match &self.at {
            At::Entry(directory, name) => FileAt::Entry(directory.as_fd(), OsStr::from_bytes(name)),
            At::Object { fd, .. } => FileAt::Object(fd.as_fd()),
        }
    }

    /// Opens the file, following no link. It is [`Error::Stale`] if another has taken its place.
    pub fn open(&self, flags: i32) -> Result<OwnedFd> {
        let expected = self.existing()?;
        match &self.at {
            At::Object { fd, .. } => Ok(procfs::reopen(fd, flags, 0)?),
            At::Entry(directory, name) => {
                match fs::open(directory, &name[..], flags, 0, libc::RESOLVE_NO_SYMLINKS) {
                    Ok(fd) if fs::stat(&fd)?.is_same_file(expected) => Ok(fd),
                    Ok(_) | Err(Errno::ELOOP) => Err(Error::Stale),
                    Err(errno) => Err(errno.into()),
                }
            }
        }
    }

    /// An `O_PATH` descriptor of the file, or of the link itself.
    pub fn pin(&self) -> Result<OwnedFd> {
        match &self.at {
            At::Object { fd, .. } => Ok(fd.try_clone()?),
            At::Entry(..) => self.open(libc::O_PATH | libc::O_NOFOLLOW),
        }
    }

    /// Whether the thread's ids give `access` to the file.
    pub fn access(&self, access: i32) -> nix::Result<()> {
        match &self.at {
            At::Entry(directory, name) => fs::access(directory, &name[..], access),
            At::Object { fd, .. } => fs::access(fd, "", access),
        }
    }

    /// Names the file behind a descriptor.
    pub fn object(
        fd: OwnedFd,
        holder: Option<(Tid, RawFd)>,
        names: &NameCache,
    ) -> nix::Result<Self> {
        let stat = fs::stat(&fd)?;
        let path = names.of_file(fd.as_fd(), &stat)?;
        Ok(Self {
            path,
            stat: Some(stat),
            at: At::Object { fd, holder },
            wants_directory: false,
        })
    }
}

pub fn found(stat: &Stat) -> Found {
    Found {
        kind: Kind::from_mode(stat.mode, stat.special),
        id: FileId {
            device: stat.device,
            inode: stat.inode,
            born: stat.born,
        },
    }
}
