//! Reads git's objects, loose or packed, as `gitformat-pack(5)` describes them. The run can write
//! any file here, so an object counts only if its content has the hash that it was asked for by.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use ring::digest;
use rustc_hash::FxHashMap;

use super::index::{Staged, take_number};
use crate::workspace::paths::open_regular;
use crate::workspace::read_regular;

/// A larger object counts as missing.
const LARGEST: usize = 16 << 20;
/// Git itself chains at most 50 deltas by default.
const DEEPEST_DELTA: usize = 256;
const MOST_PACKS: usize = 128;
const MOST_ALTERNATES: usize = 8;
const MOST_CACHED_BYTES: usize = 32 << 20;
/// Where the names begin in a pack's index: after a header, and a count for each first byte.
const INDEX_NAMES: u64 = 8 + 256 * 4;

/// A SHA-1 or SHA-256 hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(Box<[u8]>);

impl ObjectId {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let (pairs, []) = text.as_chunks::<2>() else {
            return None;
        };
        let bytes = pairs
            .iter()
            .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
        Some(Self(bytes.collect::<Option<_>>()?)).filter(|id| [20, 32].contains(&id.0.len()))
    }

    pub fn hex(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The id that `content` has in a repository with ids like this one.
    pub fn of_content(&self, kind: ObjectKind, content: &[u8]) -> Self {
        let mut hash = digest::Context::new(match self.0.len() {
            20 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            _ => &digest::SHA256,
        });
        hash.update(format!("{} {}\0", kind.name(), content.len()).as_bytes());
        hash.update(content);
        Self::from_bytes(hash.finish().as_ref())
    }

    /// Whether it is the object in this entry of an index.
    pub fn is(&self, staged: Staged) -> bool {
        self.0.starts_with(&staged.object)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Commit,
    Tree,
    Blob,
    Tag,
}

impl ObjectKind {
    /// In the order of their numbers in a pack, from 1.
    const ALL: [Self; 4] = [Self::Commit, Self::Tree, Self::Blob, Self::Tag];

    fn name(self) -> &'static str {
        ["commit", "tree", "blob", "tag"][self as usize]
    }
}

pub type Object = (ObjectKind, Rc<[u8]>);

/// A repository's objects, for one task. Git replaces packs, so this is not kept.
pub struct Objects {
    directories: Vec<PathBuf>,
    packs: Vec<Pack>,
    unpacked: RefCell<Unpacked>,
}

struct Pack {
    index: File,
    data: File,
}

/// Unpacked objects by pack and offset, since neighbouring versions share their delta bases.
#[derive(Default)]
struct Unpacked {
    objects: FxHashMap<(usize, u64), Object>,
    bytes: usize,
}

impl Objects {
    pub fn open(git_directory: &Path) -> Self {
        let own = git_directory.join("objects");
        let listed = read_regular(&own.join("info/alternates"), 1 << 16).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        let alternates = listed.lines().take(MOST_ALTERNATES);
        let mut directories: Vec<_> = alternates.map(|line| own.join(line)).collect();
        directories.insert(0, own);
        let packs = directories
            .iter()
            .filter_map(|directory| directory.join("pack").read_dir().ok())
            .flat_map(|entries| entries.flatten().take(8 * MOST_PACKS))
            .filter_map(|entry| Pack::open(&entry.path()))
            .take(MOST_PACKS)
            .collect();
        Self {
            directories,
            packs,
            unpacked: RefCell::default(),
        }
    }

    pub fn read(&self, id: &ObjectId) -> Option<Object> {
        let (kind, content) = self.packed(id, 0).or_else(|| self.loose(id))?;
        (id.of_content(kind, &content) == *id).then_some((kind, content))
    }

