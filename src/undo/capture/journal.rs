//! What is recorded and kept for each kind of change.

use std::borrow::Cow;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use parking_lot::{Condvar, Mutex, RwLock, RwLockReadGuard};

use super::keeper::{Keeper, Subject};
use super::locks::{Held, Locks};
use super::touch::Touch;
use crate::audit::Run;
use crate::debug::OrLog;
use crate::inspect::{Context, Place};
use crate::request::{Edit, File, Kind, Op};
use crate::sys::procfs;
use crate::undo::files::{FileAt, Stamp, git};
use crate::undo::format::{Lookup, OriginalId, Record, Rewind, Status, StatusByte, Store};
use crate::workspace::{Author, Finished};

/// The undo data of a live run, or of an undo.
pub struct Journal {
    pub(super) run: Run,
    /// Says what lies where, and whose it is. An undo has none, and keeps all.
    pub(super) context: Option<Context>,
    pub(super) keeper: Arc<Keeper>,
    /// Shared by the changes that are under way, and held alone to end a segment.
    pub(super) gate: RwLock<()>,
    /// A rewind is going on.
    pub(super) is_paused: Mutex<bool>,
    pub(super) resumed: Condvar,
    pub(super) has_built: AtomicBool,
    locks: Locks,
    noted_off: Once,
}

