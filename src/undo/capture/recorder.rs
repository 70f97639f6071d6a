//! What a live journal knows: the segment that it is writing, and the tree that adds up to.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::earlier::Earlier;
use crate::audit::Run;
use crate::debug::OrLog;
use crate::request::{Edit, File, FileId, Kind, Op};
use crate::sys::backup::Lifeline;
use crate::sys::procfs;
use crate::undo::files::{self, FileAt, Opener, Stamp};
use crate::undo::format::{
    Blob, JournalFile, Lookup, NodeId, OriginalId, Record, Rewind, Status, StatusByte, Store, Tree,
    compact,
};

/// A segment ends when it follows this many names, which bounds guard's memory.
const MOST_NAMES: usize = 25_000;
/// Its journal is compacted when it is this much larger than its names account for: the run is
/// making and removing files over and over. If that does not help, the segment ends.
const MOST_CHURN: u64 = 256 << 10;
const BYTES_A_NAME: u64 = 2048;

/// The part of a run between two checkpoints.
#[derive(Default)]
pub struct Turn {
    pub number: u32,
    pub began: i64,
    /// Those of its checkpoint, one a line.
    pub names: String,
    /// One of its closed segments has changed a file.
    pub has_changes: bool,
}

/// The files of the segment that is being written.
pub struct Segment {
    pub store: Arc<Store>,
    pub journal_file: JournalFile,
}

/// A copy of what the run left in a file, and the bytes that it was charged.
pub struct Snapshot(pub Blob, pub u64);

