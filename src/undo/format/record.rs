//! The records of a journal, and their bytes: a letter, then the fields. Numbers are little-endian,
//! and a text or a list has its length before it.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::request::FileId;
use crate::sys::backup::Attributes;
use crate::undo::files::Stamp;

/// Each path is the file's at the time of the record.
#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    /// The first state of a name from before the run.
    Seen(&'a Path, Stamp),
    /// A file that was seen is about to change in place, or to go without a link to it. It had
    /// these attributes.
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

/// Makes `encode` and `decode` from one table, so that the two cannot disagree. Each row is a
/// letter, the fields in the order in which they are stored, and the record that they make.
macro_rules! layouts {
    ($($letter:literal $($field:ident)* => $variant:ident $fields:tt,)*) => {
        impl<'a> Record<'a> {
            pub fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $fields => {
                        out.push($letter);
                        $($field.write(out);)*
                    })*
                }
            }

            /// `None` if the bytes are no record.
            pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
                let record = match bytes.split_off_first()? {
                    $($letter => {
                        $(let $field = Field::read(&mut bytes)?;)*
                        Self::$variant $fields
                    })*
                    _ => return None,
                };
                bytes.is_empty().then_some(record)
            }
        }
    };
}

layouts! {
    b'S' path stamp => Seen(path, stamp),
    b'A' id attributes => Altered(id, attributes),
    b'C' id => Copied(id),
    b'W' id => Waived(id),
    b'N' path is_directory => Made { path, is_directory },
    b'D' path id => Removed(path, id),
    b'M' from to id is_exchange => Moved { from, to, id, is_exchange },
    b'L' path stamp => Left(path, Some(stamp)),
    b'G' path => Left(path, None),
    b'I' path digest => Staged(path, digest),
    b'E' has_built => Ended { has_built },
    b'R' now was => Restored { now, was },
}

/// A value that a record stores.
trait Field<'a>: Sized {
    fn write(&self, out: &mut Vec<u8>);

    /// Takes the value off the front of `bytes`.
    fn read(bytes: &mut &'a [u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            fn write(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}

numbers!(u32, u64, i64);

macro_rules! structs {
    ($($type:ident { $($field:ident)* })*) => {$(
        impl Field<'_> for $type {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Field::read(bytes)?),* })
            }
        }
    )*};
}

structs! {
    FileId { device inode born }
    Stamp { id mode owner group links size allocated modified changed }
}

impl Field<'_> for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(*bytes.split_off_first()? != 0)
    }
}

impl<'a> Field<'a> for &'a Path {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self.as_os_str().as_bytes(), out);
    }

    /// Only an absolute path without `.` or `..`, so that damage cannot lead an undo elsewhere.
    fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let path = read_text(bytes)?;
        let is_plain = path
            .split(|&byte| byte == b'/')
            .all(|name| name != b"." && name != b"..");
        (path.starts_with(b"/") && is_plain).then(|| OsStr::from_bytes(path).as_ref())
    }
}

impl Field<'_> for Attributes {
    fn write(&self, out: &mut Vec<u8>) {
        (self.len() as u32).write(out);
        for (name, value) in self {
            write_text(name.as_bytes(), out);
            write_text(value, out);
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        (0..u32::read(bytes)?)
            .map(|_| {
                Some((
                    CString::new(read_text(bytes)?).ok()?,
                    read_text(bytes)?.to_vec(),
                ))
            })
            .collect()
    }
}

fn write_text(text: &[u8], out: &mut Vec<u8>) {
    (text.len() as u32).write(out);
    out.extend_from_slice(text);
}

fn read_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::read(bytes)? as usize;
    bytes.split_off(..length)
}
