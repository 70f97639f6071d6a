//! A run's undo directory: its journal, and the files that it keeps, each named after the file's
//! identity.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::statvfs::fstatvfs;
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};

use crate::audit::Run;
use crate::debug::OrLog;
use crate::request::FileId;
use crate::sys::{backup, fs};
use crate::undo::files::{FileAt, Stamp};

/// What a large copy leaves free on the disk.
const RESERVE: u64 = 1 << 20;

/// How a file is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeptAs {
    /// The removed file itself, under one more name.
    Link,
    /// A regular file that only its owner can read, with the content or with a link's target.
    Copy,
}

impl KeptAs {
    pub fn name(self, id: FileId) -> OsString {
        let suffix = if self == Self::Copy { ".copy" } else { "" };
        format!("{:x}-{:x}-{:x}{suffix}", id.inode, id.born, id.device).into()
    }
}

pub struct Store(OwnedFd);

impl Store {
    pub fn journal_path(run: &Run) -> PathBuf {
        run.undo_path().join("journal")
    }

    /// Its time is that of guard's death, if guard was killed.
    pub fn lifeline_path(run: &Run) -> PathBuf {
        run.undo_path().join("lifeline")
    }

    /// In a run that an undo has begun on: the nodes that it has not finished.
    pub fn progress_path(run: &Run) -> PathBuf {
        run.undo_path().join("progress")
    }

    pub fn create(run: &Run) -> io::Result<Self> {
        DirBuilder::new()
            .mode(0o700)
            .recursive(true)
            .create(run.undo_path())?;
        Ok(Self::open(run)?)
    }

    pub fn open(run: &Run) -> nix::Result<Self> {
        fs::open(
            AT_FDCWD,
            &run.undo_path(),
            libc::O_PATH | libc::O_DIRECTORY,
            0,
            0,
        )
        .map(Self)
    }

    pub fn locate<'a>(&'a self, name: &'a OsStr) -> FileAt<'a> {
        FileAt::Entry(self.0.as_fd(), name)
    }

    pub fn stamp(&self, form: KeptAs, id: FileId) -> Option<Stamp> {
        Stamp::of(self.locate(&form.name(id))).ok()
    }

    pub fn link(&self, file: FileAt, id: FileId) -> nix::Result<()> {
        let FileAt::Entry(directory, name) = file else {
            return Err(Errno::EXDEV);
        };
        linkat(
            directory,
            name,
            &self.0,
            &*KeptAs::Link.name(id),
            AtFlags::empty(),
        )
    }

    /// Gives the file that is kept by link a name again.
    pub fn link_back(&self, id: FileId, directory: BorrowedFd, name: &OsStr) -> nix::Result<()> {
        linkat(
            &self.0,
            &*KeptAs::Link.name(id),
            directory,
            name,
            AtFlags::empty(),
        )
    }

    /// Keeps the content that `file` has now. Unless the file system can share its blocks, `charge`
    /// is asked for the space first.
    pub fn copy(
        &self,
        file: FileAt,
        id: FileId,
        charge: impl FnOnce(u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let stamp = Stamp::of(file)?;
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
        let copy = fs::open(&self.0, &*KeptAs::Copy.name(id), flags, 0o600, 0)?;
        fill(copy.into(), file, stamp, charge).inspect_err(|_| self.remove(KeptAs::Copy, id))
    }

    pub fn remove(&self, form: KeptAs, id: FileId) {
        unlinkat(&self.0, &*form.name(id), UnlinkatFlags::NoRemoveDir).or_log();
    }
}

fn fill(
    mut copy: File,
    file: FileAt,
    stamp: Stamp,
    charge: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<()> {
    if stamp.kind() == libc::S_IFLNK {
        return copy.write_all(&file.target()?);
    }
    let original = file.read()?;
    if stamp.size == 0 || backup::reflink(&original, &copy) {
        return Ok(());
    }
    // A copy that cannot fit would fill the disk on its way to failing, and the audit log needs
    // room too.
    if stamp.allocated > RESERVE
        && let Ok(disk) = fstatvfs(&copy)
        && disk.blocks_available().saturating_mul(disk.fragment_size()) < stamp.allocated + RESERVE
    {
        return Err(Errno::ENOSPC.into());
    }
    charge(stamp.allocated)?;
    backup::copy_sparsely(&original, &copy, stamp.size)
}
