//! Whose a file is. It is the run's if the run made it, and only while nobody else has written it.
//!
//! Files are known by identity, so that renames need no bookkeeping. Every change must come to
//! [`Provenance::before_change`], and to [`Provenance::after_change`] if it succeeds.

mod authors;
mod digest;
mod file_at;
mod first_found;
mod pace;
mod stamp;
mod state;
mod writing;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use nix::sys::time::TimeSpec;
use nix::time::ClockId;
use parking_lot::RwLock;
use rustc_hash::FxHashSet;

pub use self::authors::Authors;
pub use self::digest::digest;
pub use self::file_at::FileAt;
use self::first_found::FirstFound;
pub use self::stamp::{Identity, Stamp, now};
pub use self::state::{Author, Finished, State as AuthorsState};
use super::git::{self, Snapshot};
use super::{Walk, below};
use crate::debug::OrLog;
use crate::request::{Edit, File, FileId, Op};

/// The size of a full [`FileSet`]. Further files count as the user's, which can only cause a
/// question.
const MOST_FILES: usize = 900_000;

/// Tells whether a file lies in a place of no value: a temporary directory, a cache, build output.
pub type IsScratch<'a> = &'a dyn Fn(&File) -> bool;

#[derive(Debug, Default)]
pub struct FileSet(RwLock<FxHashSet<FileId>>);

impl FileSet {
    pub fn contains(&self, id: FileId) -> bool {
        self.0.read().contains(&id)
    }

    pub fn insert(&self, id: FileId) {
        let mut files = self.0.write();
        if files.len() < MOST_FILES {
            files.insert(id);
        }
    }

    pub fn remove(&self, id: FileId) {
        self.0.write().remove(&id);
    }
}

#[derive(Debug)]
pub struct Provenance {
    /// The files that hold nothing from before the run.
    pub(super) created: Arc<FileSet>,
    pub authors: Arc<Authors>,
    /// The user's files that the run has moved or linked to a place of no value. After
    /// `mv data target/`, `rm -r target` loses as much as `rm -r data` would have.
    in_scratch: FileSet,
    first_found: FirstFound,
    /// When the run began, by the coarse clock that stamps files.
    since: TimeSpec,
    pub(super) git: Snapshot,
}

impl Provenance {
    pub(super) fn new(git: Snapshot) -> Self {
        let now = ClockId::CLOCK_REALTIME_COARSE.now();
        Self {
            created: Arc::default(),
            authors: Arc::default(),
            in_scratch: FileSet::default(),
            first_found: FirstFound::default(),
            since: now.unwrap_or(TimeSpec::new(0, 0)),
            git,
        }
    }

    /// Whether this run made `file`, and it holds nobody else's work. Git makes a file anew
    /// whenever it writes one, so what lies at a tracked path is the user's all the same.
    pub fn is_new(&self, file: &File) -> bool {
        self.is_new_at(file, &file.path)
    }

    /// The same, where `short_path` is a quicker way to the file.
    pub fn is_new_at(&self, file: &File, short_path: &Path) -> bool {
        self.is_made(file)
            && (file.is_directory()
                || self.is_written_by_run(file, short_path) && !self.is_tracked(&file.path))
    }

    /// Whether this run made `file`, whatever it stands for and whoever has written it since.
    pub fn is_made(&self, file: &File) -> bool {
        file.id().is_some_and(|id| self.created.contains(id))
    }

    fn is_written_by_run(&self, file: &File, short_path: &Path) -> bool {
        let location = FileAt::Entry(nix::fcntl::AT_FDCWD, short_path.as_os_str());
        file.id()
            .is_some_and(|id| self.authors.of(id, location).is_run())
    }

    /// Somebody else has written `file`, so it stays theirs whatever the run does to it next.
    pub fn disown(&self, file: &File) {
        if let Some(id) = file.id().filter(|_| self.is_made(file)) {
            self.created.remove(id);
        }
        if !file.is_directory() && self.git.is_in_work_tree(&file.path) {
            self.first_found.note(&file.path);
        }
    }

    /// Whether `file` holds edits of somebody else's that git did not have before the run, or held
    /// some when the run first changed it.
    pub fn has_others_edits(&self, file: &File) -> bool {
        let is_runs = file.found.is_none() || self.is_written_by_run(file, &file.path);
        let now = || file.path.symlink_metadata().ok().map(|it| (&it).into());
        let was_clean = match self.first_found.get(&file.path) {
            Some(stamp) => self.is_clean(&file.path, stamp),
            // The run may have moved the user's file here.
            None => !is_runs || file.found.is_none() || self.is_made(file),
        };
        !(was_clean && (is_runs || self.is_clean(&file.path, now())))
    }

