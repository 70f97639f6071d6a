//! Reads the names in git's index file, versions 2 to 4, as `gitformat-index(5)` describes it.

use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

/// Version 4 stores only what a name adds to the one before, so a small file can hold huge names.
const MOST_NAME_BYTES: usize = 256 << 20;
/// The sizes of SHA-1 and SHA-256. The index does not say which its repository uses.
const HASH_SIZES: [usize; 2] = [20, 32];
const STAT_SIZE: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const LENGTH_BITS: u16 = 0x0fff;

/// The tracked names, sorted by their bytes.
#[derive(Debug)]
pub struct Index(Vec<(Box<[u8]>, Stamp)>);

/// A file's time of change, in seconds and nanoseconds, and its size, each cut to 32 bits as git
/// stores them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([u32; 3]);

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self([
            metadata.mtime() as u32,
            metadata.mtime_nsec() as u32,
            metadata.len() as u32,
        ])
    }
}

impl Index {
    /// Reads the parts of an index: one file, or two where `core.splitIndex` is on. A damaged part
    /// names nothing.
    pub fn parse(parts: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut entries = Vec::new();
        for part in parts {
            let known = entries.len();
            for hash_size in HASH_SIZES {
                let read = visit_entries(&part, hash_size, |name, head| {
                    let stamp = Stamp([number(head, 8)?, number(head, 12)?, number(head, 36)?]);
                    if !name.is_empty() {
                        entries.push((Box::<[u8]>::from(name), stamp));
                    }
                    Some(())
                });
                if read.is_some() {
                    break;
                }
                entries.truncate(known);
            }
        }
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        entries.dedup_by(|one, other| one.0 == other.0);
        Self(entries)
    }

    /// The names that start with `prefix`.
    pub fn starting_with<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let first = self.0.partition_point(|(name, _)| **name < *prefix);
        let names = self.0[first..].iter().map(|(name, _)| &**name);
        names.take_while(move |name| name.starts_with(prefix))
    }

    pub fn stamp(&self, name: &[u8]) -> Option<Stamp> {
        let position = self.0.binary_search_by_key(&name, |(name, _)| name).ok()?;
        Some(self.0[position].1)
    }
}

/// A digest of what an index has staged: names, modes and objects, but not what it remembers of the
/// files' times.
pub fn staged_digest(bytes: &[u8]) -> Option<u64> {
    const MODE: Range<usize> = 24..28;
    HASH_SIZES.into_iter().find_map(|hash_size| {
        let mut digest = blake3::Hasher::new();
        visit_entries(bytes, hash_size, |name, head| {
            digest
                .update(&head[MODE])
                .update(&head[STAT_SIZE..])
                .update(name);
            Some(())
        })?;
        digest
            .finalize()
            .as_bytes()
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes)
    })
}

/// Calls `visit` with each entry's name, and the fields before it.
fn visit_entries(
    bytes: &[u8],
    hash_size: usize,
    mut visit: impl FnMut(&[u8], &[u8]) -> Option<()>,
) -> Option<()> {
    let version = number(bytes, 4)
        .filter(|version| bytes.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let (mut rest, mut name, mut name_bytes) = (bytes.get(12..)?, Vec::new(), 0);
    for _ in 0..number(bytes, 8)? {
        let flags = u16::from_be_bytes(*rest.get(STAT_SIZE + hash_size..)?.first_chunk()?);
        let head = rest
            .split_off(..STAT_SIZE + hash_size + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 })?;
        let kept = if version == 4 {
            name.len().checked_sub(take_number(&mut rest)?)?
        } else {
            0
        };
        let length = memchr::memchr(0, rest)?;
        name.truncate(kept);
        name.extend_from_slice(&rest[..length]);
        rest = rest.get(
            if version == 4 {
                length + 1
            } else {
                (head.len() + length + 8) / 8 * 8 - head.len()
            }..,
        )?;
        name_bytes += name.len();
        let is_stated_length =
            name.len().min(LENGTH_BITS.into()) == usize::from(flags & LENGTH_BITS);
        if !is_stated_length || name_bytes > MOST_NAME_BYTES {
            return None;
        }
        visit(&name, head)?;
    }
    Some(())
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Git's variable-length number: seven bits a byte, and each further byte adds one first.
fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        number = number.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}