    /// Some object whose id starts with these hexadecimal digits.
    pub fn complete(&self, start: &str, size: usize) -> Option<ObjectId> {
        let lowest = ObjectId::from_hex(format!("{start:0<0$}", 2 * size).as_bytes())?;
        let (first, _) = start.split_at_checked(2)?;
        let packs = self.packs.iter();
        let packed = packs.filter_map(|pack| Some(pack.first_from(&lowest)?.1));
        let loose = self.directories.iter();
        let loose = loose
            .filter_map(|directory| directory.join(first).read_dir().ok())
            .flat_map(|entries| entries.flatten().take(10_000))
            .filter_map(|entry| {
                ObjectId::from_hex(format!("{first}{}", entry.file_name().display()).as_bytes())
            });
        packed.chain(loose).find(|id| id.hex().starts_with(start))
    }

    fn loose(&self, id: &ObjectId) -> Option<Object> {
        let hex = id.hex();
        let mut directories = self.directories.iter();
        let file = directories
            .find_map(|directory| open_regular(&directory.join(&hex[..2]).join(&hex[2..])).ok())?;
        let bytes = inflate_at(&file, 0)?;
        let kind = ObjectKind::ALL
            .into_iter()
            .find(|kind| bytes.starts_with(kind.name().as_bytes()))?;
        Some((kind, bytes[memchr::memchr(0, &bytes)? + 1..].into()))
    }

    fn packed(&self, id: &ObjectId, depth: usize) -> Option<Object> {
        let mut packs = self.packs.iter().enumerate();
        let place = packs.find_map(|(number, pack)| Some((number, pack.offset_of(id)?)))?;
        self.unpack(place, id.size(), depth)
    }

    fn unpack(&self, place: (usize, u64), id_size: usize, depth: usize) -> Option<Object> {
        if let Some(known) = self.unpacked.borrow().objects.get(&place) {
            return Some(known.clone());
        }
        let (pack, offset) = Some(place).filter(|_| depth < DEEPEST_DELTA)?;
        let data = &self.packs[pack].data;
        let mut header = [0; 64];
        data.read_at(&mut header, offset).ok()?;
        // The first byte holds the type. The size goes on while the top bit is set.
        let number = usize::from(header[0] >> 4 & 7);
        let mut rest = &header[header.iter().position(|byte| byte & 0x80 == 0)? + 1..];
        let base = match number {
            6 => {
                let start = offset.checked_sub(take_number(&mut rest)? as u64)?;
                Some(self.unpack((pack, start), id_size, depth + 1)?)
            }
            7 => Some(self.packed(&ObjectId::from_bytes(rest.split_off(..id_size)?), depth + 1)?),
            _ => None,
        };
        let stored = inflate_at(
            data,
            offset.checked_add((header.len() - rest.len()) as u64)?,
        )?;
        let object: Object = match base {
            Some((kind, base)) => (kind, apply_delta(&base, &stored)?.into()),
            None => (*ObjectKind::ALL.get(number.checked_sub(1)?)?, stored.into()),
        };
        let mut unpacked = self.unpacked.borrow_mut();
        if unpacked.bytes > MOST_CACHED_BYTES {
            *unpacked = Unpacked::default();
        }
        unpacked.bytes += object.1.len();
        unpacked.objects.insert(place, object.clone());
        Some(object)
    }
}

impl Pack {
    fn open(index: &Path) -> Option<Self> {
        index.extension().filter(|ending| *ending == "idx")?;
        Some(Self {
            data: open_regular(&index.with_extension("pack")).ok()?,
            index: open_regular(index).ok()?,
        })
    }

    fn number_at(&self, offset: u64) -> Option<u64> {
        let mut bytes = [0; 4];
        self.index.read_exact_at(&mut bytes, offset).ok()?;
        Some(u32::from_be_bytes(bytes).into())
    }

    fn id_at(&self, position: u64, size: usize) -> Option<ObjectId> {
        let mut bytes = vec![0; size];
        let offset = INDEX_NAMES + position * size as u64;
        self.index.read_exact_at(&mut bytes, offset).ok()?;
        Some(ObjectId(bytes.into()))
    }

