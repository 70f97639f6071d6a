//! Reads the names in git's index file, versions 2 to 4, as `gitformat-index(5)` describes it.

use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::bitmap::take_bitmap;
use crate::workspace::paths::read_regular;

/// Version 4 stores only what a name adds to the one before, so a small file can hold huge names.
const MOST_NAME_BYTES: usize = 256 << 20;
/// A larger index tracks nothing. This is about two million files.
pub const LARGEST: u64 = 256 << 20;
/// The sizes of SHA-1 and SHA-256. The index does not say which its repository uses.
const HASH_SIZES: [usize; 2] = [20, 32];
const STAT_SIZE: usize = 40;
const MODE: Range<usize> = 24..28;
const HAS_MORE_FLAGS: u16 = 0x4000;
const LENGTH_BITS: u16 = 0x0fff;

/// The tracked names, sorted by their bytes. In a sparse index, a name that ends in `/` stands for
/// a directory that is not checked out.
#[derive(Debug)]
pub struct Index(Vec<Entry>);

type Entry<T = Staged> = (Box<[u8]>, T);

/// What the index holds for a file.
#[derive(Clone, Copy, Debug)]
pub struct Staged {
    pub stamp: Stamp,
    /// The start of its object's id.
    pub(super) object: [u8; 8],
}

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
    /// `read_shared` reads a file in the git directory by its name, for the rest of a split index.
    /// A damaged index names nothing.
    pub fn parse(bytes: &[u8], read_shared: impl Fn(&str) -> Option<Vec<u8>>) -> Self {
        let mut entries = HASH_SIZES
            .into_iter()
            .find_map(|hash_size| read_whole(bytes, hash_size, &read_shared))
            .unwrap_or_default();
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        entries.dedup_by(|one, other| one.0 == other.0);
        Self(entries)
    }

    /// The index in `git_directory` as it is now. `None` if it names nothing, or is damaged.
    pub fn read(git_directory: &Path) -> Option<Self> {
        let read = |name: &str| read_regular(&git_directory.join(name), LARGEST).ok();
        Some(Self::parse(&read("index")?, read)).filter(|index| !index.0.is_empty())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Staged)> {
        self.0.iter().map(|(name, staged)| (&**name, *staged))
    }

    /// Whether `path` or anything under it may be tracked. A sparse index does not say what lies in
    /// a directory that is not checked out.
    pub fn may_have_any(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_bytes();
        let directory = [name, if name.is_empty() { b"" } else { b"/" }].concat();
        self.get(name).is_some()
            || self.starting_with(&directory).next().is_some()
            || memchr::memchr_iter(b'/', name).any(|end| self.get(&name[..=end]).is_some())
    }

    /// The names that start with `prefix`.
    pub fn starting_with<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let first = self.0.partition_point(|(name, _)| **name < *prefix);
        let names = self.0[first..].iter().map(|(name, _)| &**name);
        names.take_while(move |name| name.starts_with(prefix))
    }

    pub fn get(&self, name: &[u8]) -> Option<Staged> {
        let position = self.0.binary_search_by_key(&name, |(name, _)| name).ok()?;
        Some(self.0[position].1)
    }
}

fn read_whole(
    bytes: &[u8],
    hash_size: usize,
    read_shared: impl Fn(&str) -> Option<Vec<u8>>,
) -> Option<Vec<Entry>> {
    let (own, rest) = read_entries(bytes, hash_size, file_in)?;
    let (hash, bitmaps) = find_link(rest, hash_size)?;
    if hash.is_empty() {
        return Some(own);
    }
    join_split(
        read_shared_entries(hash, read_shared, file_in)?,
        own,
        bitmaps,
    )
}

fn file_in(head: &[u8]) -> Option<Staged> {
    Some(Staged {
        stamp: Stamp([number(head, 8)?, number(head, 12)?, number(head, 36)?]),
        object: *head.get(STAT_SIZE..)?.first_chunk()?,
    })
}

/// From what follows the entries: the hash of the shared index, and the bitmaps. Both are empty
/// unless the index is split.
fn find_link(rest: &[u8], hash_size: usize) -> Option<(&[u8], &[u8])> {
    let mut extensions = &rest[..rest.len().checked_sub(hash_size)?];
    let mut link = None;
    while !extensions.is_empty() {
        let head = extensions.split_off(..8)?;
        let data = extensions.split_off(..number(head, 4)? as usize)?;
        match &head[..4] {
            b"link" => link = Some(data.split_at_checked(hash_size)?),
            // Git refuses an index with an extension in lower case that it does not know.
            b"sdir" | [b'A'..=b'Z', ..] => {}
            _ => return None,
        }
    }
    let link = link.filter(|(hash, _)| hash.iter().any(|byte| *byte != 0));
    Some(link.unwrap_or_default())
}

