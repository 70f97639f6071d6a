//! Freeing a removed file costs more than removing its name, and happens when its last descriptor is closed.

use std::cell::Cell;
use std::os::fd::BorrowedFd;

use nix::sys::statfs::{self, FsType, fstatfs};

use super::call::Call;
use super::path::resolved::Resolved;
use crate::sys::fs::{self, Stat};

/// Nobody waits for the room that a file of this size takes.
const SMALL: u64 = 64 << 10;
/// A network file system would keep a file that is still open under another name, and tmpfs has little to free.
const LOCAL_DISKS: [FsType; 4] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::XFS_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
];

/// Runs `remove` on `file`, and leaves the freeing to the scout if that is at hand.
pub fn removing(
    call: &Call,
    file: &Resolved,
    remove: impl FnOnce() -> nix::Result<()>,
) -> nix::Result<()> {
    let (directory, name) = file.entry()?;
    let hold = || {
        let scout = file
            .stat
            .filter(|stat| can_wait(directory, stat))
            .and_then(|_| call.scout())?;
        Some((
            scout,
            fs::open(directory, name, libc::O_PATH | libc::O_NOFOLLOW, 0, 0).ok()?,
        ))
    };
    let held = hold();
    remove()?;
    if let Some((scout, file)) = held {
        scout.dispose_of(file);
    }
    Ok(())
}

fn can_wait(directory: BorrowedFd, file: &Stat) -> bool {
    file.is(libc::S_IFREG)
        && file.links == 1
        && file.size <= SMALL
        && is_on_local_disk(directory, file)
}

fn is_on_local_disk(directory: BorrowedFd, file: &Stat) -> bool {
    thread_local!(static LAST: Cell<Option<([u64; 2], bool)>> = const { Cell::new(None) });
    let place = [file.mount, file.device];
    let look =
        || fstatfs(directory).is_ok_and(|found| LOCAL_DISKS.contains(&found.filesystem_type()));
    let is_local = LAST
        .get()
        .filter(|(last, _)| *last == place)
        .map_or_else(look, |(_, is_local)| is_local);
    LAST.set(Some((place, is_local)));
    is_local
}