    /// The first object whose id is not below `id`, with its position.
    fn first_from(&self, id: &ObjectId) -> Option<(u64, ObjectId)> {
        let first_byte = u64::from(*id.0.first()?);
        let mut high = self.number_at(8 + 4 * first_byte)?;
        let mut low = match first_byte {
            0 => 0,
            _ => self.number_at(4 + 4 * first_byte)?,
        };
        while low < high {
            let middle = low.midpoint(high);
            if self.id_at(middle, id.size())?.0 < id.0 {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some((low, self.id_at(low, id.size())?))
    }

    fn offset_of(&self, id: &ObjectId) -> Option<u64> {
        const IS_LARGE: u64 = 1 << 31;
        let (position, _) = self.first_from(id).filter(|(_, found)| found == id)?;
        let count = self.number_at(INDEX_NAMES - 4)?;
        // The names are followed by a checksum each, then an offset each, then the large offsets.
        let offsets = INDEX_NAMES + count * (id.size() as u64 + 4);
        let offset = self.number_at(offsets + 4 * position)?;
        if offset & IS_LARGE == 0 {
            return Some(offset);
        }
        let large = offsets + 4 * count + 8 * (offset - IS_LARGE);
        Some(self.number_at(large)? << 32 | self.number_at(large + 4)?)
    }
}

/// Decompresses the zlib stream that starts at `start`.
fn inflate_at(file: &File, start: u64) -> Option<Vec<u8>> {
    let mut state = InflateState::new_boxed(DataFormat::Zlib);
    let (mut input, mut output) = ([0; 4096], [0; 8192]);
    let (mut content, mut consumed) = (Vec::new(), 0);
    while content.len().max(consumed) <= LARGEST {
        let offset = start.checked_add(consumed as u64)?;
        let length = file.read_at(&mut input, offset).ok()?;
        let step = inflate(&mut state, &input[..length], &mut output, MZFlush::None);
        content.extend_from_slice(&output[..step.bytes_written]);
        consumed += step.bytes_consumed;
        if step.status.ok()? == MZStatus::StreamEnd {
            return Some(content);
        }
        if step.bytes_consumed + step.bytes_written == 0 {
            break;
        }
    }
    None
}

/// A delta is two sizes, then instructions that each copy a range of `base` or insert new bytes.
fn apply_delta(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    for _size in 0..2 {
        while delta.split_off_first()? & 0x80 != 0 {}
    }
    let mut result = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        if instruction & 0x80 == 0 {
            result.extend_from_slice(delta.split_off(..usize::from(instruction))?);
            continue;
        }
        // Each of the low bits says whether one byte of the offset or the length is present.
        let mut fields = 0_usize;
        for byte in (0..7).filter(|byte| instruction >> byte & 1 == 1) {
            fields |= usize::from(*delta.split_off_first()?) << (8 * byte);
        }
        let length = match fields >> 32 {
            0 => 0x10000,
            length => length,
        };
        result.extend_from_slice(base.get(fields & 0xffff_ffff..)?.get(..length)?);
        if result.len() > LARGEST {
            return None;
        }
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded(300))]

        #[test]
        fn a_damaged_pack_gives_no_object(entry in prop::collection::vec(prop_oneof![Just(0x60), Just(0x70), Just(0), any::<u8>()], 0..80)) {
            let id = ObjectId::from_bytes(&[0; 20]);
            let top = tempfile::tempdir().unwrap();
            let packs = top.path().join("objects/pack");
            // One object, with this id, at offset 0.
            let index = [&[0; 8][..], &[0, 0, 0, 1].repeat(256), &[0; 28]].concat();
            std::fs::create_dir_all(&packs).unwrap();
            std::fs::write(packs.join("a.idx"), index).unwrap();
            std::fs::write(packs.join("a.pack"), &entry).unwrap();
            let objects = Objects::open(top.path());
            prop_assert_eq!(objects.packs[0].offset_of(&id), Some(0));
            prop_assert!(objects.read(&id).is_none());
            prop_assert!(apply_delta(b"base", &entry).is_none_or(|result| result.len() <= 4 * entry.len()));
        }
    }
}