    /// Whether a file with this `stamp` is what git's index had at `path` before the run.
    fn is_clean(&self, path: &Path, stamp: Option<git::Stamp>) -> bool {
        stamp.is_some() && stamp == self.git.stamp(path)
    }

    /// When the run began, in seconds since 1970.
    pub fn began(&self) -> i64 {
        self.since.tv_sec()
    }

    /// Must see each change before it is made, so that git's view of the workspace stays the one
    /// from before the run.
    pub fn before_change(&self, edit: &Edit) {
        // Most runs write to /dev/null, and need not read git's settings for that.
        if !edit.file.is_char_device() {
            self.git.before_change(edit);
        }
    }

    /// Whether git ignores `path`, by the rules from before the run.
    pub fn is_ignored(&self, path: &Path, is_directory: bool) -> bool {
        self.git.matches_ignore_rules(path, is_directory)
            && (is_directory || !self.is_tracked(path))
    }

    /// Whether git tracked the file `path` before the run.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.git.stamp(path).is_some()
    }

    /// Whether git has the content of the file `path`: it is tracked, and has not changed since git
    /// last looked.
    pub fn is_restorable(&self, path: &Path, metadata: &Metadata) -> bool {
        self.git.stamp(path) == Some(git::Stamp::from(metadata))
    }

    /// Whether git tracked anything under `path`, or `path` itself, before the run.
    pub fn tracks_any(&self, path: &Path) -> bool {
        self.git.tracks_any(path)
    }

    /// Whether `file` is the user's although it lies in a place of no value.
    pub fn was_moved_to_scratch(&self, file: &File) -> bool {
        let files = self.in_scratch.0.read();
        file.id()
            .is_some_and(|id| files.len() == MOST_FILES || files.contains(&id))
    }

    /// Whether the file lay there before the run. Making, moving and linking it all set its change
    /// time.
    pub fn is_unmoved(&self, metadata: &Metadata) -> bool {
        TimeSpec::new(metadata.ctime(), metadata.ctime_nsec()) < self.since
    }

    /// Records a change that has succeeded. `links` is how many names the file had that was removed
    /// or replaced, and `now` finds what is at the edit's path now.
    pub fn after_change(
        &self,
        edit: &Edit,
        links: u64,
        now: impl Fn() -> Option<FileId>,
        is_scratch: IsScratch,
    ) {
        let Edit {
            op,
            file,
            source,
            content,
        } = edit;
        if let Some(source) = source {
            // A file that was judged by its content arrives as guard's copy of it.
            if let Some(original) = source.id()
                && content.is_some()
                && self.is_made(source)
                && let Some(copy) = now()
            {
                self.created.remove(original);
                self.created.insert(copy);
            }
            self.after_move(source, &file.path, is_scratch);
            if *op == Op::Exchange {
                self.after_move(file, &source.path, is_scratch);
            }
        }
        match (op, file.id()) {
            (Op::Create | Op::Mkdir | Op::Mknod | Op::Mkdev | Op::Symlink | Op::Bind, None) => {
                if let Some(new) = now() {
                    self.created.insert(new);
                }
            }
            // Editors save by renaming a new file over the old one, and that is still the user's
            // file.
            (Op::Rename, Some(_)) if !self.is_made(file) => {
                if let Some(new) = now() {
                    self.created.remove(new);
                }
            }
            (Op::Unlink | Op::Rmdir | Op::Rename, Some(old))
                if links <= 1 || file.is_directory() =>
            {
                self.created.remove(old)
            }
            _ => {}
        }
    }

    /// `source`, with all that was in it, now has the name `target`.
    fn after_move(&self, source: &File, target: &Path, is_scratch: IsScratch) {
        self.note_new_name(source, target, target, is_scratch);
        let found = self.first_found.get(&source.path);
        if found.is_some_and(|stamp| !self.is_clean(&source.path, stamp)) {
            self.first_found.add(target, None);
        }
        if !source.is_directory() {
            return;
        }
        let mut walk = Walk::below(target);
        while let Some(entry) = walk.next() {
            let Some(File { path: new, found }) = entry.or_log().map(File::from) else {
                continue;
            };
            let path = source.path.join(below(&new, target).unwrap_or(&new));
            self.note_new_name(
                &File { path, found },
                &new,
                &walk.short_path(&new),
                is_scratch,
            );
        }
    }

    fn note_new_name(
        &self,
        source: &File,
        target: &Path,
        short_path: &Path,
        is_scratch: IsScratch,
    ) {
        if let Some(id) = source.id()
            && is_scratch(&File {
                path: target.to_owned(),
                found: None,
            })
            && !is_scratch(source)
            && !self.is_new_at(source, short_path)
        {
            self.in_scratch.insert(id);
        }
    }
}
