//! Ends segments: at a checkpoint, for a rewind, and when the run is over.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::RwLockWriteGuard;

use super::Journal;
use super::finish::{is_changed, is_simply_gone, stat_touched};
use super::recorder::{Recorder, Turn};
use crate::audit::UndoSize;
use crate::debug::OrLog;
use crate::inspect::Place;
use crate::request::{File, Found};
use crate::sys::procfs;
use crate::undo::files::{self, FileAt, Stamp, digest, git};
use crate::undo::format::{Blob, NodeId, Record, Store, Tree};
use crate::workspace::{Author, AuthorsState};

/// What a run has done to files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub files_changed: usize,
    /// The older files that changed without being kept.
    pub not_kept: usize,
}

impl Journal {
    /// Begins a turn, and returns its number. It costs what the turn before has changed. If that is
    /// nothing, the two are one.
    pub fn checkpoint(&self, name: Option<&str>) -> io::Result<u32> {
        let _alone = self.gate.write();
        if self.is_off() {
            return Err(io::Error::other(
                "the run keeps no undo data (undo under [records])",
            ));
        } else if *self.is_paused.lock() {
            return Err(io::Error::other("the run is being rewound"));
        }
        self.close_segment()?;
        let number = self.begin_turn(name);
        self.keep_open_files();
        if name.is_some() {
            // Other commands find a name only in the records.
            self.keeper.recorder.lock().open_segment()?;
        }
        Ok(number)
    }

    fn begin_turn(&self, name: Option<&str>) -> u32 {
        let turn = &mut self.keeper.recorder.lock().turn;
        if turn.has_changes {
            *turn = Turn {
                number: turn.number + 1,
                ..Turn::default()
            };
        }
        turn.began = files::now();
        turn.names = turn
            .names
            .lines()
            .chain(name)
            .collect::<Vec<_>>()
            .join("\n");
        turn.number
    }

    /// For a segment that is full. While another change copies a large file, the segment grows on,
    /// since waiting for the gate would hold every change up.
    pub(super) fn make_room(&self) {
        let Some(alone) = self.gate.try_write_for(Duration::from_millis(1)) else {
            return;
        };
        let has_room = self.keeper.recorder.lock().compact();
        if !has_room {
            self.next_segment(&alone);
        }
    }

    /// Goes on in a new segment of the same turn.
    pub(super) fn end_segment(&self) {
        self.next_segment(&self.gate.write());
    }

    fn next_segment(&self, _alone: &RwLockWriteGuard<()>) {
        if !*self.is_paused.lock() {
            self.close_segment().or_log();
            self.keep_open_files();
        }
    }

    /// Holds every change back until [`Self::resume`], and completes the undo data.
    pub fn pause(&self) -> io::Result<()> {
        let _alone = self.gate.write();
        if *self.is_paused.lock() {
            return Err(io::Error::other("the run is being rewound already"));
        }
        // On a full disk the segment stays unsealed, and is read like that of a killed run.
        self.close_segment().or_log();
        *self.is_paused.lock() = true;
        self.tell_authors_of_rewind(true);
        Ok(())
    }

    pub fn resume(&self) {
        let _alone = self.gate.write();
        if !std::mem::take(&mut *self.is_paused.lock()) {
            return;
        }
        self.tell_authors_of_rewind(false);
        let count = Store::count(&self.run);
        let mut recorder = self.keeper.recorder.lock();
        let is_rewound = count > recorder.number;
        if is_rewound {
            recorder.number = count;
            // They stand for the state before the rewind.
            recorder.turn.names.clear();
        }
        drop(recorder);
        if is_rewound {
            self.begin_turn(None);
        }
        self.keep_open_files();
        self.resumed.notify_all();
    }

    fn tell_authors_of_rewind(&self, is_rewinding: bool) {
        if let Some(context) = &self.context {
            context
                .workspace
                .provenance
                .authors
                .set_rewinding(is_rewinding);
        }
    }

    /// Returns when no rewind is going on.
    pub fn wait_for_rewind(&self) {
        self.resumed
            .wait_while(&mut self.is_paused.lock(), |is_paused| *is_paused);
    }

    /// Makes the journal exist, though nothing has changed yet.
    pub(crate) fn begin(&self) -> io::Result<()> {
        self.keeper.recorder.lock().open_segment().map(drop)
    }

    /// Closes the journal once every process has ended.
    pub fn finish(&self) -> io::Result<Totals> {
        let _alone = self.gate.write();
        let closed = self.close_segment();
        if let Some(context) = &self.context {
            context.workspace.provenance.authors.stop();
        }
        let mut recorder = self.keeper.recorder.lock();
        recorder.lifeline = None;
        recorder.is_incomplete = true;
        let totals = Totals {
            files_changed: recorder.earlier.files_changed(),
            not_kept: recorder.earlier.unkept.len(),
        };
        if recorder.number > 0 {
            let bytes = self.keeper.used() + recorder.earlier.journal_bytes;
            self.run.note_undo_size(UndoSize {
                bytes,
                files: totals.files_changed,
            });
        }
        closed.map(|()| totals)
    }

