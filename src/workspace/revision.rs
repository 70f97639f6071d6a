//! Tells one state of a file from the next.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// No program can set a file's change time, so this differs after any change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision([i64; 4]);

impl Revision {
    pub fn of(file: &Metadata) -> Self {
        Self([
            file.ino() as i64,
            file.len() as i64,
            file.ctime(),
            file.ctime_nsec(),
        ])
    }

    pub fn to_bytes(self) -> Vec<u8> {
        self.0.map(i64::to_le_bytes).concat()
    }
}
