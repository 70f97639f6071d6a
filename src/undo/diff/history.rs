//! A run's journal, read back.

use std::io;

use rustc_hash::FxHashMap;

use crate::audit::Run;
use crate::undo::capture::finish::stat_touched;
use crate::undo::files::{Content, FileAt, Identity, Opener, Stamp, git};
use crate::undo::format::{
    Extent, JournalFile, KeptAs, NodeId, Original, Record, Status, Store, Tree, Unfinished,
    journal_file,
};

/// If guard was killed, a file that changed up to this many nanoseconds after its death is still
/// the run's work,
const AFTER_DEATH: i64 = 10_000_000;
/// or up to this many after its last change, where the time of its death is not known.
const AFTER_LAST_CHANGE: i64 = 100_000_000;

#[derive(Default)]
pub struct History {
    /// The names as the run left them.
    pub tree: Tree,
    /// What each node was when the run ended. If guard was killed, the first undo notes that.
    left: FxHashMap<NodeId, Stamp>,
    /// The git indexes that have staged what the run left staged, as they are now.
    refreshed: FxHashMap<NodeId, Stamp>,
    /// The identity that each node had when it was last renamed.
    moved: FxHashMap<NodeId, Identity>,
    /// What changed after this time is not the run's work.
    end: i64,
    has_ended: bool,
    /// Where the journal ends, if guard was killed and no undo has begun.
    unclosed_at: Option<u64>,
    /// The run wrote build output.
    pub has_built: bool,
    /// An undo has begun on it before.
    pub is_undone: bool,
    /// The nodes that undos were writing when they were cut off.
    pub half_written: Vec<NodeId>,
    /// For each file that a later undo left, what it was then and the state that it stands for; the
    /// latest first.
    restored: Vec<FxHashMap<Identity, (Stamp, Stamp)>>,
    /// The run's own, then those of later undos, to which a file may have passed.
    stores: Vec<Store>,
}

impl History {
    pub fn read(run: &Run, is_live: bool) -> anyhow::Result<Self> {
        let progress = Unfinished::read(run);
        let mut history = Self {
            end: i64::MAX,
            is_undone: progress.is_some(),
            half_written: progress.unwrap_or_default(),
            stores: Store::open(run).into_iter().collect(),
            ..Self::default()
        };
        let extent = journal_file::read(&Store::journal_path(run), !is_live, was_made, |record| {
            history.apply(record)
        })?;
        if let Some(Extent { time, end }) = extent.filter(|_| !is_live) {
            history.unclosed_at = (!history.has_ended && !history.is_undone).then_some(end);
            // Files get their times from a clock that lags a little.
            history.end = match Opener::default().find(&Store::lifeline_path(run)) {
                _ if history.has_ended => time,
                Some(death) if death.modified.saturating_add(AFTER_DEATH) > time => {
                    death.modified.saturating_add(AFTER_DEATH)
                }
                _ => time.saturating_add(AFTER_LAST_CHANGE),
            };
        }
        for undo in run.later_ones()?.iter().filter(|later| later.is_undo()) {
            let mut restored = FxHashMap::default();
            journal_file::read(
                &undo.restored_path(),
                false,
                |_| false,
                |record| {
                    if let Record::Restored { now, was } = *record {
                        restored.insert(now.identity(), (now, was));
                    }
                },
            )?;
            history.restored.push(restored);
            history.stores.extend(Store::open(undo));
        }
        Ok(history)
    }

    /// Notes what a killed run left, as its guard would have. Times tell that from later work only
    /// until an undo has touched the files.
    pub fn close_killed_run(&self, run: &Run) -> io::Result<()> {
        let Some(end) = self.unclosed_at else {
            return Ok(());
        };
        let mut journal_file = JournalFile::resume(&Store::journal_path(run), end)?;
        stat_touched(&self.tree, |node, path, found, _| {
            let is_the_runs = |found| !self.is_born_later(found) && self.is_as_left(node, found);
            if !self.left.contains_key(&node) && found.is_some_and(is_the_runs) {
                journal_file.append(&Record::Left(path, found), Status::Done)?;
            }
            Ok(())
        })
    }

    fn apply(&mut self, record: &Record) {
        self.tree.apply(record);
        match *record {
            Record::Left(path, Some(stamp)) => self
                .left
                .extend(self.tree.node_at(path).map(|node| (node, stamp))),
            Record::Moved { to, id, .. } => {
                let original = self
                    .tree
                    .node_at(to)
                    .filter(|&node| self.tree[node].origin.is_some());
                self.moved
                    .extend(original.map(|node| (node, (id.inode, id.born))));
            }
            Record::Staged(path, digest) => {
                let mut opener = Opener::default();
                let is_refreshed = git::staged(path, &mut opener) == Some(digest);
                let now = opener.find(path).filter(|_| is_refreshed);
                self.refreshed.extend(self.tree.node_at(path).zip(now));
            }
            Record::Ended { has_built } => (self.has_built, self.has_ended) = (has_built, true),
            _ => {}
        }
    }

    /// Frees what only a comparison needs to tell the nodes apart.
    pub fn free_identities(&mut self) {
        (self.left, self.refreshed, self.moved) = Default::default();
        self.tree.forget_identities();
    }

    /// `found`, then each earlier state that it stands for, as far as it has not changed since an
    /// undo left it.
    pub fn states_of(&self, found: Stamp) -> impl Iterator<Item = Stamp> {
        let earlier = self.restored.iter().scan(found, |state, restored| {
            let is_untouched = |now: &Stamp| {
                now.looks_like(state) && (now.changed == state.changed || now.is_directory())
            };
            let was = restored
                .get(&state.identity())
                .filter(|(now, _)| is_untouched(now))
                .map(|&(_, was)| was);
            Some(was.inspect(|was| *state = *was))
        });
        std::iter::once(found).chain(earlier.flatten())
    }