    /// Records what the run has left at each name, so that later work can be told from it.
    fn close_segment(&self) -> io::Result<()> {
        let authors = self
            .context
            .as_ref()
            .map(|context| context.workspace.provenance.authors.settled());
        let recorder = &mut *self.keeper.recorder.lock();
        if recorder.segment.is_none() {
            return Ok(());
        }
        let tree = std::mem::take(&mut recorder.tree);
        let recorded = self.record_what_is_left(recorder, &tree, authors.as_deref());
        recorder.snapshots.clear();
        let unrecorded = std::mem::take(&mut recorder.unrecorded);
        let Some(segment) = recorder.segment.take() else {
            return Ok(());
        };
        // Names that are only on the way to something that has come and gone need no segment.
        let is_needless = tree.originals.is_empty()
            && tree.ids().all(|node| !tree[node].is_moved())
            && unrecorded == 0
            && recorder.number > 0
            && recorder.turn.names.is_empty();
        if is_needless {
            return std::fs::remove_dir_all(Store::path(&self.run, recorder.number));
        }
        recorder.number += 1;
        recorder.earlier.remember(&tree);
        recorder.turn.has_changes |= !matches!(recorded, Ok(0));
        recorder.earlier.journal_bytes += segment.journal_file.seal(recorded?)?;
        Ok(())
    }

    /// Returns how many files have changed.
    fn record_what_is_left(
        &self,
        recorder: &mut Recorder,
        tree: &Tree,
        authors: Option<&AuthorsState>,
    ) -> io::Result<u64> {
        let mut files = 0;
        for node in tree.ids().filter(|&node| is_simply_gone(tree, node)) {
            let path = tree.origin_path(node);
            if self.counts(tree, node, &path) {
                recorder.earlier.count_removal(&path);
                files += 1;
            }
        }
        stat_touched(tree, |node, path, found, opener| {
            let location = opener.locate(path);
            let author = match (found, authors, location) {
                (None, ..) => Author::Other,
                (Some(found), Some(authors), Ok(at)) if !found.is_directory() => {
                    authors.author(&found, at)
                }
                _ => Author::Run,
            };
            let mut left = found;
            if let Some(found) = found.filter(|_| author.is_run()) {
                // Provenance has not told of a file that is still open, nor of an undo's.
                if (author == Author::RunStillWriting || authors.is_none()) && !found.is_directory()
                {
                    self.keeper
                        .note_finished(recorder, path, found, location.ok());
                }
                recorder.write(&Record::Left(path, Some(found)))?;
                if let Some(digest) = location.ok().and_then(|at| git::staged(path, at)) {
                    recorder.write(&Record::Staged(path, digest))?;
                }
            } else {
                recorder.write(&Record::Superseded(path, found.unwrap_or_default()))?;
                // It counts only if the run had changed it before somebody else did.
                left = recorder.finished.get(&node).copied().or(left);
            }
            if is_changed(tree, node, left) && self.counts(tree, node, path) {
                recorder.earlier.count_change(
                    path,
                    tree[node].is_new() && tree.predecessor(node).is_none(),
                );
                files += 1;
            }
            Ok(())
        })?;
        recorder.finished.clear();
        recorder.write(&Record::Ended {
            has_built: self.has_built.load(Ordering::Relaxed),
        })?;
        Ok(files)
    }

    /// The agent's own state changes in every turn, and is not what anyone means by its changes.
    fn counts(&self, tree: &Tree, node: NodeId, path: &Path) -> bool {
        let has_profile = self
            .context
            .as_ref()
            .is_some_and(|context| context.policy.profile.is_some());
        let may_be_state = has_profile
            && tree
                .original_of(node)
                .is_none_or(|original| original.is_scratch);
        !may_be_state
            || self.place_of(&File {
                path: path.to_owned(),
                found: None,
            }) != Place::AgentState
    }

    /// The run can write through its open descriptors and mappings without a word to guard, so a
    /// new segment keeps their files at once.
    fn keep_open_files(&self) {
        let Some(context) = self.context.as_ref().filter(|_| !self.is_off()) else {
            return;
        };
        let open = context
            .workspace
            .provenance
            .authors
            .settled()
            .take_over_open_files();
        let earlier = std::mem::take(&mut self.keeper.recorder.lock().earlier.open_files);
        for opened in open {
            let Some(metadata) = opened.metadata().or_log() else {
                continue;
            };
            let found = Found::from(&metadata);
            let Some(path) = procfs::name_of(&opened).or_log().map(PathBuf::from) else {
                continue;
            };
            let file = File {
                path,
                found: Some(found),
            };
            let same = earlier
                .get(&found.id)
                .filter(|(_, blob)| digest(&opened).ok() == Some(blob.digest));
            if self
                .keep_open_file(&file, &opened, same.map(|(store, blob)| (&**store, *blob)))
                .or_log()
                .is_none()
            {
                self.keeper.give_up_on(found.id).or_log();
            }
        }
    }

    /// `same` is an earlier copy with its present content.
    fn keep_open_file(
        &self,
        file: &File,
        opened: &std::fs::File,
        same: Option<(&Store, Blob)>,
    ) -> io::Result<()> {
        let subject = self.subject(file, FileAt::Object(opened.as_fd()));
        if subject.place == Place::AgentState || !self.covers(subject) {
            return Ok(());
        }
        let id = Stamp::of(subject.location)?.id;
        self.keeper.write(&Record::Touched(id))?;
        let Some(original) = self.keeper.track(subject)? else {
            return Ok(());
        };
        let (store, number) = self.keeper.recorder.lock().next_blob()?;
        if let Some((earlier, blob)) = same {
            let again = Blob { number, ..blob };
            if store
                .link(earlier.locate(&blob.name(id)), &again.name(id))
                .is_ok()
            {
                self.keeper.write(&Record::Stored(id, again))?;
            }
        }
        self.keeper.keep_copy(original, subject, true)?;
        let copy = self.keeper.original(original).copy;
        let open_files = &mut self.keeper.recorder.lock().earlier.open_files;
        open_files.extend(copy.map(|copy| (id, (store, copy.blob))));
        Ok(())
    }
}
