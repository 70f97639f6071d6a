//! Disk space that is set aside, so that records can still be written when the disk is full.
//!
//! Guard allows nothing that it cannot record. Without a reserve, a full disk would thus stop the
//! very commands that free it. The reserve is a file beside the runs, which gives up its blocks a
//! few at a time and takes them back when there is room again.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;

use crate::debug::OrLog;

/// Enough for about 2,000 records.
const SIZE: u64 = 1 << 20;
const STEP: u64 = 16 << 10;
/// What a live run leaves, so that it can end, and other runs and `guard undo` can begin.
const LEFT_BY_A_RUN: u64 = SIZE / 4;

#[derive(Clone)]
pub struct Reserve {
    path: PathBuf,
    /// How much of it this user leaves.
    floor: u64,
}

impl Reserve {
    /// The reserve of the runs in the directory `runs`.
    pub fn of(runs: &Path) -> Self {
        Self {
            path: runs.join(".reserve"),
            floor: 0,
        }
    }

    /// Whether the last part may be used, which is for the start and the end of a run.
    pub fn allow_all(&mut self, is_allowed: bool) {
        self.floor = if is_allowed { 0 } else { LEFT_BY_A_RUN };
    }

    /// Tries `action` until it no longer fails for lack of space, or the reserve is used up.
    pub fn with_room<T>(&self, mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match action() {
                Err(error) if is_full(&error) && self.release() => {}
                result => return result,
            }
        }
    }

    /// Gives the end of `file` more room, and says whether it did.
    pub fn extend(&self, file: &File) -> bool {
        let (Ok(own), Ok(other)) = (self.path.metadata(), file.metadata()) else {
            return false;
        };
        if own.dev() != other.dev() || !self.release() {
            return false;
        }
        // Whatever filled the disk would otherwise take the blocks before the file needs them.
        let keep_size = FallocateFlags::FALLOC_FL_KEEP_SIZE;
        fallocate(file, keep_size, other.len() as i64, STEP as i64).or_log();
        true
    }

    fn release(&self) -> bool {
        self.shrink().or_log() == Some(true)
    }

    fn shrink(&self) -> io::Result<bool> {
        let file = File::options().write(true).open(&self.path)?;
        let size = file.metadata()?.len();
        if size <= self.floor {
            return Ok(false);
        }
        file.set_len(size.saturating_sub(STEP)).map(|()| true)
    }

    /// Fills it, if that leaves most of the free space to others.
    pub fn fill(&self) -> io::Result<()> {
        let size = self.path.metadata().map_or(0, |found| found.len());
        if size >= SIZE {
            return Ok(());
        }
        let disk = statvfs(self.path.parent().unwrap_or(&self.path))?;
        let free = disk.blocks_available() * disk.fragment_size();
        // Past this limit the kernel would send SIGXFSZ.
        let (largest_file, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        let wanted = (size + free / 4).min(SIZE).min(largest_file) / STEP * STEP;
        if wanted <= size {
            return Ok(());
        }
        let mut options = File::options();
        let file = options
            .write(true)
            .create(true)
            .mode(0o600)
            .open(&self.path)?;
        if fallocate(&file, FallocateFlags::empty(), 0, wanted as i64).is_ok() {
            return Ok(());
        }
        // A file system that compresses would store zeros in no space.
        let mut noise = vec![0; (wanted - size) as usize];
        let mut source = blake3::Hasher::new().finalize_xof();
        source.set_position(size);
        source.fill(&mut noise);
        file.write_all_at(&noise, size)
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}
