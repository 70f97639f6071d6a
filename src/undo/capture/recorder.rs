//! What a live journal knows: its journal file, and the tree that the journal file so far adds up to.

use std::io;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::audit::Run;
use crate::request::{Edit, File, FileId, Kind, Op};
use crate::sys::backup::Lifeline;
use crate::sys::procfs;
use crate::undo::files::opener::{FileAt, Opener};
use crate::undo::files::stamp::Stamp;
use crate::undo::format::journal_file::{JournalFile, Status, StatusByte};
use crate::undo::format::record::Record;
use crate::undo::format::store::Store;
use crate::undo::format::tree::{Lookup, Original, OriginalId, Tree};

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
    /// The user has let a rename go ahead that the journal file had no room for.
    may_miss_a_move: bool,
    /// It then went ahead, so the tree no longer says where things are.
    pub is_incomplete: bool,
}

impl Recorder {
    pub fn new(run: &Run) -> Self {
        let (tree, waived) = (Tree::new(), FxHashSet::default());
        Self {
            run: run.clone(),
            tree,
            journal_file: None,
            lifeline: None,
            waived,
            may_miss_a_move: false,
            is_incomplete: false,
        }
    }

    /// Whether `file` matters wherever it lies: it has come from a place that is kept, or has a name there too.
    pub fn follows(&self, file: &File) -> bool {
        self.tree.lookup(&file.path) != Lookup::Untouched
            || file
                .found
                .is_some_and(|found| self.tree.original_with(found.id).is_some())
    }

    pub fn is_from_before(&self, path: &Path) -> bool {
        matches!(self.tree.lookup(path), Lookup::Present(node) if self.tree[node].origin.is_some())
    }

    /// Whether the run made all that is at and under `path`.
    pub fn is_all_new(&self, path: &Path) -> bool {
        let Lookup::Present(top) = self.tree.lookup(path) else {
            return false;
        };
        self.tree
            .walk(top, |slot| slot.now)
            .into_iter()
            .all(|node| self.tree[node].origin.is_none())
    }

    pub fn with<T>(&mut self, original: OriginalId, action: impl FnOnce(&mut Original) -> T) -> T {
        action(&mut self.tree.originals[original as usize])
    }

    /// Adds the existing `file` to the tree if need be, and says which file from before the run it is.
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
        let node = if let Lookup::Present(node) = lookup {
            Some(&self.tree[node])
        } else {
            None
        };
        let (is_made, own) =
            node.map_or((false, None), |node| (node.origin.is_none(), node.original));
        let may_be_stale =
            matches!(location, FileAt::Object(_)) || original.is_some() || lookup == Lookup::Vacant;
        if is_made && original.is_none() || own.is_some() && own == original {
            // The usual cases, which cost no syscall.
        } else if may_be_stale && !is_named(file, location, found.id) {
            // A descriptor still leads to its file, whatever has become of the name.
            original = original.filter(|_| matches!(location, FileAt::Object(_)));
        } else if own.is_some() {
            // An overlay has copied it up, or somebody else has replaced it. Its first state is what counts.
            original = original.or(own);
        } else if lookup == Lookup::Vacant
            || node.is_none() && original.is_none() && is_new(found.id)
        {
            // Somebody else has filled a name that the run emptied, or the run has made it where nothing is kept.
            self.write(&made)?;
        } else if !is_made {
            let was = Stamp::of(location)?;
            self.write(&Record::Seen(&file.path, was))?;
            original = self.tree.original_with(was.id);
        }
        if let Some(original) = original.filter(|_| self.waived.contains(&found.id)) {
            let id = self.with(original, |original| original.was.id);
            self.write(&Record::Waived(id))?;
            self.waived.remove(&found.id);
        }
        Ok(original)
    }

    pub fn waive(&mut self, edit: &Edit) {
        if matches!(edit.op, Op::Write | Op::Truncate | Op::Unlink | Op::Rename) {
            self.waived.extend(edit.file.found.map(|found| found.id));
        }
        self.may_miss_a_move = matches!(edit.op, Op::Rename | Op::Exchange);
    }

    /// Records something that is so already.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.append(record, Status::Done)
            .map(|_| self.tree.apply(record))
    }

    /// Records a change that is about to be tried. Without a record, only notes the time.
    pub fn write_pending<'a>(
        &mut self,
        record: Option<Record<'a>>,
    ) -> io::Result<Option<(Record<'a>, StatusByte)>> {
        let pending = record
            .map(|record| {
                self.append(&record, Status::Pending)
                    .map(|mark| (record, mark))
            })
            .transpose()?;
        self.may_miss_a_move &= !matches!(pending, Some((Record::Moved { .. }, _)));
        if !self.is_incomplete {
            self.journal_file
                .iter_mut()
                .for_each(JournalFile::update_time);
        }
        Ok(pending)
    }

    fn append(&mut self, record: &Record, status: Status) -> io::Result<StatusByte> {
        if self.is_incomplete {
            return Err(io::Error::other(
                "the undo data ends at a rename that could not be recorded",
            ));
        }
        let appended = self.try_to_append(record, status);
        self.is_incomplete = appended.is_err() && self.may_miss_a_move;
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
                self.lifeline = Lifeline::tie(&Store::lifeline_path(&self.run)).ok();
                none.insert(journal_file)
            }
        };
        journal_file.append(record, status)
    }
}

/// Whether `file`'s path still leads to the file that was found there. Another thread may have removed that name.
fn is_named(file: &File, location: FileAt, id: FileId) -> bool {
    let is_it = |found: Stamp| found.id.inode == id.inode;
    let FileAt::Object(object) = location else {
        return Stamp::of(location).is_ok_and(is_it);
    };
    match Opener::default().stamp(&file.path) {
        Ok(found) => found.is_some_and(is_it),
        // A directory on the way is closed. The kernel's name for the descriptor is marked if it is gone.
        Err(_) => procfs::name_of(object).is_ok_and(|name| name == file.path),
    }
}
