//! The file that a call names, held by descriptors so that it cannot be swapped after it was judged.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use super::cache::Names;
use crate::request::{File, FileId, Found, Kind};
use crate::sys::fs::{self, Stat};
use crate::sys::procfs;
use crate::undo::FileAt;

pub const DIRECTORY: i32 = libc::O_PATH | libc::O_DIRECTORY;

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
        holder: Option<(u32, RawFd)>,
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

    pub fn file_at(&self) -> FileAt<'_> {
        match &self.at {
            At::Entry(directory, name) => FileAt::Entry(directory.as_fd(), OsStr::from_bytes(name)),
            At::Object { fd, .. } => FileAt::Object(fd.as_fd()),
        }
    }

    /// Opens the file, following no link. Fails with [`CHANGED`] if another file has taken its place.
    pub fn open(&self, flags: i32) -> nix::Result<OwnedFd> {
        let expected = self.existing()?;
        match &self.at {
            At::Object { fd, .. } => procfs::reopen(fd, flags, 0),
            At::Entry(directory, name) => {
                match fs::open(directory, &name[..], flags, 0, libc::RESOLVE_NO_SYMLINKS) {
                    Ok(fd) if fs::stat(&fd)?.is_same_file(expected) => Ok(fd),
                    Ok(_) | Err(Errno::ELOOP) => Err(CHANGED),
                    Err(errno) => Err(errno),
                }
            }
        }
    }

    /// An `O_PATH` descriptor of the file, or of the link itself.
    pub fn pin(&self) -> nix::Result<OwnedFd> {
        match &self.at {
            At::Object { fd, .. } => fd.try_clone().map_err(|_| Errno::EMFILE),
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
    pub fn object(fd: OwnedFd, holder: Option<(u32, RawFd)>, names: &Names) -> nix::Result<Self> {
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

/// What was resolved has changed since, so the call starts over. No file call of guard's fails this way by itself.
pub const CHANGED: Errno = Errno::ERESTART;

/// Repeats `attempt` while it fails with [`CHANGED`], but not for ever.
pub fn retrying<T>(mut attempt: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    (0..1000)
        .map(|_| attempt())
        .find(|result| !matches!(result, Err(CHANGED)))
        .unwrap_or(Err(Errno::EAGAIN))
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

/// The path of an open file; for one that was removed, the path that it had.
pub fn path_of(fd: BorrowedFd) -> nix::Result<PathBuf> {
    let name = match procfs::name_of(fd) {
        Err(Errno::ENAMETOOLONG) => return path_of_deep_directory(fd),
        name => name?,
    };
    let is_own_name = || {
        fs::stat_entry(AT_FDCWD, &*name)
            .is_ok_and(|named| fs::stat(fd).is_ok_and(|s| s.is_same_file(&named)))
    };
    Ok(match name.as_bytes().strip_suffix(b" (deleted)") {
        Some(earlier) if !is_own_name() => OsStr::from_bytes(earlier).into(),
        _ => name.into(),
    })
}

/// The kernel names nothing longer than `PATH_MAX`. Past that, each directory is looked for in its parent.
fn path_of_deep_directory(directory: BorrowedFd) -> nix::Result<PathBuf> {
    const DEEPEST: usize = 16_384;
    let (mut current, mut names) = (
        fs::open(directory, ".", DIRECTORY, 0, 0).map_err(|_| Errno::ENAMETOOLONG)?,
        Vec::new(),
    );
    while names.len() < DEEPEST {
        let (own, parent) = (
            fs::stat(&current)?,
            fs::open(&current, "..", DIRECTORY, 0, 0)?,
        );
        let listing = nix::dir::Dir::from_fd(fs::open(&parent, ".", libc::O_RDONLY, 0, 0)?)?;
        let is_own = |entry: &nix::dir::Entry| {
            fs::stat_entry(&parent, entry.file_name()).is_ok_and(|s| s.is_same_file(&own))
        };
        let entry = listing
            .into_iter()
            .flatten()
            .find(is_own)
            .ok_or(Errno::ENOENT)?;
        names.push(OsString::from_vec(entry.file_name().to_bytes().to_vec()));
        if let Ok(top) = procfs::name_of(&parent) {
            return Ok([top].into_iter().chain(names.into_iter().rev()).collect());
        }
        current = parent;
    }
    Err(Errno::ENAMETOOLONG)
}
