//! What a file holds.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use crate::workspace::FileAt;

/// A larger text is not merged.
pub const LARGEST_MERGED: u64 = 4 << 20;
const BLOCK: u64 = 256 << 10;

pub enum Content {
    File(File),
    Bytes(Vec<u8>),
}

impl Content {
    /// A regular file's bytes, or where a link leads. Other files hold nothing.
    pub fn of(location: FileAt, kind: u32) -> io::Result<Self> {
        Ok(match kind {
            libc::S_IFREG => Self::File(location.read()?),
            libc::S_IFLNK => Self::Bytes(location.target()?),
            _ => Self::Bytes(Vec::new()),
        })
    }

    /// At most `limit` bytes.
    pub fn into_bytes(self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::File(mut file) => {
                file.rewind()?;
                file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
            }
            Self::Bytes(bytes) => Ok(bytes),
        }
    }

    /// Skips where both have a hole, so that a huge sparse file takes no longer than its data.
    pub fn is_equal_to(&self, other: &Self) -> io::Result<bool> {
        let length = self.len()?;
        if length != other.len()? {
            return Ok(false);
        }
        let mut at = 0;
        let mut blocks = [Vec::new(), Vec::new()];
        while at < length {
            for (content, block) in [self, other].into_iter().zip(&mut blocks) {
                block.resize(BLOCK.min(length - at) as usize, 0);
                match content {
                    Self::File(file) => file.read_exact_at(block, at)?,
                    Self::Bytes(bytes) => {
                        let end = at as usize + block.len();
                        block.copy_from_slice(&bytes[at as usize..end])
                    }
                }
            }
            if blocks[0] != blocks[1] {
                return Ok(false);
            }
            at += BLOCK;
            if at < length {
                at = self.next_data(at).min(other.next_data(at));
            }
        }
        Ok(true)
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(match self {
            Self::File(file) => Self::File(file.try_clone()?),
            Self::Bytes(bytes) => Self::Bytes(bytes.clone()),
        })
    }

    pub fn len(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
        }
    }

    fn next_data(&self, from: u64) -> u64 {
        let Self::File(file) = self else { return from };
        match lseek(file, from as i64, Whence::SeekData) {
            Ok(start) => start as u64,
            Err(Errno::ENXIO) => u64::MAX,
            Err(_) => from,
        }
    }
}
