//! The undo data of a live run: what to keep for each change, just before it is made.

mod finish;
mod locks;
mod recorder;

use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use nix::errno::Errno;
use parking_lot::{Mutex, MutexGuard};

use self::locks::{Held, Locks};
use self::recorder::Recorder;
use super::files::opener::{FileAt, Opener};
use super::files::stamp::Stamp;
use super::format::journal_file::{Status, StatusByte};
use super::format::record::Record;
use super::format::store::{KeptAs, Store};
use super::format::tree::{Lookup, OriginalId};
use crate::audit::Run;
use crate::inspect::{Context, Place};
use crate::request::{Edit, File, FileId, Found, Kind, Op};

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

/// A change whose earlier state is kept, and that is about to be tried. Until it is done or dropped, other changes
/// to the same name wait.
pub struct Kept<'a> {
    journal: &'a Journal,
    pending: Option<(Record<'a>, StatusByte)>,
    /// The file that got a link in the store for this change.
    linked: Option<OriginalId>,
    _file: Option<MutexGuard<'a, ()>>,
    _name: Option<Held<'a>>,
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

    /// Keeps what `edit` is about to change. `source` goes with `edit.source`. An error becomes a question.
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
            _file: None,
            _name: None,
        };
        let (file, source) = (&edit.file, edit.source.as_ref().zip(source));
        let writes = matches!(edit.op, Op::Write | Op::Truncate);
        if writes && file.kind() != Some(Kind::Regular)
            || self
                .context
                .as_ref()
                .is_some_and(|context| !context.policy.records.undo)
        {
            return Ok(kept);
        }
        let covers = (
            self.covers(file),
            source.is_some_and(|(source, _)| self.covers(source)),
        );
        if covers == (false, false) {
            return Ok(kept);
        }
        kept._name = Some(self.locks.name(&file.path));
        let made = Record::Made {
            path: &file.path,
            is_directory: edit.op == Op::Mkdir,
        };
        let record = match (edit.op, source) {
            (Op::Unlink | Op::Rmdir, _) => self
                .keep_removed(file, location, &mut kept)?
                .map(|id| Record::Removed(&file.path, id)),
            (Op::Rename | Op::Exchange, Some(source)) => {
                self.keep_move(edit, location, source, covers.0, &mut kept)?
            }
            (Op::Link, Some((source, source_location))) if covers.1 => {
                self.track(source, source_location).map(|_| Some(made))?
            }
            (op, _) if op.leaves_names_alone() => {
                if let Some(original) = self.track(file, location)? {
                    let _file = self.locks.file(original);
                    self.keep_copy(original, location, writes)?;
                }
                // An open can wait, and changes no name.
                kept._name = None;
                None
            }
            _ => Some(made),
        };
        kept.pending = self.recorder.lock().write_pending(record)?;
        Ok(kept)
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

    /// Makes sure that the tree knows the existing `file`. Says which file from before the run it is, if any.
    fn track(&self, file: &File, location: FileAt) -> io::Result<Option<OriginalId>> {
        let is_new = |id| {
            self.context
                .as_ref()
                .is_some_and(|context| context.workspace.created.contains(id))
        };
        let tracked = self.recorder.lock().track(file, location, is_new);
        tracked.or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                Ok(None)
            } else {
                Err(error)
            }
        })
    }

    /// For a file that is about to lose its name. Returns its identity, if it exists.
    fn keep_removed<'a>(
        &'a self,
        file: &File,
        location: FileAt,
        kept: &mut Kept<'a>,
    ) -> io::Result<Option<FileId>> {
        let Some(found) = file.found else {
            return Ok(None);
        };
        let original = self.track(file, location)?;
        // A name that the run added leaves the file to its older names.
        let Some(original) = original.filter(|_| self.recorder.lock().is_from_before(&file.path))
        else {
            return Ok(Some(found.id));
        };
        kept._file = Some(self.locks.file(original));
        let (was, is_safe) = self.recorder.lock().with(original, |original| {
            (
                original.was,
                original.is_linked
                    || original.is_waived
                    || original.is_copied && original.was.links == 1,
            )
        });
        if !is_safe && !was.is_directory() {
            self.charge(was.allocated)?;
            if self.store()?.link(location, was.id).is_ok() {
                self.recorder
                    .lock()
                    .with(original, |original| original.is_linked = true);
                kept.linked = Some(original);
                return Ok(Some(found.id));
            }
            self.refund(was.allocated);
        }
        if !is_safe {
            self.keep_copy(original, location, was.has_content())?;
        }
        Ok(Some(found.id))
    }

    /// Keeps a file's attributes, and perhaps its content, where no change to the file can reach them.
    fn keep_copy(
        &self,
        original: OriginalId,
        location: FileAt,
        with_content: bool,
    ) -> io::Result<()> {
        let (id, is_altered, has_content) = self.recorder.lock().with(original, |original| {
            (
                original.was.id,
                original.altered.is_some(),
                original.is_copied || original.is_waived,
            )
        });
        if !is_altered {
            let attributes = location.attributes().or_else(|errno| {
                if errno == Errno::ENOENT {
                    Ok(Vec::new())
                } else {
                    Err(errno)
                }
            })?;
            self.recorder
                .lock()
                .write(&Record::Altered(id, attributes))?;
        }
        if with_content && !has_content {
            let mut paid = None;
            let copied = self.store()?.copy(location, id, |bytes| {
                self.charge(bytes).inspect(|()| paid = Some(bytes))
            });
            match copied.inspect_err(|_| paid.into_iter().for_each(|bytes| self.refund(bytes))) {
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound
                        && location.open(libc::O_PATH).is_err() => {}
                Err(error) => {
                    return Err(io::Error::new(
                        error.kind(),
                        format!("no copy of it can be made: {error}"),
                    ));
                }
                Ok(()) => self.recorder.lock().write(&Record::Copied(id))?,
            }
        }
        Ok(())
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

    /// Like `track`. A directory that the run made where nothing is kept, such as in `/tmp`, brings all that is in it.
    fn track_tree(&self, top: &File, location: FileAt) -> io::Result<()> {
        let is_known = matches!(
            self.recorder.lock().tree.lookup(&top.path),
            Lookup::Present(_)
        );
        if self.track(top, location)?.is_some() || is_known || top.kind() != Some(Kind::Directory) {
            return Ok(());
        }
        let (mut waiting, mut opener) = (vec![top.path.clone()], Opener::default());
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
        match self.store.get() {
            Some(store) => Ok(store),
            None => Store::open(&self.run)
                .map(|store| self.store.get_or_init(|| store))
                .map_err(Into::into),
        }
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
        self.used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .map(drop)
            .map_err(|_| {
                io::Error::other(format!(
                    "the run's undo data would pass {megabytes} MB (undo_limit_mb under [records])"
                ))
            })
    }

    fn refund(&self, bytes: u64) {
        self.used.fetch_sub(bytes + OVERHEAD, Ordering::Relaxed);
    }
}

impl Kept<'_> {
    /// The change was made. Dropping it instead means that the change failed.
    pub fn done(mut self) {
        self.linked = None;
        if let Some((record, mark)) = self.pending.take() {
            mark.set(Status::Done);
            self.journal.recorder.lock().tree.apply(&record);
        }
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        if let (Some(original), Some(store)) = (self.linked, self.journal.store.get()) {
            let was = self.journal.recorder.lock().with(original, |original| {
                original.is_linked = false;
                original.was
            });
            store.remove(KeptAs::Link, was.id);
            self.journal.refund(was.allocated);
        }
        if let Some((_, mark)) = &self.pending {
            mark.set(Status::Failed);
        }
    }
}
