//! What a live journal knows: its journal file, and the tree that the journal file so far adds up
//! to.

use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::audit::Run;
use crate::debug::OrLog;
use crate::request::{Edit, File, FileId, Kind, Op};
use crate::sys::backup::Lifeline;
use crate::sys::procfs;
use crate::undo::files::{FileAt, Opener, Stamp};
use crate::undo::format::{
    JournalFile, Lookup, OriginalId, Record, Status, StatusByte, Store, Tree,
};

/// The most names that one run follows. It bounds guard's memory.
const MOST_NAMES: usize = 4_000_000;

pub struct Recorder {
    run: Run,
    pub tree: Tree,
    pub journal_file: Option<JournalFile>,
    /// Without it, the time of the last change has to do.
    pub lifeline: Option<Lifeline>,
    /// Files that may change without being kept.
    waived: FxHashSet<FileId>,
    /// The new names of renames that the user has let go ahead, and that are not recorded yet.
    waived_moves: FxHashSet<PathBuf>,
    /// One of them went ahead unrecorded, so the tree no longer says where things are.
    pub is_incomplete: bool,
}

impl Recorder {
    pub fn new(run: &Run) -> Self {
        Self {
            run: run.clone(),
            tree: Tree::default(),
            journal_file: None,
            lifeline: None,
            waived: FxHashSet::default(),
            waived_moves: FxHashSet::default(),
            is_incomplete: false,
        }
    }

    /// Whether `file` matters wherever it lies: it has come from a place that is kept, or has a
    /// name there too.
    pub fn follows(&self, file: &File) -> bool {
        self.tree.lookup(&file.path) != Lookup::Untouched
            || file
                .found
                .is_some_and(|found| self.tree.original_with(found.id).is_some())
    }

    pub fn is_from_before(&self, path: &Path) -> bool {
        self.tree
            .node_at(path)
            .is_some_and(|node| !self.tree[node].is_new())
    }

    /// Whether the run made all that is at and under `path`.
    pub fn is_all_new(&self, path: &Path) -> bool {
        self.tree.node_at(path).is_some_and(|top| {
            self.tree
                .walk(top, |slot| slot.now)
                .iter()
                .all(|&node| self.tree[node].is_new())
        })
    }

    /// Adds the existing `file` to the tree if need be, and says which file from before the run it
    /// is.
    pub fn track(
        &mut self,
        file: &File,
        location: FileAt,
        is_new: impl Fn(FileId) -> bool,
    ) -> io::Result<Option<OriginalId>> {
        let Some(found) = file.found else {
            return Ok(None);
        };
        let made = Record::Made {
            path: &file.path,
            is_directory: found.kind == Kind::Directory,
        };
        let mut original = self.tree.original_with(found.id);
        let lookup = self.tree.lookup(&file.path);
        let node = lookup.node().map(|node| &self.tree[node]);
        let is_made = node.is_some_and(|node| node.is_new());
        let own = node.and_then(|node| node.original);
        let may_be_stale =
            matches!(location, FileAt::Object(_)) || original.is_some() || lookup == Lookup::Vacant;
        if is_made && original.is_none() || own.is_some() && own == original {
            // The usual cases, which cost no syscall.
        } else if may_be_stale && !is_named(file, location, found.id) {
            // A descriptor still leads to its file, whatever has become of the name.
            original = original.filter(|_| matches!(location, FileAt::Object(_)));
        } else if own.is_some() {
            // An overlay has copied it up, or somebody else has replaced it. Its first state is
            // what counts.
            original = original.or(own);
        } else if lookup == Lookup::Vacant
            || node.is_none() && original.is_none() && is_new(found.id)
        {
            // Somebody else has filled a name that the run emptied, or the run has made it where
            // nothing is kept.
            self.write(&made)?;
        } else if !is_made {
            let was = Stamp::of(location)?;
            self.write(&Record::Seen(&file.path, was))?;
            original = self.tree.original_with(was.id);
        }
        if let Some(original) = original.filter(|_| self.waived.contains(&found.id)) {
            let id = self.tree.originals[original as usize].was.id;
            self.write(&Record::Waived(id))?;
            self.waived.remove(&found.id);
        }
        Ok(original)
    }

    pub fn waive(&mut self, edit: &Edit) {
        if matches!(edit.op, Op::Write | Op::Truncate | Op::Unlink | Op::Rename) {
            self.waived.extend(edit.file.found.map(|found| found.id));
        }
        if matches!(edit.op, Op::Rename | Op::Exchange) {
            self.waived_moves.insert(edit.file.path.clone());
        }
    }

    /// Records something that is so already.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.append(record, Status::Done)
            .map(|_| self.tree.apply(record))
    }

    /// Records `edit`, which is about to be tried.
    pub fn write_pending(&mut self, edit: &Edit, record: &Record) -> io::Result<StatusByte> {
        let status = self.append(record, Status::Pending)?;
        self.waived_moves.remove(&edit.file.path);
        self.update_time();
        Ok(status)
    }

    pub fn update_time(&mut self) {
        if let Some(file) = self.journal_file.as_mut().filter(|_| !self.is_incomplete) {
            file.update_time();
        }
    }

    fn append(&mut self, record: &Record, status: Status) -> io::Result<StatusByte> {
        if self.is_incomplete {
            return Err(io::Error::other(
                "the undo data ends at a rename that could not be recorded",
            ));
        }
        let appended = self.try_to_append(record, status);
        self.is_incomplete = appended.is_err() && !self.waived_moves.is_empty();
        appended
            .map_err(|error| io::Error::other(format!("the undo data cannot be written: {error}")))
    }

    fn try_to_append(&mut self, record: &Record, status: Status) -> io::Result<StatusByte> {
        if self.tree.ids().len() > MOST_NAMES
            && matches!(record, Record::Seen(..) | Record::Made { .. })
        {
            return Err(io::Error::other(format!(
                "it follows no more than {MOST_NAMES} names"
            )));
        }
        let journal_file = match &mut self.journal_file {
            Some(journal_file) => journal_file,
            none => {
                let journal_file = Store::create(&self.run)
                    .and_then(|_| JournalFile::create(&Store::journal_path(&self.run)))?;
                self.lifeline = Lifeline::tie(&Store::lifeline_path(&self.run)).or_log();
                none.insert(journal_file)
            }
        };
        journal_file.append(record, status)
    }
}

/// Whether `file`'s path still leads to the file that was found there. Another thread may have
/// removed that name.
fn is_named(file: &File, location: FileAt, id: FileId) -> bool {
    let is_it = |found: Stamp| found.id.inode == id.inode;
    let FileAt::Object(object) = location else {
        return Stamp::of(location).is_ok_and(is_it);
    };
    match Opener::default().stamp(&file.path) {
        Ok(found) => found.is_some_and(is_it),
        // A directory on the way is closed. The kernel's name for the descriptor is marked if it is
        // gone.
        Err(_) => procfs::name_of(object).is_ok_and(|name| name == file.path),
    }
}