    /// The identities by which `node`, which is from before the run, is known.
    pub fn identities_of(&self, node: NodeId) -> impl Iterator<Item = Identity> {
        let first = self
            .tree
            .original_of(node)
            .map(|original| original.was.identity());
        [
            first,
            self.moved.get(&node).copied(),
            self.left.get(&node).map(Stamp::identity),
        ]
        .into_iter()
        .flatten()
    }

    /// Whether `found` is the very file that `node` is a name of, whatever it holds by now.
    pub fn is_same_file(&self, node: NodeId, found: Stamp) -> bool {
        self.tree
            .original_of(node)
            .is_some_and(|original| original.was.kind() == found.kind())
            && self.states_of(found).any(|state| {
                self.identities_of(node)
                    .any(|known| known == state.identity())
            })
    }

    /// Whether an undo has made the directory `found` for the node `before`, in the place where the
    /// run left `now`.
    pub fn is_made_again(&self, before: NodeId, now: NodeId, found: Stamp) -> bool {
        let is_the_runs = |state: Stamp| match self.left.get(&now) {
            Some(left) => state.identity() == left.identity(),
            None => !self.is_born_later(state),
        };
        self.is_undone
            && (self.is_same_file(before, found) || !self.states_of(found).any(is_the_runs))
    }

    fn is_born_later(&self, state: Stamp) -> bool {
        state.id.born as i64 > self.end
    }

    /// Whether `found` is `node` as the run left it.
    pub fn is_as_left(&self, node: NodeId, found: Stamp) -> bool {
        self.is_undone_by_another_name(found)
            || self.refreshed.get(&node) == Some(&found)
            || self
                .states_of(found)
                .any(|state| match self.left.get(&node) {
                    // An undo has to open up a directory that the run locked.
                    Some(left) if state.is_directory() => {
                        state.looks_like(left)
                            || state.looks_like(&Stamp {
                                mode: left.mode | 0o700,
                                ..*left
                            })
                    }
                    // Renaming or linking a file counts as a change of its status, and an undo does
                    // both.
                    Some(left) => {
                        state.looks_like(left)
                            && (state.changed == left.changed
                                || self.is_undone
                                || !state.has_content())
                    }
                    None if self.tree[node].origin.is_some()
                        && !state.is_directory()
                        && self.is_born_later(state) =>
                    {
                        false
                    }
                    None if !state.has_content() => true,
                    None => {
                        state.changed <= self.end || self.is_undone && state.modified <= self.end
                    }
                })
    }

    /// Whether an earlier undo has put back, or was putting back, the file `found` under one of its
    /// other names.
    fn is_undone_by_another_name(&self, found: Stamp) -> bool {
        self.tree
            .original_with(found.id)
            .filter(|_| self.is_undone)
            .is_some_and(|original| {
                let is_half_written = |node| {
                    self.tree.ids().contains(&node) && self.tree[node].original == Some(original)
                };
                found.looks_like(&self.tree.originals[original as usize].was)
                    || self.half_written.iter().copied().any(is_half_written)
            })
    }

    /// Whether somebody other than an undo has written `found` since the run.
    pub fn is_written_later(&self, found: Stamp) -> bool {
        self.states_of(found).all(|state| state.modified > self.end)
    }

    /// Whether the removed `original` lives on under a name that the run never saw, and has been
    /// written since.
    pub fn is_written_elsewhere(&self, original: &Original) -> bool {
        let kept = self
            .store_of(original, KeptAs::Link)
            .and_then(|store| store.stamp(KeptAs::Link, original.was.id));
        kept.is_some_and(|kept| {
            kept.links > 1 && kept.modified > self.end && kept.modified != original.was.modified
        })
    }

    /// The store that has `original` in this form.
    pub fn store_of(&self, original: &Original, form: KeptAs) -> Option<&Store> {
        let stores = if form == KeptAs::Link {
            self.stores.len()
        } else {
            original.is_copied.into()
        };
        self.stores
            .iter()
            .take(stores)
            .find(|store| store.stamp(form, original.was.id).is_some())
    }

    /// What `original` held before the run, if that is kept: its bytes, or where it led.
    pub fn content_of(&self, original: &Original) -> Option<io::Result<Content>> {
        let id = original.was.id;
        if let Some(store) = self.store_of(original, KeptAs::Copy) {
            return Some(Content::of(
                store.locate(&KeptAs::Copy.name(id)),
                libc::S_IFREG,
            ));
        }
        let store = self
            .store_of(original, KeptAs::Link)
            .filter(|_| !original.is_waived)?;
        Some(Content::of(
            store.locate(&KeptAs::Link.name(id)),
            original.was.kind(),
        ))
    }

    /// Whether the file at `location` holds what `original` did; `None` if that is not kept.
    pub fn has_content_of(
        &self,
        original: &Original,
        location: FileAt,
        found: Stamp,
    ) -> Option<bool> {
        let kept = self.content_of(original)?;
        let was = original.was;
        Some(
            found.kind() == was.kind()
                && (found.size == was.size || !was.has_content())
                && kept
                    .and_then(|kept| kept.is_equal_to(&Content::of(location, was.kind())?))
                    .unwrap_or(false),
        )
    }
}

/// Whether a change was made that guard announced just before it was killed.
fn was_made(record: &Record) -> bool {
    let found = |path| Opener::default().find(path);
    match *record {
        Record::Made { path, .. } => found(path).is_some(),
        Record::Removed(path, id) | Record::Moved { from: path, id, .. } => {
            found(path).is_none_or(|found| found.identity() != (id.inode, id.born))
        }
        _ => false,
    }
}
