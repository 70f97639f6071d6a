//! The records of a journal, and their bytes: a letter, then the fields. Numbers are little-endian,
//! and a text or a list has its length before it.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::store::Blob;
use crate::request::FileId;
use crate::sys::backup::Attributes;
use crate::undo::files::Stamp;

/// An undo that has become a segment of the run that it was about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rewind {
    pub time: i64,
    /// The segments that it took back: from `start` up to `end`.
    pub start: u32,
    pub end: u32,
    /// It was not limited to some paths.
    pub is_whole: bool,
}

/// Each path is the file's at the time of the record.
#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    /// The first record of a segment, and the turn that the segment belongs to.
    Began {
        time: i64,
        turn: u32,
        turn_began: i64,
        names: &'a str,
    },
    /// The same, for a segment that is the work of an undo.
    Rewinding(Rewind),
    /// The first state of a name from before the segment.
    Seen(&'a Path, Stamp),
    /// A file that was seen is about to change in place, or to go without a link to it. It had
    /// these attributes.
    Altered(FileId, Attributes),
    /// The store has a complete copy of its content.
    Stored(FileId, Blob),
    /// The same in version 1.
    Copied(FileId),
    /// The store has a link to it. Its content has this digest, unless that is 0.
    Linked(FileId, u64),
    /// A copy for the case that it is written through another name.
    Spare(FileId, Blob),
    /// It lies in a place of little value.
    Scratch(FileId),
    /// This name lies in the agent's own state, and whether it is a credential.
    AgentState(&'a Path, bool),
    /// The run may change this file at any moment, until it has finished with it.
    Touched(FileId),
    /// The run has finished with a file, which held this text, unless the blob's number is 0. A
    /// stamp with nothing but an identity means that somebody else was writing it too.
    Finished(&'a Path, Stamp, Blob),
    /// When the segment ended, somebody else had changed or removed what the run left here.
    Superseded(&'a Path, Stamp),
    /// It may change although it could not be kept.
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
    /// What a git index has staged, as the run has left it or is about to see it.
    Staged(&'a Path, u64),
    /// The segment is over, and has said what it left.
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
    b'B' time turn turn_began names => Began { time, turn, turn_began, names },
    b'U' rewind => Rewinding(rewind),
    b'K' id blob => Stored(id, blob),
    b'H' id digest => Linked(id, digest),
    b'P' id blob => Spare(id, blob),
    b'X' id => Scratch(id),
    b'Y' path is_login => AgentState(path, is_login),
    b'T' id => Touched(id),
    b'F' path stamp blob => Finished(path, stamp, blob),
    b'O' path stamp => Superseded(path, stamp),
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
    Blob { number digest }
    Rewind { time start end is_whole }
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

impl<'a> Field<'a> for &'a str {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self.as_bytes(), out);
    }

    fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        str::from_utf8(read_text(bytes)?).ok()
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
