//! One draft, and the file that it is for.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{Attributes, Writer};
use crate::inspect::content::LARGEST;
use crate::request::{self, FileId, Found};
use crate::sys::backup::is_open_elsewhere;
use crate::sys::{fs, procfs};

/// A file without a name, which guard has open for reading only.
pub struct Blank {
    file: File,
    /// It lies on the real file's file system, and can be given a name there.
    is_linkable: bool,
}

impl Blank {
    /// One that holds `content`, in `directory` if that can be, else in memory. `None` where guard
    /// could not tell when it is closed.
    pub fn new(directory: Option<BorrowedFd>, content: &[u8]) -> Option<Self> {
        let flags = libc::O_TMPFILE | libc::O_RDWR;
        let beside = directory.and_then(|at| fs::open(at, ".", flags, 0o600, 0).ok());
        beside
            .and_then(|made| Self::filled(made, content, true))
            .or_else(|| {
                let made = memfd_create("guard-draft", MFdFlags::MFD_CLOEXEC).ok()?;
                Self::filled(made, content, false)
            })
    }

    fn filled(made: OwnedFd, content: &[u8], is_linkable: bool) -> Option<Self> {
        let mut made = File::from(made);
        made.write_all(content).ok()?;
        let file = procfs::reopen(&made, libc::O_RDONLY, 0).ok()?.into();
        drop(made);
        (is_open_elsewhere(&file, false) == Some(false)).then_some(Self { file, is_linkable })
    }
}

pub struct Draft {
    pub writer: Writer,
    pub(super) written: File,
    own: FileId,
    /// The real file, by an `O_PATH` descriptor.
    pub(super) target: File,
    found: Found,
    /// The attributes of both, when the draft was made.
    initial: (Attributes, Attributes),
    /// The real file was made for this draft, and is empty.
    pub is_new: bool,
    /// The draft itself is to take the empty file's place, and not a copy of its content.
    pub takes_the_place: bool,
    /// What the file held, if the writer appends to it.
    pub appends_to: Option<Vec<u8>>,
}

impl Draft {
    /// Also returns the writer's descriptor, which has these `flags`.
    pub fn new(
        blank: Blank,
        target: OwnedFd,
        writer: Writer,
        flags: i32,
    ) -> io::Result<(Self, OwnedFd)> {
        let target = File::from(target);
        let handed = procfs::reopen(&blank.file, flags, 0)?;
        let real = target.metadata()?;
        Attributes::from(&real).give_to(&blank.file)?;
        let own = blank.file.metadata()?;
        let draft = Self {
            writer,
            own: Found::from(&own).id,
            found: Found::from(&real),
            initial: ((&own).into(), (&real).into()),
            is_new: false,
            takes_the_place: blank.is_linkable,
            appends_to: None,
            written: blank.file,
            target,
        };
        Ok((draft, handed))
    }

    /// Whether `id` is the real file's or the draft's.
    pub fn involves(&self, id: FileId) -> bool {
        id == self.found.id || self.is(id)
    }

    pub fn is(&self, id: FileId) -> bool {
        id == self.own
    }

    /// A mapping counts as a writer too, also after its descriptor is closed.
    pub fn has_writers(&self) -> bool {
        is_open_elsewhere(&self.written, false) == Some(true)
    }

    pub fn open(&self, flags: i32) -> nix::Result<OwnedFd> {
        procfs::reopen(&self.written, flags, 0)
    }

    /// Where the real file is now, or was last.
    pub fn path(&self) -> PathBuf {
        procfs::name_of(&self.target).unwrap_or_default().into()
    }

    /// The real file, unless it has been removed or replaced.
    pub fn file(&self) -> Option<request::File> {
        Some(request::File::at(self.path())).filter(|file| file.found == Some(self.found))
    }

    /// `None` if it is too large to be judged.
    pub fn content(&self) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        let mut reader = self.reader().ok()?.take(LARGEST + 1);
        (reader.read_to_end(&mut content).ok()? as u64 <= LARGEST).then_some(content)
    }

    /// The draft has the real file's mode, which need not allow a new open.
    pub(super) fn reader(&self) -> io::Result<impl Read> {
        struct Positioned(File, u64);
        impl Read for Positioned {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                let length = std::os::unix::fs::FileExt::read_at(&self.0, buffer, self.1)?;
                self.1 += length as u64;
                Ok(length)
            }
        }
        Ok(Positioned(self.written.try_clone()?, 0))
    }

    /// What the writer has set, through its descriptor or by the file's name.
    pub fn attributes(&self) -> io::Result<Attributes> {
        let (own, real) = (
            Attributes::of(&self.written)?,
            Attributes::of(&self.target)?,
        );
        let written = self.initial.1.with_changes(&self.initial.0, &own);
        Ok(written.with_changes(&self.initial.1, &real))
    }
}
