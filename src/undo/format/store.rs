//! The directory of one segment of a run's undo data: its journal, and the files that it keeps.
//!
//! The first segment is the run's undo directory itself, and segment N is `later/N` in it. A removed
//! file is kept as a link that is named after its identity, and a copy is named by its number.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::statvfs::fstatvfs;
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};

use crate::audit::Run;
use crate::debug::OrLog;
use crate::request::FileId;
use crate::sys::{backup, fs};
use crate::undo::files::{FileAt, Stamp, digest};

/// What a large copy leaves free on the disk.
const RESERVE: u64 = 1 << 20;

/// A regular file in a store that only its owner can read, with a file's content or a link's target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blob {
    /// From 1. Version 1 names a copy after its original, and has no digest.
    pub number: u64,
    pub digest: u64,
}

impl Blob {
    pub fn name(self, original: FileId) -> OsString {
        match self.number {
            0 => format!("{}.copy", link_name(original).display()).into(),
            number => format!("{number}.copy").into(),
        }
    }
}

pub fn link_name(id: FileId) -> OsString {
    format!("{:x}-{:x}-{:x}", id.inode, id.born, id.device).into()
}

/// For a segment without a journal. That is in order only if guard was killed while it made one.
pub fn missing(run: &Run, segment: u32) -> anyhow::Result<()> {
    let names = std::fs::read_dir(Store::path(run, segment)).map(|entries| {
        let others = entries
            .flatten()
            .filter(|entry| entry.file_name() != "journal" && entry.file_name() != "restored");
        others.count()
    });
    let is_being_made =
        matches!(names, Ok(0)) && segment + 1 == Store::count(run) && run.last_record().is_none();
    anyhow::ensure!(
        is_being_made,
        "the undo data {} is damaged: it is empty or missing",
        Store::journal_path(run, segment).display()
    );
    Ok(())
}

pub struct Store(OwnedFd);

impl Store {
    pub fn path(run: &Run, segment: u32) -> PathBuf {
        match segment {
            0 => run.undo_path(),
            _ => run.undo_path().join(format!("later/{segment}")),
        }
    }

    /// How many segments `run` has.
    pub fn count(run: &Run) -> u32 {
        let later = std::fs::read_dir(run.undo_path().join("later"))
            .into_iter()
            .flatten();
        let numbers =
            later.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
        match numbers.max() {
            Some(last) => last.saturating_add(1),
            None => run.undo_path().exists().into(),
        }
    }

    pub fn journal_path(run: &Run, segment: u32) -> PathBuf {
        Self::path(run, segment).join("journal")
    }

    /// Its time is that of guard's death, if guard was killed. It lies in the first segment that a
    /// process has written.
    pub fn lifeline_path(run: &Run, segment: u32) -> PathBuf {
        Self::path(run, segment).join("lifeline")
    }

    /// In a run that an undo has begun on: the nodes that it has not finished.
    pub fn progress_path(run: &Run) -> PathBuf {
        run.undo_path().join("progress")
    }

    /// In an undo that has become a segment of a run: that run's id, and the segment's number.
    pub fn rewound_path(undo: &Run) -> PathBuf {
        undo.undo_path().join("rewound")
    }

    /// Makes the undo data of `undo` the next segment of `run`. Each of the two keeps a way to the
    /// other, and the data lies with the run, which would have a gap without it.
    pub fn append_undo(run: &Run, undo: &Run) -> io::Result<()> {
        let segment = Self::count(run).max(1);
        let path = Self::path(run, segment);
        std::fs::write(Self::rewound_path(undo), format!("{} {segment}\n", run.id))?;
        Self::create(&run.undo_path().join("later"))?;
        let link = undo.directory.join("undo.link");
        let inner = path
            .strip_prefix(run.directory.parent().unwrap_or(&run.directory))
            .unwrap_or(&path);
        std::os::unix::fs::symlink(Path::new("..").join(inner), &link)?;
        std::fs::rename(undo.undo_path(), &path)?;
        std::fs::rename(link, undo.undo_path())
    }

    /// It exists if the run changed files with undo data turned off.
    pub fn off_path(run: &Run) -> PathBuf {
        run.directory.join("undo-off")
    }

    pub fn create(directory: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .mode(0o700)
            .recursive(true)
            .create(directory)?;
        Ok(Self::open(directory)?)
    }

    pub fn open(directory: &Path) -> nix::Result<Self> {
        fs::open(AT_FDCWD, directory, libc::O_PATH | libc::O_DIRECTORY, 0, 0).map(Self)
    }

    pub fn locate<'a>(&'a self, name: &'a OsStr) -> FileAt<'a> {
        FileAt::Entry(self.0.as_fd(), name)
    }

    pub fn link_stamp(&self, id: FileId) -> Option<Stamp> {
        Stamp::of(self.locate(&link_name(id))).ok()
    }

    /// Gives `file` one more `name`, in the store.
    pub fn link(&self, file: FileAt, name: &OsStr) -> nix::Result<()> {
        let FileAt::Entry(directory, own) = file else {
            return Err(Errno::EXDEV);
        };
        linkat(directory, own, &self.0, name, AtFlags::empty())
    }

    /// Gives the file that is kept by link a name again.
    pub fn link_back(&self, id: FileId, directory: BorrowedFd, name: &OsStr) -> nix::Result<()> {
        linkat(&self.0, &*link_name(id), directory, name, AtFlags::empty())
    }

    /// Keeps the content that `file` has now. Unless the file system can share its blocks, `charge`
    /// is asked for the space first.
    pub fn copy(
        &self,
        file: FileAt,
        number: u64,
        charge: impl FnOnce(u64) -> io::Result<()>,
    ) -> io::Result<Blob> {
        let stamp = Stamp::of(file)?;
        self.add(number, |copy| fill(copy, file, stamp, charge))
    }

    pub fn put(&self, bytes: &[u8], number: u64) -> io::Result<Blob> {
        self.add(number, |mut copy| copy.write_all(bytes))
    }

    fn add(&self, number: u64, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Blob> {
        let name = Blob { number, digest: 0 }.name(FileId::default());
        let flags = libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
        let copy = File::from(fs::open(&self.0, &*name, flags, 0o600, 0)?);
        write(&copy)
            .and_then(|()| digest(&copy))
            .map(|digest| Blob { number, digest })
            .inspect_err(|_| self.remove(&name))
    }

    pub fn remove(&self, name: &OsStr) {
        unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir).or_log();
    }
}

fn fill(
    mut copy: &File,
    file: FileAt,
    stamp: Stamp,
    charge: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<()> {
    if stamp.kind() == libc::S_IFLNK {
        return copy.write_all(&file.target()?);
    }
    let original = file.read()?;
    if stamp.size == 0 || backup::reflink(&original, copy) {
        return Ok(());
    }
    // A copy that cannot fit would fill the disk on its way to failing, and the audit log needs
    // room too.
    if stamp.allocated > RESERVE
        && let Ok(disk) = fstatvfs(copy)
        && disk.blocks_available().saturating_mul(disk.fragment_size()) < stamp.allocated + RESERVE
    {
        return Err(Errno::ENOSPC.into());
    }
    charge(stamp.allocated)?;
    backup::copy_sparsely(&original, copy, stamp.size)
}
