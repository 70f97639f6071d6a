//! One state of a file, short of its content.

use super::file_at::FileAt;
use crate::request::FileId;
use crate::sys::fs;

/// Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub id: FileId,
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    pub links: u32,
    /// For a device file, the device that it stands for.
    pub size: u64,
    pub allocated: u64,
    pub modified: i64,
    pub changed: i64,
}

/// Tells a file from others on its file system. The device is left out: its number can change with
/// a restart.
pub type Identity = (u64, u64);

impl Stamp {
    pub fn of(location: FileAt) -> nix::Result<Self> {
        let (stat, usage) = match location {
            FileAt::Entry(directory, name) => fs::stat_with_usage(directory, name),
            FileAt::Object(file) => fs::stat_with_usage(file, ""),
        }?;
        Ok(Self {
            id: FileId {
                device: stat.device,
                inode: stat.inode,
                born: stat.born,
            },
            mode: stat.mode,
            owner: stat.owner,
            group: stat.group,
            links: stat.links,
            size: if stat.is(libc::S_IFCHR) || stat.is(libc::S_IFBLK) {
                stat.special
            } else {
                stat.size
            },
            allocated: usage.allocated,
            modified: usage.modified,
            changed: usage.changed,
        })
    }

    pub fn identity(&self) -> Identity {
        (self.id.inode, self.id.born)
    }

    /// The `S_IF` constant for its type.
    pub fn kind(&self) -> u32 {
        self.mode & libc::S_IFMT
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == libc::S_IFDIR
    }

    /// Whether it has bytes to keep: a regular file's, or where a link leads.
    pub fn has_content(&self) -> bool {
        matches!(self.kind(), libc::S_IFREG | libc::S_IFLNK)
    }

    /// For a directory: its owner may not list, change or enter it.
    pub fn is_locked(&self) -> bool {
        self.mode & 0o700 != 0o700
    }

    pub fn has_access_of(&self, other: &Self) -> bool {
        (self.mode, self.owner, self.group) == (other.mode, other.owner, other.group)
    }

    /// Whether nothing but the time of its last status change tells it from `other`. The times of a
    /// directory or a pipe change with mere use.
    pub fn looks_like(&self, other: &Self) -> bool {
        self.has_access_of(other)
            && (!self.has_content() || (self.size, self.modified) == (other.size, other.modified))
    }
}

/// Nanoseconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_nanos() as i64)
}
