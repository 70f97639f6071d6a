//! The records of a journal, and their bytes: a letter, then the fields. Numbers are little-endian, and a text or a
//! list has its length before it.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::request::FileId;
use crate::sys::backup::Attributes;
use crate::undo::files::stamp::Stamp;

/// Each path is the file's at the time of the record.
#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    /// The first state of a name from before the run.
    Seen(&'a Path, Stamp),
    /// A file that was seen is about to change in place, or to go without a link to it. It had these attributes.
    Altered(FileId, Attributes),
    /// The store has a complete copy of its content.
    Copied(FileId),
    /// The user let it change although it could not be kept.
    Waived(FileId),
    Made {
        path: &'a Path,
        is_directory: bool,
    },
    Removed(&'a Path, FileId),
    /// The identity is that of the file at `from`.
    Moved {
        from: &'a Path,
        to: &'a Path,
        id: FileId,
        is_exchange: bool,
    },
    /// What the run left at a name.
    Left(&'a Path, Option<Stamp>),
    /// What the git index that the run left has staged.
    Staged(&'a Path, u64),
    /// The run is over, and has said what it left.
    Ended {
        has_built: bool,
    },
    /// An undo left the file `now` in the place of the state `was`.
    Restored {
        now: Stamp,
        was: Stamp,
    },
}

impl<'a> Record<'a> {
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let mut out = Writer(bytes);
        match self {
            Self::Seen(path, stamp) => out.byte(b'S').path(path).stamp(stamp),
            Self::Altered(id, attributes) => {
                out.byte(b'A').id(id).small(attributes.len() as u32);
                attributes.iter().fold(&mut out, |out, (name, value)| {
                    out.text(name.as_bytes()).text(value)
                })
            }
            Self::Copied(id) => out.byte(b'C').id(id),
            Self::Waived(id) => out.byte(b'W').id(id),
            Self::Made { path, is_directory } => {
                out.byte(b'N').path(path).byte((*is_directory).into())
            }
            Self::Removed(path, id) => out.byte(b'D').path(path).id(id),
            Self::Moved {
                from,
                to,
                id,
                is_exchange,
            } => out
                .byte(b'M')
                .path(from)
                .path(to)
                .id(id)
                .byte((*is_exchange).into()),
            Self::Left(path, Some(stamp)) => out.byte(b'L').path(path).stamp(stamp),
            Self::Left(path, None) => out.byte(b'G').path(path),
            Self::Staged(path, digest) => out.byte(b'I').path(path).large(*digest),
            Self::Ended { has_built } => out.byte(b'E').byte((*has_built).into()),
            Self::Restored { now, was } => out.byte(b'R').stamp(now).stamp(was),
        };
    }

    /// `None` if the bytes are no record.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut from = Reader(bytes);
        let record = match from.take()? {
            [b'S'] => Self::Seen(from.path()?, from.stamp()?),
            [b'A'] => Self::Altered(
                from.id()?,
                (0..from.small()?)
                    .map(|_| from.attribute())
                    .collect::<Option<_>>()?,
            ),
            [b'C'] => Self::Copied(from.id()?),
            [b'W'] => Self::Waived(from.id()?),
            [b'N'] => Self::Made {
                path: from.path()?,
                is_directory: from.flag()?,
            },
            [b'D'] => Self::Removed(from.path()?, from.id()?),
            [b'M'] => Self::Moved {
                from: from.path()?,
                to: from.path()?,
                id: from.id()?,
                is_exchange: from.flag()?,
            },
            [b'L'] => Self::Left(from.path()?, Some(from.stamp()?)),
            [b'G'] => Self::Left(from.path()?, None),
            [b'I'] => Self::Staged(from.path()?, from.large()?),
            [b'E'] => Self::Ended {
                has_built: from.flag()?,
            },
            [b'R'] => Self::Restored {
                now: from.stamp()?,
                was: from.stamp()?,
            },
            _ => return None,
        };
        from.0.is_empty().then_some(record)
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn byte(&mut self, byte: u8) -> &mut Self {
        self.raw(&[byte])
    }

    fn small(&mut self, number: u32) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn large(&mut self, number: u64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.small(text.len() as u32).raw(text)
    }

    fn path(&mut self, path: &Path) -> &mut Self {
        self.text(path.as_os_str().as_bytes())
    }

    fn id(&mut self, id: &FileId) -> &mut Self {
        self.large(id.device).large(id.inode).large(id.born)
    }

    fn stamp(&mut self, stamp: &Stamp) -> &mut Self {
        self.id(&stamp.id)
            .small(stamp.mode)
            .small(stamp.owner)
            .small(stamp.group)
            .small(stamp.links);
        self.large(stamp.size)
            .large(stamp.allocated)
            .large(stamp.modified as u64)
            .large(stamp.changed as u64)
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take<const COUNT: usize>(&mut self) -> Option<[u8; COUNT]> {
        self.0.split_off(..COUNT)?.try_into().ok()
    }

    fn flag(&mut self) -> Option<bool> {
        self.take().map(|[byte]| byte != 0)
    }

    fn small(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn large(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.small()? as usize;
        self.0.split_off(..length)
    }

    fn path(&mut self) -> Option<&'a Path> {
        let is_plain = |path: &[u8]| {
            path.split(|&byte| byte == b'/')
                .all(|name| name != b"." && name != b"..")
        };
        self.text()
            .filter(|path| path.starts_with(b"/") && is_plain(path))
            .map(|path| OsStr::from_bytes(path).as_ref())
    }

    fn attribute(&mut self) -> Option<(CString, Vec<u8>)> {
        Some((CString::new(self.text()?).ok()?, self.text()?.to_vec()))
    }

    fn id(&mut self) -> Option<FileId> {
        Some(FileId {
            device: self.large()?,
            inode: self.large()?,
            born: self.large()?,
        })
    }

    fn stamp(&mut self) -> Option<Stamp> {
        Some(Stamp {
            id: self.id()?,
            mode: self.small()?,
            owner: self.small()?,
            group: self.small()?,
            links: self.small()?,
            size: self.large()?,
            allocated: self.large()?,
            modified: self.large()? as i64,
            changed: self.large()? as i64,
        })
    }
}
