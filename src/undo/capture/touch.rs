//! Tells provenance of one change, before it is tried and afterwards.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use crate::request::{Edit, File, FileId, Kind, Op};
use crate::undo::files::{FileAt, Stamp};
use crate::workspace::{Author, Authors};

/// A file that a change is about to touch.
struct Entered {
    id: FileId,
    author: Author,
    /// The file itself, if it will outlive the name by which it is touched.
    survivor: Option<fs::File>,
}

pub struct Touch<'a> {
    authors: &'a Arc<Authors>,
    op: Op,
    path: &'a Path,
    locations: [Option<FileAt<'a>>; 2],
    /// The edit's file, and its source.
    entered: [Option<Entered>; 2],
}

impl<'a> Touch<'a> {
    pub fn begin(
        authors: &'a Arc<Authors>,
        edit: &'a Edit,
        location: FileAt<'a>,
        source: Option<FileAt<'a>>,
    ) -> Self {
        let loses_name = matches!(edit.op, Op::Unlink | Op::Rename);
        if loses_name || edit.op == Op::Exchange {
            authors.will_move();
        }
        let file = enter(authors, edit.op, &edit.file, location, loses_name);
        // A file that is judged by content arrives as a copy, and the original loses its name.
        let is_copied = edit.op == Op::Rename && edit.content.is_some();
        let old = edit.source.as_ref().zip(source);
        Self {
            authors,
            op: edit.op,
            path: &edit.file.path,
            locations: [Some(location), source],
            entered: [
                file,
                old.and_then(|(old, at)| enter(authors, edit.op, old, at, is_copied)),
            ],
        }
    }

    /// Who wrote the edit's file last, and its source. `None` for a directory, or for no file.
    pub fn authors(&self) -> [Option<Author>; 2] {
        self.entered
            .each_ref()
            .map(|entered| Some(entered.as_ref()?.author))
    }

    /// The change was made. See [`Authors::opened`] for `precious`.
    pub fn done(self, precious: bool) {
        let [file, source] = self.locations;

        if let Some(old) = self.entered[0]
            .as_ref()
            .filter(|_| matches!(self.op, Op::Unlink | Op::Rename))
        {
            match &old.survivor {
                Some(survivor) => self.authors.changed(survivor),
                None => self.authors.forget(old.id),
            }
        }
        if let Some(original) = self.entered[1]
            .as_ref()
            .and_then(|old| old.survivor.as_ref())
        {
            self.authors.changed(original);
        }
        match self.op {
            Op::Unlink | Op::Rmdir | Op::Mkdir => {}
            Op::Create | Op::Write | Op::Truncate => self.opened(file, precious),
            // The file had no name so far, so the run has it open.
            Op::Link if source.is_none() => self.opened(file, precious),
            Op::Exchange => self.locations.into_iter().for_each(|at| self.changed(at)),
            // Its stamp is taken when it is closed.
            op if op.is_metadata() && self.authors()[0] == Some(Author::RunStillWriting) => {}
            _ => self.changed(file),
        }
    }

    /// The change failed, though keeping the files may have changed their stamps.
    pub fn failed(self) {
        for (location, entered) in self.locations.into_iter().zip(&self.entered) {
            self.changed(location.filter(|_| entered.is_some()));
        }
    }

    fn opened(&self, location: Option<FileAt>, precious: bool) {
        const READ: i32 = libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY;
        if let Some(file) =
            location.and_then(|at| at.open(READ).or_else(|_| at.open(libc::O_PATH)).ok())
        {
            // Only a file that was just made is sure to be known by this name and no other.
            let path = (self.op == Op::Create).then_some(self.path);
            self.authors.opened(file, path, precious);
        }
    }

    fn changed(&self, location: Option<FileAt>) {
        if let Some(file) = location.and_then(|at| at.open(libc::O_PATH).ok()) {
            self.authors.changed(&file);
        }
    }
}

fn enter(
    authors: &Authors,
    op: Op,
    file: &File,
    location: FileAt,
    loses_name: bool,
) -> Option<Entered> {
    let found = file.found.filter(|found| found.kind != Kind::Directory)?;
    let (author, stamp) = authors.enter(found.id, location, matches!(op, Op::Write | Op::Truncate));
    let stamp = || stamp.or_else(|| Stamp::of(location).ok());
    let survives = loses_name && stamp().is_some_and(|stamp| stamp.links > 1);
    Some(Entered {
        id: found.id,
        author,
        survivor: survives.then(|| location.open(libc::O_PATH).ok()).flatten(),
    })
}

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        for entered in self.entered.iter().flatten() {
            self.authors.leave(entered.id);
        }
    }
}
