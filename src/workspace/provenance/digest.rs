//! A checksum of a file's content.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

const BLOCK: u64 = 4096;
const CHUNK: u64 = 64 * BLOCK;

/// Never 0. It detects damage and edits, not forgery. Blocks of zeros count only by their position,
/// so holes are skipped and a sparse copy has the same digest.
pub fn digest(file: &File) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let mut sum = crc32fast::Hasher::new();
    let mut chunk = Vec::new();
    let mut at = 0;
    while at < length {
        chunk.resize(CHUNK.min(length - at) as usize, 0);
        file.read_exact_at(&mut chunk, at)?;
        for block in chunk.chunks(BLOCK as usize) {
            if block.iter().any(|&byte| byte != 0) {
                sum.update(&at.to_le_bytes());
                sum.update(block);
            }
            at += BLOCK;
        }
        if at < length {
            at = match lseek(file, at as i64, Whence::SeekData) {
                Ok(data) => data as u64 / BLOCK * BLOCK,
                Err(Errno::ENXIO) => length,
                Err(_) => at,
            };
        }
    }
    Ok(1 << 63 | length << 32 | u64::from(sum.finalize()))
}
