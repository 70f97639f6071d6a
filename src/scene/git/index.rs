//! Reads the names in git's index file, versions 2 to 4, as `gitformat-index(5)` describes it.

use std::ops::Range;

/// Version 4 stores only what a name adds to the one before, so a small file can hold huge names.
const MOST_NAME_BYTES: usize = 256 << 20;
/// The sizes of SHA-1 and SHA-256. The index does not say which its repository uses.
const HASH_SIZES: [usize; 2] = [20, 32];
const STAT_SIZE: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const LENGTH_BITS: u16 = 0x0fff;

/// The tracked names, sorted by their bytes.
#[derive(Debug, Default)]
pub struct Index {
    text: Vec<u8>,
    names: Vec<Range<u32>>,
}

impl Index {
    /// Reads the parts of an index: one file, or two where `core.splitIndex` is on. A damaged part names nothing.
    pub fn parse<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut index = Self::default();
        for part in parts {
            let (bytes, names) = (index.text.len(), index.names.len());
            for hash_size in HASH_SIZES {
                if index.add(part, hash_size).is_some() {
                    break;
                }
                index.text.truncate(bytes);
                index.names.truncate(names);
            }
        }
        let Self { text, names } = &mut index;
        names.sort_by(|one, other| slice(text, one).cmp(slice(text, other)));
        names.dedup_by(|one, other| slice(text, one) == slice(text, other));
        index
    }

    fn add(&mut self, bytes: &[u8], hash_size: usize) -> Option<()> {
        let (&[version, count], mut rest) = bytes
            .strip_prefix(b"DIRC")?
            .split_at_checked(8)
            .and_then(|(head, rest)| Some((<&[[u8; 4]; 2]>::try_from(head.as_chunks().0).ok()?, rest)))?;
        let version = Some(u32::from_be_bytes(version)).filter(|version| (2..=4).contains(version))?;
        let mut name = Vec::new();
        for _ in 0..u32::from_be_bytes(count) {
            let flags = u16::from_be_bytes(*rest.get(STAT_SIZE + hash_size..)?.first_chunk()?);
            let head = STAT_SIZE + hash_size + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
            rest = rest.get(head..)?;
            let kept = if version == 4 { name.len().checked_sub(take_number(&mut rest)?)? } else { 0 };
            let length = memchr::memchr(0, rest)?;
            name.truncate(kept);
            name.extend_from_slice(&rest[..length]);
            rest = rest.get(if version == 4 { length + 1 } else { (head + length + 8) / 8 * 8 - head }..)?;
            let is_stated_length = name.len().min(LENGTH_BITS.into()) == usize::from(flags & LENGTH_BITS);
            if !is_stated_length || self.text.len() + name.len() > MOST_NAME_BYTES {
                return None;
            }
            if !name.is_empty() {
                self.names.push(self.text.len() as u32..(self.text.len() + name.len()) as u32);
                self.text.extend_from_slice(&name);
            }
        }
        Some(())
    }

    /// The names that start with `prefix`.
    pub fn starting_with<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let first = self.names.partition_point(|name| slice(&self.text, name) < prefix);
        self.names[first..].iter().map(|name| slice(&self.text, name)).take_while(move |name| name.starts_with(prefix))
    }

    pub fn contains(&self, name: &[u8]) -> bool {
        self.starting_with(name).next() == Some(name)
    }
}

fn slice<'a>(text: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &text[range.start as usize..range.end as usize]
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