/// A change whose earlier state is kept, and that is about to be tried. Until it is done or
/// dropped, other changes to the same name wait.
pub struct Kept<'a> {
    journal: &'a Journal,
    pending: Option<(Record<'a>, StatusByte)>,
    /// What a git index has staged that the change puts in place.
    staged: Option<(&'a Path, u64)>,
    /// The file that got a link in the store for this change.
    linked: Option<OriginalId>,
    touch: Option<Touch<'a>>,
    is_recorded: bool,
    /// How the change alters the number of files without a record.
    unrecorded: i64,
    file_lock: Option<[Held<'a>; 1]>,
    name_locks: Option<[Held<'a>; 2]>,
    gate: Option<RwLockReadGuard<'a, ()>>,
}

impl Journal {
    /// Starts no thread, and touches no file until the first change.
    pub fn new(run: &Run, context: &Context) -> Self {
        let keeper = Keeper::new(run, context.policy.records.undo_limit_mb);
        let journal = Self::with(run, Some(context.clone()), keeper);
        let keeper = journal.keeper.clone();
        let authors = &context.workspace.provenance.authors;
        authors.observe(move |finished| note_finished(&keeper, finished));
        journal
    }

    /// For an undo. `rewind` says what it takes back, if it goes into that run's history.
    pub(crate) fn of_undo(run: &Run, rewind: Option<Rewind>, keeps_content: bool) -> Self {
        let mut keeper = Keeper::new(run, u64::MAX);
        keeper.keeps_content = keeps_content;
        keeper.recorder.get_mut().rewind = rewind;
        Self::with(run, None, keeper)
    }

    fn with(run: &Run, context: Option<Context>, keeper: Keeper) -> Self {
        Self {
            run: run.clone(),
            context,
            keeper: Arc::new(keeper),
            gate: RwLock::default(),
            is_paused: false.into(),
            resumed: Condvar::new(),
            has_built: false.into(),
            locks: Locks::default(),
            noted_off: Once::new(),
        }
    }

    /// Keeps what `edit` is about to change. `source` goes with `edit.source`. The error
    /// `WouldBlock` means that a rewind is going on; any other becomes a question.
    pub fn keep<'a>(
        &'a self,
        edit: &'a Edit,
        location: FileAt<'a>,
        source: Option<FileAt<'a>>,
    ) -> io::Result<Kept<'a>> {
        let writes = matches!(edit.op, Op::Write | Op::Truncate);
        // The kernel's own files are settings, which no copy brings back.
        let is_setting = ["/proc", "/sys"]
            .iter()
            .any(|top| edit.file.path.starts_with(top));
        // Git sets that time whenever it reads the index.
        let is_refresh = edit.op == Op::Utimes && git::is_shared_index(&edit.file.path);
        if writes && edit.file.kind() != Some(Kind::Regular) || is_setting || is_refresh {
            return Ok(Kept::new(self));
        }
        let mut kept = self.enter(edit, location, source)?;
        if self.is_off() {
            self.noted_off
                .call_once(|| drop(std::fs::File::create(Store::off_path(&self.run)).or_log()));
            return Ok(kept);
        }
        let file = self.subject(&edit.file, location);
        let source = edit
            .source
            .as_ref()
            .zip(source)
            .map(|(old, at)| self.subject(old, at));
        if !self.covers(file) && !source.is_some_and(|source| self.covers(source)) {
            kept.unrecorded = match edit.op {
                _ if file.place == Place::AgentState => 0,
                Op::Create | Op::Symlink | Op::Link => 1,
                Op::Unlink | Op::Rename if edit.file.found.is_some() => -1,
                _ => 0,
            };
            return Ok(kept);
        }
        kept.is_recorded = true;
        match self.record(edit, file, source, &mut kept) {
            // What lies in a place of little value is kept as room allows, and is never asked about.
            Err(_)
                if source
                    .iter()
                    .chain([&file])
                    .all(|end| end.place.is_scratch()) =>
            {
                self.keeper
                    .recorder
                    .lock()
                    .earlier
                    .unkept
                    .extend(edit.file.id());
            }
            result => result?,
        }
        Ok(kept)
    }

    /// Takes the locks for `edit`, in a segment in which nobody else has written its files.
    fn enter<'a>(
        &'a self,
        edit: &'a Edit,
        location: FileAt<'a>,
        source: Option<FileAt<'a>>,
    ) -> io::Result<Kept<'a>> {
        if self.context.is_some() && self.keeper.recorder.lock().is_full(edit.op) {
            self.make_room();
        }
        let mut is_in_new_segment = false;
        loop {
            let mut kept = Kept::new(self);
            kept.gate = Some(self.gate.read());
            if *self.is_paused.lock() {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            // The name stays locked until the change has been tried and the tree has followed it.
            kept.name_locks = Some(self.locks.name(&edit.file.path));
            let Some(context) = &self.context else {
                return Ok(kept);
            };
            let provenance = &context.workspace.provenance;
            let touch = Touch::begin(&provenance.authors, edit, location, source);
            let mut ends_segment = false;
            let ends = [
                Some((&edit.file, location)),
                edit.source.as_ref().zip(source),
            ];
            for (end, author) in ends.into_iter().zip(touch.authors()) {
                if let Some(((file, at), author)) =
                    end.zip(author).filter(|(_, author)| !author.is_run())
                {
                    provenance.disown(file);
                    ends_segment |= self.has_changed_hands(file, at, author, edit.op);
                }
            }
            if !ends_segment || is_in_new_segment {
                kept.touch = Some(touch);
                return Ok(kept);
            }
            drop((touch, kept));
            self.end_segment();
            is_in_new_segment = true;
        }
    }

    /// Whether this segment knows `file` in a state that somebody else has changed since.
    fn has_changed_hands(&self, file: &File, location: FileAt, author: Author, op: Op) -> bool {
        let tree = &self.keeper.recorder.lock().tree;
        let knows_name = matches!(tree.lookup(&file.path), Lookup::Present(_) | Lookup::Vacant);
        let knows_file = file.id().is_some_and(|id| tree.original_with(id).is_some());
        match author {
            // One more descriptor destroys nothing, and the two authors stay mixed either way.
            Author::Both if op == Op::Write => false,
            // A descriptor's file may have lost its name to the run itself.
            Author::Unknown => knows_name && !(knows_file && matches!(location, FileAt::Object(_))),
            _ => knows_name || knows_file,
        }
    }

    pub(super) fn is_off(&self) -> bool {
        self.context
            .as_ref()
            .is_some_and(|context| !context.policy.records.undo)
    }

    pub(super) fn subject<'a>(&self, file: &'a File, location: FileAt<'a>) -> Subject<'a> {
        let place = self.place_of(file);
        if place == Place::BuildOutput {
            self.has_built.store(true, Ordering::Relaxed);
        }
        let is_made = |context: &Context| {
            file.id()
                .is_none_or(|id| context.workspace.created.contains(id))
        };
        let is_unrecorded = place.is_scratch() && self.context.as_ref().is_some_and(is_made);
        Subject {
            file,
            location,
            place,
            is_unrecorded,
        }
    }

    pub(super) fn place_of(&self, file: &File) -> Place {
        self.context
            .as_ref()
            .map_or(Place::Workspace, |context| context.places.of(file))
    }

    /// All is recorded but what the run itself makes in a place of little value.
    pub(super) fn covers(&self, subject: Subject) -> bool {
        !subject.is_unrecorded || self.keeper.recorder.lock().follows(subject.file)
    }

    fn record<'a>(
        &'a self,
        edit: &'a Edit,
        file: Subject<'a>,
        source: Option<Subject<'a>>,
        kept: &mut Kept<'a>,
    ) -> io::Result<()> {
        let path = &edit.file.path;
        for end in source
            .iter()
            .chain([&file])
            .filter(|end| end.place == Place::AgentState)
        {
            let is_login = self
                .context
                .as_ref()
                .is_some_and(|context| context.places.is_credential(&end.file.path));
            self.keeper
                .write(&Record::AgentState(&end.file.path, is_login))?;
        }
        if edit.op.leaves_names_alone() {
            return self.keep_in_place(file, matches!(edit.op, Op::Write | Op::Truncate), kept);
        }
        let made = Some(Record::Made {
            path,
            is_directory: edit.op == Op::Mkdir,
        });
        // What would be lost is kept first, so a record never promises data that is not there.
        let record = match (edit.op, source) {
            (Op::Unlink | Op::Rmdir, _) => {
                self.keep_removed(file, kept)?;
                edit.file.id().map(|id| Record::Removed(path, id))
            }
            (Op::Rename | Op::Exchange, Some(source)) => {
                self.keep_move(edit.op, file, source, kept)?
            }
            (Op::Link, Some(source)) if self.covers(source) => {
                self.keeper.track(source)?;
                made
            }
            _ => made,
        };
        // The record is written as pending before the change is tried. If guard is killed in
        // between, whoever reads the journal looks at the files to see whether it was made.
        if let Some(record) = record {
            let status = self.keeper.recorder.lock().write_pending(edit, &record)?;
            kept.pending = Some((record, status));
        }
        Ok(())
    }

    /// For a file whose content or attributes are about to change. No name stays locked, since an
    /// open can wait.
    fn keep_in_place(&self, file: Subject, with_content: bool, kept: &mut Kept) -> io::Result<()> {
        let original = self.keeper.track(file)?;
        // The copy may take long. The directory cannot be removed while the name is in it.
        let _name = kept.name_locks.take().map(|[name, _directory]| name);
        if let Some(original) = original {
            let _file = self.locks.file(original);
            self.keeper.keep_copy(original, file, with_content)?;
        }
        let mut recorder = self.keeper.recorder.lock();
        recorder.update_time();
        file.file
            .id()
            .map_or(Ok(()), |id| recorder.write(&Record::Touched(id)))
    }

    /// The user let `edit` go ahead although it could not be kept. Its next `keep` does not try to.
    pub fn not_kept(&self, edit: &Edit) {
        let mut recorder = self.keeper.recorder.lock();
        recorder.waive(edit);
        recorder.earlier.unkept.extend(edit.file.id());
    }

    /// For a file that is about to lose its name.
    fn keep_removed<'a>(&'a self, file: Subject, kept: &mut Kept<'a>) -> io::Result<()> {
        let original = self.keeper.track(file)?;
        // A name that the run added leaves the file to its older names.
        let Some(id) =
            original.filter(|_| self.keeper.recorder.lock().is_from_before(&file.file.path))
        else {
            return Ok(());
        };
        kept.file_lock = Some(self.locks.file(id));
        kept.linked = self.keeper.keep_removed(id, file)?.then_some(id);
        Ok(())
    }

    fn keep_move<'a>(
        &'a self,
        op: Op,
        target: Subject<'a>,
        source: Subject<'a>,
        kept: &mut Kept<'a>,
    ) -> io::Result<Option<Record<'a>>> {
        let (from, to) = (&source.file.path, &target.file.path);
        let Some(id) = source.file.id() else {
            return Ok(None);
        };
        let covers_target = self.covers(target);
        self.keeper.track_tree(source)?;
        let staged = git::staged(to, source.location);
        let is_refresh = staged.is_some()
            && self.context.is_some()
            && self.keeper.recorder.lock().tree.lookup(to) == Lookup::Untouched
            && staged == git::staged(to, target.location);
        if op == Op::Exchange {
            self.keeper.track_tree(target)?;
        } else if (!covers_target || is_refresh) && self.keeper.recorder.lock().is_all_new(from) {
            // New work that becomes a temporary file or build output is no longer of interest. Nor
            // is an index that only remembers other times than the one that it replaces.
            return Ok(Some(Record::Removed(from, id)));
        } else {
            self.keep_removed(target, kept)?;
        }
        kept.staged = staged.map(|digest| (&**to, digest));
        Ok(Some(Record::Moved {
            from,
            to,
            id,
            is_exchange: op == Op::Exchange,
        }))
    }
}