pub struct Recorder {
    run: Run,
    /// The number of the segment that is being written, or will be.
    pub number: u32,
    pub segment: Option<Segment>,
    pub tree: Tree,
    pub turn: Turn,
    /// For the journal of an undo that goes into another run's history.
    pub rewind: Option<Rewind>,
    pub earlier: Earlier,
    pub snapshots: FxHashMap<PathBuf, Snapshot>,
    /// The files from before the segment that the run has finished with, as it left them.
    pub finished: FxHashMap<NodeId, Stamp>,
    /// See [`crate::undo::format::Extent::unrecorded`].
    pub unrecorded: i64,
    blobs: u64,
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
            number: 0,
            segment: None,
            tree: Tree::default(),
            turn: Turn {
                number: 1,
                began: files::now(),
                ..Turn::default()
            },
            rewind: None,
            earlier: Earlier::default(),
            snapshots: FxHashMap::default(),
            finished: FxHashMap::default(),
            unrecorded: 0,
            blobs: 0,
            lifeline: None,
            waived: FxHashSet::default(),
            waived_moves: FxHashSet::default(),
            is_incomplete: false,
        }
    }

    /// Whether the records have to follow `file` wherever it lies, since they know its name or the
    /// file itself.
    pub fn follows(&self, file: &File) -> bool {
        self.tree.lookup(&file.path) != Lookup::Untouched
            || file
                .id()
                .is_some_and(|id| self.tree.original_with(id).is_some())
            || self.earlier.follows(&file.path)
    }

    /// Churn is cut off only before a file is made or opened, when the one before it has gone.
    pub fn is_full(&self, next: Op) -> bool {
        self.tree.ids().len() > MOST_NAMES
            || matches!(
                next,
                Op::Create | Op::Mkdir | Op::Symlink | Op::Write | Op::Truncate
            ) && self.journal_length() > self.journal_limit()
    }

    fn journal_length(&self) -> u64 {
        self.segment
            .as_ref()
            .map_or(0, |segment| segment.journal_file.length())
    }

    fn journal_limit(&self) -> u64 {
        MOST_CHURN + self.tree.ids().len() as u64 * BYTES_A_NAME
    }

    /// Says whether the segment has room afterwards. No change may be under way.
    pub fn compact(&mut self) -> bool {
        if self.tree.ids().len() > MOST_NAMES || self.is_incomplete {
            return false;
        }
        // Another thread may have done it just now.
        if self.journal_length() > self.journal_limit() / 2
            && let Some(segment) = &mut self.segment
            && let Some(new) = compact(&Store::journal_path(&self.run, self.number)).or_log()
        {
            segment.journal_file = new;
        }
        self.journal_length() <= self.journal_limit() / 2
    }

    pub fn is_from_before(&self, path: &Path) -> bool {
        self.tree
            .node_at(path)
            .is_some_and(|node| !self.tree[node].is_new())
    }

    /// Whether this segment made all that is at and under `path`.
    pub fn is_all_new(&self, path: &Path) -> bool {
        self.tree.node_at(path).is_some_and(|top| {
            let nodes = self.tree.walk(top, |slot| slot.now);
            nodes.iter().all(|&node| self.tree[node].is_new())
        })
    }

    /// Adds the existing `file` to the tree if need be, and says which file from before the segment
    /// it is. With `is_unrecorded`, the run has made it where that gets no record.
    pub fn track(
        &mut self,
        file: &File,
        location: FileAt,
        is_unrecorded: bool,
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
            // An overlay has copied it up. Its first state is what counts.
            original = original.or(own);
        } else if lookup == Lookup::Vacant
            || node.is_none()
                && original.is_none()
                && is_unrecorded
                && !self.earlier.follows(&file.path)
        {
            self.write(&made)?;
        } else if !is_made {
            let was = Stamp::of(location)?;
            if let Some(digest) = files::git::staged(&file.path, location) {
                self.write(&Record::Staged(&file.path, digest))?;
            }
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
            self.waived.extend(edit.file.id());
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
        if let Some(segment) = self.segment.as_mut().filter(|_| !self.is_incomplete) {
            segment.journal_file.update_time();
        }
    }

    /// Counts a file that has come or gone without a record.
    pub fn count_unrecorded(&mut self, change: i64) {
        self.unrecorded += change;
        let count = self.unrecorded;
        if let Some(segment) = self.open_segment().or_log() {
            segment.journal_file.set_unrecorded(count);
        }
    }

    /// Where the next copy goes, and its number.
    pub fn next_blob(&mut self) -> io::Result<(Arc<Store>, u64)> {
        self.blobs += 1;
        Ok((self.open_segment()?.store.clone(), self.blobs))
    }

    fn append(&mut self, record: &Record, status: Status) -> io::Result<StatusByte> {
        let appended = self
            .open_segment()
            .and_then(|segment| segment.journal_file.append(record, status));
        self.is_incomplete |= appended.is_err() && !self.waived_moves.is_empty();
        appended
            .map_err(|error| io::Error::other(format!("the undo data cannot be written: {error}")))
    }

    pub fn open_segment(&mut self) -> io::Result<&mut Segment> {
        if self.is_incomplete {
            return Err(io::Error::other(
                "it ends at a rename that could not be recorded",
            ));
        }
        let segment = match self.segment.take() {
            Some(segment) => segment,
            None => self.create_segment()?,
        };
        Ok(self.segment.insert(segment))
    }

    fn create_segment(&mut self) -> io::Result<Segment> {
        // Half of a run's directory would only pass for the whole.
        if !self.run.directory.exists() {
            return Err(io::Error::other("the run's directory has been removed"));
        }
        let store = Arc::new(Store::create(&Store::path(&self.run, self.number))?);
        let mut journal_file = JournalFile::create(&Store::journal_path(&self.run, self.number))?;
        let first = match self.rewind {
            Some(rewind) => Record::Rewinding(rewind),
            None => Record::Began {
                time: files::now(),
                turn: self.turn.number,
                turn_began: self.turn.began,
                names: &self.turn.names,
            },
        };
        journal_file.append(&first, Status::Done)?;

        if self.lifeline.is_none() {
            self.lifeline = Lifeline::tie(&Store::lifeline_path(&self.run, 0)).or_log();
        }
        Ok(Segment {
            store,
            journal_file,
        })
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