fn read_shared_entries<T>(
    hash: &[u8],
    read_shared: impl Fn(&str) -> Option<Vec<u8>>,
    value: fn(&[u8]) -> Option<T>,
) -> Option<Vec<Entry<T>>> {
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let shared = read_shared(&format!("sharedindex.{hex}")).filter(|it| it.ends_with(hash))?;
    Some(read_entries(&shared, hash.len(), value)?.0)
}

/// `bitmaps` mark the shared entries that are deleted, and then those that the first of the `own`
/// entries replace. The other own entries are added.
fn join_split<T>(
    mut shared: Vec<Entry<T>>,
    own: Vec<Entry<T>>,
    mut bitmaps: &[u8],
) -> Option<Vec<Entry<T>>> {
    let mut own = own.into_iter();
    if !bitmaps.is_empty() {
        let mut is_deleted = take_bitmap(&mut bitmaps, shared.len())?.into_iter();
        let is_replaced = take_bitmap(&mut bitmaps, shared.len())?;
        for ((_, value), is_replaced) in shared.iter_mut().zip(is_replaced) {
            if is_replaced {
                *value = own.next()?.1;
            }
        }
        shared.retain(|_| is_deleted.next() == Some(false));
    }
    // Of two entries with one name, the earlier is kept.
    Some(own.chain(shared).collect())
}

/// The entries in the order of the file, each with the `value` of its fields, and what follows them.
fn read_entries<T>(
    bytes: &[u8],
    hash_size: usize,
    value: fn(&[u8]) -> Option<T>,
) -> Option<(Vec<Entry<T>>, &[u8])> {
    let mut entries = Vec::new();
    let rest = visit_entries(bytes, hash_size, |name, head| {
        entries.push((name.into(), value(head)?));
        Some(())
    })?;
    Some((entries, rest))
}

/// A digest of what an index has staged: names, modes and objects, but not what it remembers of the
/// files' times. For `read_shared`, see [`Index::parse`].
pub fn staged_digest(bytes: &[u8], read_shared: impl Fn(&str) -> Option<Vec<u8>>) -> Option<u64> {
    HASH_SIZES.into_iter().find_map(|hash_size| {
        let mut own = blake3::Hasher::new();
        let rest = visit_entries(bytes, hash_size, |name, head| {
            own.update(&head[MODE])
                .update(&head[STAT_SIZE..])
                .update(name);
            Some(())
        })?;
        let digest = find_link(rest, hash_size)
            .filter(|(hash, _)| !hash.is_empty())
            .and_then(|(hash, bitmaps)| split_digest(bytes, hash, bitmaps, &read_shared))
            .unwrap_or(own.finalize());
        digest
            .as_bytes()
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes)
    })
}

/// It covers the shared index's `hash`, since an index that needs another file is no mere refresh.
fn split_digest(
    bytes: &[u8],
    hash: &[u8],
    bitmaps: &[u8],
    read_shared: impl Fn(&str) -> Option<Vec<u8>>,
) -> Option<blake3::Hash> {
    let own = read_entries(bytes, hash.len(), staged_in)?.0;
    let shared = read_shared_entries(hash, read_shared, staged_in)?;
    let mut entries = join_split(shared, own, bitmaps)?;
    entries.sort();
    let mut digest = blake3::Hasher::new();
    for (name, staged) in entries {
        digest.update(&staged).update(&name);
    }
    Some(digest.update(hash).finalize())
}

/// An entry's mode, object and flags. The length of its name is left out, since an entry that
/// replaces a shared one has no name.
fn staged_in(head: &[u8]) -> Option<Vec<u8>> {
    let mut staged = [&head[MODE], &head[STAT_SIZE..]].concat();
    // Both sizes of hash are multiples of four, and each word of flags has two bytes.
    let flags_at = (staged.len() - 2) / 4 * 4;
    let flags = u16::from_be_bytes(*staged[flags_at..].first_chunk()?) & !LENGTH_BITS;
    staged[flags_at..flags_at + 2].copy_from_slice(&flags.to_be_bytes());
    Some(staged)
}

/// Calls `visit` with each entry's name, and the fields before it. Returns what follows them.
fn visit_entries(
    bytes: &[u8],
    hash_size: usize,
    mut visit: impl FnMut(&[u8], &[u8]) -> Option<()>,
) -> Option<&[u8]> {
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
    Some(rest)
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Git's variable-length number: seven bits a byte, and each further byte adds one first.
pub(super) fn take_number(bytes: &mut &[u8]) -> Option<usize> {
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