/// Hears from provenance that the run has finished with a file.
fn note_finished(keeper: &Keeper, finished: &Finished) {
    let Finished { file, stamp, .. } = *finished;
    if stamp.is_directory() {
        return;
    }
    let named = || procfs::name_of(file).map_or_else(|_| "/".into(), PathBuf::from);
    let path = finished
        .path
        .map_or_else(|| Cow::Owned(named()), Cow::Borrowed);
    let recorder = &mut *keeper.recorder.lock();
    let tree = &recorder.tree;
    let node = tree.node_at(&path).filter(|&node| !tree[node].is_directory);
    if node.is_none() && tree.original_with(stamp.id).is_none() {
        return;
    }
    if finished.is_shared {
        return keeper.note_finished(
            recorder,
            &path,
            Stamp {
                id: stamp.id,
                ..Stamp::default()
            },
            None,
        );
    }
    recorder.finished.extend(
        node.filter(|&node| !tree[node].is_new())
            .map(|node| (node, stamp)),
    );
    // A copy of each file in a burst would double its cost. Only a file with an earlier content can
    // be merged, and the rest serve merely to show the change.
    let earlier = node.and_then(|node| tree.original_of(tree.predecessor(node)?));
    let is_worth_a_copy = match earlier {
        _ if !finished.is_in_burst => node.is_some(),
        Some(earlier) => !earlier.is_scratch,
        None => false,
    };
    keeper.note_finished(
        recorder,
        &path,
        stamp,
        is_worth_a_copy.then(|| FileAt::Object(file.as_fd())),
    );
}

