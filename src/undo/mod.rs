//! Keeps each file's earlier state, and puts it back.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;

use crate::audit::Run;
use crate::inspect::Context;
use crate::request::Edit;

// SKELETON: the whole file.

/// Where a file is, as descriptors, so that no path is resolved twice.
#[derive(Clone, Copy)]
pub enum Spot<'a> {
    /// A name in a directory (an `O_PATH` descriptor).
    Entry(BorrowedFd<'a>, &'a OsStr),
    /// The file itself (an `O_PATH` descriptor), where the caller gave a descriptor.
    Object(BorrowedFd<'a>),
}

/// The undo data of a live run.
pub struct Journal;

/// A change whose earlier state is kept, and that is about to be tried.
pub struct Kept<'a>(&'a Journal);

impl Journal {
    /// Starts no thread, and touches no file until the first change.
    pub fn new(_run: &Run, _context: &Context) -> Self {
        Self
    }

    /// Keeps what `edit` is about to change. `source` goes with `edit.source`. An error becomes a question.
    pub fn keep(&self, _edit: &Edit, _file: Spot, _source: Option<Spot>) -> std::io::Result<Kept<'_>> {
        Ok(Kept(self))
    }

    /// The user let `edit` go ahead although it could not be kept.
    pub fn not_kept(&self, _edit: &Edit) {}

    /// Closes the journal once every process has ended, and says how many files changed.
    pub fn finish(&self) -> std::io::Result<usize> {
        Ok(0)
    }
}

impl Kept<'_> {
    /// The change was made. Dropping it instead means that the change failed.
    pub fn done(self) {}
}
