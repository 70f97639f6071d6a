//! The mode, owner and times that a file gets with substituted content.

use std::fs::{File, FileTimes, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::time::SystemTime;

use crate::debug::OrLog;

#[derive(Clone, Copy)]
pub struct Attributes {
    pub mode: u32,
    pub owner: (u32, u32),
    pub accessed: SystemTime,
    pub modified: SystemTime,
}

impl From<&Metadata> for Attributes {
    fn from(found: &Metadata) -> Self {
        Self {
            mode: found.mode() & 0o7777,
            owner: (found.uid(), found.gid()),
            accessed: found.accessed().unwrap_or(SystemTime::UNIX_EPOCH),
            modified: found.modified().unwrap_or(SystemTime::UNIX_EPOCH),
        }
    }
}

impl Attributes {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self::from(&file.metadata()?))
    }

    /// These, but those of `other` where it differs from `earlier`.
    pub fn with_changes(self, earlier: &Self, other: &Self) -> Self {
        let timed = if other.modified == earlier.modified {
            &self
        } else {
            other
        };
        Self {
            mode: if other.mode == earlier.mode {
                self.mode
            } else {
                other.mode
            },
            owner: if other.owner == earlier.owner {
                self.owner
            } else {
                other.owner
            },
            accessed: timed.accessed,
            modified: timed.modified,
        }
    }

    /// Sets only what differs. Anyone who may write a file can have its times moved, but only its
    /// owner can choose them.
    pub fn give_to(&self, file: &File) -> io::Result<()> {
        let now = Self::of(file)?;
        if now.owner != self.owner {
            fchown(file, Some(self.owner.0), Some(self.owner.1)).or_log();
        }
        if now.mode != self.mode {
            file.set_permissions(Permissions::from_mode(self.mode))?;
        }
        if now.modified != self.modified {
            let times = FileTimes::new()
                .set_accessed(self.accessed)
                .set_modified(self.modified);
            file.set_times(times).or_log();
        }
        Ok(())
    }
}