impl<'a> Kept<'a> {
    fn new(journal: &'a Journal) -> Self {
        Self {
            journal,
            pending: None,
            staged: None,
            linked: None,
            touch: None,
            is_recorded: false,
            unrecorded: 0,
            file_lock: None,
            name_locks: None,
            gate: None,
        }
    }

    /// The change was made. Dropping it instead means that the change failed.
    pub fn done(mut self) {
        self.linked = None;
        let keeper = &self.journal.keeper;
        if let Some((record, status)) = self.pending.take() {
            status.set(Status::Done);
            let recorder = &mut *keeper.recorder.lock();
            recorder.tree.apply(&record);
            if let Record::Removed(path, _) | Record::Moved { from: path, .. } = record {
                keeper.drop_snapshot(recorder, path);
            }
        }
        if let Some((path, digest)) = self.staged {
            keeper.write(&Record::Staged(path, digest)).or_log();
        }
        if self.unrecorded != 0 {
            keeper.recorder.lock().count_unrecorded(self.unrecorded);
        }
        if let Some(touch) = self.touch.take() {
            touch.done(self.is_recorded);
        }
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        if let Some(original) = self.linked {
            self.journal.keeper.drop_link(original);
        }
        if let Some((_, status)) = &self.pending {
            status.set(Status::Failed);
        }
        if let Some(touch) = self.touch.take() {
            touch.failed();
        }
    }
}
