//! The undo data of a live run: what to keep for each change, just before it is made.
//!
//! From `keep` until its `Kept` is done or dropped, the caller lets no other rename, exchange or
//! link touch the change's paths, or anything above or below them. All other changes may run side
//! by side: those on related names are ordered by `locks`, and the records of the rest give the
//! same tree in either order.

pub mod finish;
mod locks;
mod recorder;

use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use nix::errno::Errno;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::locks::{Held, Locks};
use self::recorder::Recorder;
use crate::audit::Run;
use crate::inspect::{Context, Place};
use crate::request::{Edit, File, Found, Kind, Op};
use crate::undo::files::{FileAt, Opener, Stamp};
use crate::undo::format::{KeptAs, Original, OriginalId, Record, Status, StatusByte, Store};

/// What a kept file costs beyond its blocks: an inode, a name and its records.
const OVERHEAD: u64 = 512;

/// The undo data of a live run.
pub struct Journal {
    run: Run,
    /// Says which places are worth keeping. Without it, all are.
    context: Option<Context>,
    recorder: Mutex<Recorder>,
    store: OnceLock<Store>,
    locks: Locks,
    /// The bytes in the store.
    used: AtomicU64,
    has_built: AtomicBool,
}

/// A change whose earlier state is kept, and that is about to be tried. Until it is done or
/// dropped, other changes to the same name wait.
pub struct Kept<'a> {
    journal: &'a Journal,
    pending: Option<(Record<'a>, StatusByte)>,
    /// The file that got a link in the store for this change.
    linked: Option<OriginalId>,
    file_lock: Option<[Held<'a>; 1]>,
    name_locks: Option<[Held<'a>; 2]>,
}

impl Journal {
    /// Starts no thread, and touches no file until the first change.
    pub fn new(run: &Run, context: &Context) -> Self {
        Self {
            context: Some(context.clone()),
            ..Self::of_everything(run)
        }
    }

    pub(crate) fn of_everything(run: &Run) -> Self {
        Self {
            run: run.clone(),
            context: None,
            recorder: Mutex::new(Recorder::new(run)),
            store: OnceLock::new(),
            locks: Locks::default(),
            used: 0.into(),
            has_built: false.into(),
        }
    }

    /// Keeps what `edit` is about to change. `source` goes with `edit.source`. An error becomes a
    /// question.
    pub fn keep<'a>(
        &'a self,
        edit: &'a Edit,
        location: FileAt,
        source: Option<FileAt>,
    ) -> io::Result<Kept<'a>> {
        let mut kept = Kept {
            journal: self,
            pending: None,
            linked: None,
            file_lock: None,
            name_locks: None,
        };
        let file = &edit.file;
        let source = edit.source.as_ref().zip(source);
        let writes = matches!(edit.op, Op::Write | Op::Truncate);
        let is_off = self
            .context
            .as_ref()
            .is_some_and(|context| !context.policy.records.undo);
        if is_off || writes && file.kind() != Some(Kind::Regular) {
            return Ok(kept);
        }
        let covers_file = self.covers(file);
        let covers_source = source.is_some_and(|(source, _)| self.covers(source));
        if !covers_file && !covers_source {
            return Ok(kept);
        }
        if edit.op.leaves_names_alone() {
            self.keep_in_place(file, location, writes)?;
            return Ok(kept);
        }
        // The name stays locked until the change has been tried and the tree has followed it.
        kept.name_locks = Some(self.locks.name(&file.path));
        let made = Some(Record::Made {
            path: &file.path,
            is_directory: edit.op == Op::Mkdir,
        });
        // What would be lost is kept first, so a record never promises data that is not there.
        let record = match (edit.op, source) {
            (Op::Unlink | Op::Rmdir, _) => {
                self.keep_removed(file, location, &mut kept)?;
                file.found
                    .map(|found| Record::Removed(&file.path, found.id))
            }
            (Op::Rename | Op::Exchange, Some(source)) => {
                self.keep_move(edit, location, source, covers_file, &mut kept)?
            }
            (Op::Link, Some((source, source_location))) if covers_source => {
                self.track(source, source_location)?;
                made
            }
            _ => made,
        };
        // The record is written as pending before the change is tried. If guard is killed in
        // between, whoever reads the journal looks at the files to see whether it was made.
        if let Some(record) = record {
            let status = self.recorder.lock().write_pending(edit, &record)?;
            kept.pending = Some((record, status));
        }
        Ok(kept)
    }

    /// For a file whose content or attributes are about to change. No lock is held afterwards,
    /// since an open can wait for ever.
    fn keep_in_place(&self, file: &File, location: FileAt, with_content: bool) -> io::Result<()> {
        let [_name, directory] = self.locks.name(&file.path);
        let original = self.track(file, location)?;
        // The copy may take long. The directory cannot be removed while the name is in it.
        drop(directory);
        if let Some(original) = original {
            let _file = self.locks.file(original);
            self.keep_copy(original, location, with_content)?;
        }
        self.recorder.lock().update_time();
        Ok(())
    }

    /// The user let `edit` go ahead although it could not be kept. Its next `keep` does not try to.
    pub fn not_kept(&self, edit: &Edit) {
        self.recorder.lock().waive(edit);
    }

    fn covers(&self, file: &File) -> bool {
        let Some(context) = &self.context else {
            return true;
        };
        self.recorder.lock().follows(file)
            || match context.places.of(file) {
                Place::Workspace => true,
                // The kernel's own files are settings, which no copy brings back.
                Place::Outside => !["/proc", "/sys"]
                    .iter()
                    .any(|top| file.path.starts_with(top)),
                Place::BuildOutput => {
                    self.has_built.store(true, Ordering::Relaxed);
                    false
                }
                _ => false,
            }
    }

    /// Makes sure that the tree knows the existing `file`. Says which file from before the run it
    /// is, if any.
    fn track(&self, file: &File, location: FileAt) -> io::Result<Option<OriginalId>> {
        let is_new = |id| {
            self.context
                .as_ref()
                .is_some_and(|context| context.workspace.created.contains(id))
        };
        match self.recorder.lock().track(file, location, is_new) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            tracked => tracked,
        }
    }

    /// For a file that is about to lose its name.
    fn keep_removed<'a>(
        &'a self,
        file: &File,
        location: FileAt,
        kept: &mut Kept<'a>,
    ) -> io::Result<()> {
        let original = self.track(file, location)?;
        // A name that the run added leaves the file to its older names.
        let Some(id) = original.filter(|_| self.recorder.lock().is_from_before(&file.path)) else {
            return Ok(());
        };
        kept.file_lock = Some(self.locks.file(id));
        let original = self.original(id).clone();
        let was = original.was;
        if original.is_linked || original.is_waived || original.is_copied && was.links == 1 {
            return Ok(());
        }
        // A hard link keeps the very file, at no cost in its size. It fails across file systems.
        if !was.is_directory() {
            self.charge(was.allocated)?;
            if self.store()?.link(location, was.id).is_ok() {
                self.original(id).is_linked = true;
                kept.linked = Some(id);
                return Ok(());
            }
            self.refund(was.allocated);
        }
        self.keep_copy(id, location, was.has_content())
    }

    /// Holds the recorder's lock for as long as the result lives.
    fn original(&self, id: OriginalId) -> MappedMutexGuard<'_, Original> {
        MutexGuard::map(self.recorder.lock(), |recorder| {
            &mut recorder.tree.originals[id as usize]
        })
    }

    /// Keeps a file's attributes, and perhaps its content, where no change to the file can reach
    /// them.
    fn keep_copy(
        &self,
        original: OriginalId,
        location: FileAt,
        with_content: bool,
    ) -> io::Result<()> {
        let original = self.original(original).clone();
        let id = original.was.id;
        if original.altered.is_none() {
            let attributes = match location.attributes() {
                Err(Errno::ENOENT) => Vec::new(),
                attributes => attributes?,
            };
            self.recorder
                .lock()
                .write(&Record::Altered(id, attributes))?;
        }
        if !with_content || original.is_copied || original.is_waived {
            return Ok(());
        }
        let mut charged = None;
        let charge = |bytes| self.charge(bytes).inspect(|()| charged = Some(bytes));
        // Only a complete copy is recorded, so one that a kill cuts short is never used.
        let Err(error) = self.store()?.copy(location, id, charge) else {
            return self.recorder.lock().write(&Record::Copied(id));
        };
        if let Some(bytes) = charged {
            self.refund(bytes);
        }
        // If the file has gone meanwhile, the change has nothing to destroy.
        if error.kind() == io::ErrorKind::NotFound && location.open(libc::O_PATH).is_err() {
            return Ok(());
        }
        Err(io::Error::new(
            error.kind(),
            format!("no copy of it can be made: {error}"),
        ))
    }

    fn keep_move<'a>(
        &'a self,
        Edit { op, file, .. }: &'a Edit,
        location: FileAt,
        (source, source_location): (&'a File, FileAt),
        covers_file: bool,
        kept: &mut Kept<'a>,
    ) -> io::Result<Option<Record<'a>>> {
        let Some(Found { id, .. }) = source.found else {
            return Ok(None);
        };
        self.track_tree(source, source_location)?;
        if *op == Op::Exchange {
            self.track_tree(file, location)?;
        } else if !covers_file && self.recorder.lock().is_all_new(&source.path) {
            // New work that becomes a temporary file or build output is no longer of interest.
            return Ok(Some(Record::Removed(&source.path, id)));
        } else {
            self.keep_removed(file, location, kept)?;
        }
        Ok(Some(Record::Moved {
            from: &source.path,
            to: &file.path,
            id,
            is_exchange: *op == Op::Exchange,
        }))
    }

    /// Like `track`. A directory that the run made where nothing is kept, such as in `/tmp`, brings
    /// all that is in it.
    fn track_tree(&self, top: &File, location: FileAt) -> io::Result<()> {
        let is_known = self.recorder.lock().tree.node_at(&top.path).is_some();
        if self.track(top, location)?.is_some() || is_known || top.kind() != Some(Kind::Directory) {
            return Ok(());
        }
        let mut waiting = vec![top.path.clone()];
        let mut opener = Opener::default();
        while let Some(directory) = waiting.pop() {
            let opened = opener
                .locate(&directory)?
                .open(libc::O_PATH | libc::O_DIRECTORY)?;
            for name in FileAt::Object(opened.as_fd()).names().unwrap_or_default() {
                let location = FileAt::Entry(opened.as_fd(), &name);
                let Ok(stamp) = Stamp::of(location) else {
                    continue;
                };
                let path = directory.join(&name);
                self.recorder.lock().write(&Record::Made {
                    path: &path,
                    is_directory: stamp.is_directory(),
                })?;
                waiting.extend(stamp.is_directory().then_some(path));
            }
        }
        Ok(())
    }

    fn store(&self) -> io::Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = Store::open(&self.run)?;
        Ok(self.store.get_or_init(|| store))
    }

    /// Counts a file of this size against the run's limit.
    fn charge(&self, bytes: u64) -> io::Result<()> {
        let megabytes = self
            .context
            .as_ref()
            .map_or(u64::MAX, |context| context.policy.records.undo_limit_mb);
        let add = |used: u64| {
            used.checked_add(bytes.saturating_add(OVERHEAD))
                .filter(|&sum| sum <= megabytes.saturating_mul(1 << 20))
        };
        match self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
        {
            Ok(_) => Ok(()),
            Err(_) => Err(io::Error::other(format!(
                "the run's undo data would pass {megabytes} MB (undo_limit_mb under [records])"
            ))),
        }
    }

    fn refund(&self, bytes: u64) {
        self.used.fetch_sub(bytes + OVERHEAD, Ordering::Relaxed);
    }
}

impl Kept<'_> {
    /// The change was made. Dropping it instead means that the change failed.
    pub fn done(mut self) {
        self.linked = None;
        if let Some((record, status)) = self.pending.take() {
            status.set(Status::Done);
            self.journal.recorder.lock().tree.apply(&record);
        }
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        if let (Some(original), Some(store)) = (self.linked, self.journal.store.get()) {
            self.journal.original(original).is_linked = false;
            let was = self.journal.original(original).was;
            store.remove(KeptAs::Link, was.id);
            self.journal.refund(was.allocated);
        }
        if let Some((_, status)) = &self.pending {
            status.set(Status::Failed);
        }
    }
}
