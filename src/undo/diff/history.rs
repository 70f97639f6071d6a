//! A run's journal, or some segments of it, read back.

use std::io;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::authorship::Authorship;
use super::span::Span;
use super::stores::Stores;
use crate::audit::Run;
use crate::undo::capture::finish::stat_touched;
use crate::undo::files::{FileAt, Identity, Opener, Stamp, digest, git};
use crate::undo::format::{
    Extent, JournalFile, NodeId, Original, Record, Status, Store, Tree, Unfinished, journal_file,
    missing,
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
    pub authorship: Authorship,
    pub stores: Stores,
    /// The git indexes that have staged what the run left staged, as they are now.
    refreshed: FxHashMap<NodeId, Stamp>,
    /// The identity that each node had when it was last renamed.
    moved: FxHashMap<NodeId, Identity>,
    /// The names in the agent's own state, and whether each is its login.
    pub agent_state: FxHashMap<PathBuf, bool>,
    /// When the first segment began. Version 1 does not say.
    start: Option<i64>,
    /// When the first turn began.
    pub turn_began: Option<i64>,
    /// What changed after this time is not the run's work.
    end: i64,
    has_ended: bool,
    /// The last segment's journal, if guard was killed and no undo has begun.
    unclosed: Option<(PathBuf, Extent)>,
    has_many_segments: bool,
    /// How many more files there are that the run made without a record.
    pub unrecorded: i64,
    /// The run wrote build output.
    pub has_built: bool,
    /// An undo has begun on it before, and is no part of its history.
    pub is_undone: bool,
    /// The nodes that such undos were writing when they were cut off.
    pub half_written: Vec<NodeId>,
    /// For each file that a later undo left, what it was then and the state that it stands for; the
    /// latest first.
    restored: Vec<FxHashMap<Identity, (Stamp, Stamp)>>,
}

impl History {
    /// With `is_live`, the last segment may still grow. With `force`, all that others wrote during
    /// the run counts as the run's.
    pub fn read(run: &Run, span: Span, is_live: bool, force: bool) -> anyhow::Result<Self> {
        anyhow::ensure!(
            !Store::off_path(run).exists(),
            "run {} changed files, but kept no undo data (undo under [records])",
            run.id
        );
        let progress = Unfinished::read(run);
        let segments = span.segments(run);
        let mut history = Self {
            end: i64::MAX,
            is_undone: progress.is_some(),
            half_written: progress.unwrap_or_default(),
            has_many_segments: segments.len() > 1,
            stores: Stores::of(run),
            ..Self::default()
        };
        history.authorship.ignores_others = force;
        for segment in segments {
            history.read_segment(run, segment, is_live)?;
        }
        history.find_refreshed_indexes();
        for undo in run.later_ones()?.iter().filter(|later| later.is_undo()) {
            let mut restored = FxHashMap::default();
            let note = |record: &Record| {
                if let Record::Restored { now, was } = *record {
                    restored.insert(now.identity(), (now, was));
                }
            };
            journal_file::read(&undo.restored_path(), false, |_| false, note)?;
            history.restored.push(restored);
            history.stores.add_undo(undo);
        }
        Ok(history)
    }

    fn read_segment(&mut self, run: &Run, segment: u32, is_live: bool) -> anyhow::Result<()> {
        let path = Store::journal_path(run, segment);
        self.tree.segment = segment;
        self.has_ended = false;
        let Some(extent) =
            journal_file::read(&path, !is_live, was_made, |record| self.apply(record))?
        else {
            return if is_live {
                Ok(())
            } else {
                missing(run, segment)
            };
        };
        self.unrecorded += extent.unrecorded;
        let is_unclosed = !self.has_ended && !is_live && !self.is_undone;
        self.unclosed = is_unclosed.then_some((path, extent));
        // Files get their times from a clock that lags a little.
        let lifelines = [segment, 0]
            .into_iter()
            .map(|segment| Store::lifeline_path(run, segment));
        let death = || lifelines.into_iter().find_map(|path| path.metadata().ok());
        self.end = match (self.has_ended, is_live) {
            (true, _) => extent.time,
            (false, true) => i64::MAX,
            (false, false) => death()
                .and_then(|death| {
                    death
                        .modified()
                        .ok()?
                        .duration_since(std::time::UNIX_EPOCH)
                        .ok()
                })
                .map(|death| (death.as_nanos() as i64).saturating_add(AFTER_DEATH))
                .filter(|&death| death > extent.time)
                .unwrap_or(extent.time.saturating_add(AFTER_LAST_CHANGE)),
        };
        Ok(())
    }

    /// Notes what a killed run left, as its guard would have. Times tell that from later work only
    /// until an undo has touched the files.
    pub fn close_killed_run(&self) -> io::Result<()> {
        let Some((path, extent)) = &self.unclosed else {
            return Ok(());
        };
        let mut journal_file = JournalFile::resume(path, extent)?;
        stat_touched(&self.tree, |node, path, found, _| {
            let is_the_runs = |found| !self.is_born_later(found) && self.is_as_left(node, found);
            if self.authorship.left(node).is_none() && found.is_some_and(is_the_runs) {
                journal_file.append(&Record::Left(path, found), Status::Done)?;
            }
            Ok(())
        })
    }

    fn apply(&mut self, record: &Record) {
        self.authorship.apply(&mut self.tree, record);
        match *record {
            Record::Began {
                time, turn_began, ..
            } => self.begin(time, turn_began),
            Record::Rewinding(rewind) => self.begin(rewind.time, rewind.time),
            Record::Moved { to, id, .. } => {
                let original = self
                    .tree
                    .node_at(to)
                    .filter(|&node| !self.tree[node].is_new());
                self.moved
                    .extend(original.map(|node| (node, (id.inode, id.born))));
            }
            Record::AgentState(path, is_login) => {
                _ = self.agent_state.insert(path.to_owned(), is_login)
            }
            Record::Ended { has_built } => {
                self.has_built |= has_built;
                self.has_ended = true;
            }
            _ => {}
        }
    }

    fn begin(&mut self, time: i64, turn_began: i64) {
        self.start.get_or_insert(time);
        self.turn_began.get_or_insert(turn_began);
    }

    fn find_refreshed_indexes(&mut self) {
        let mut opener = Opener::default();
        for (path, &digest) in &self.authorship.staged {
            let staged = opener
                .locate(path)
                .ok()
                .and_then(|location| git::staged(path, location));
            let now = opener.find(path).filter(|_| staged == Some(digest));
            self.refreshed.extend(self.tree.node_at(path).zip(now));
        }
    }

    /// Frees what only a comparison needs to tell the nodes apart.
    pub fn free_identities(&mut self) {
        self.moved = FxHashMap::default();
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
        let left = self.authorship.left(node).map(|left| left.identity());
        [first, self.moved.get(&node).copied(), left]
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
        let is_the_runs = |state: Stamp| match self.authorship.left(now) {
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
            || !self.authorship.rules_out(node, found)
                && self
                    .states_of(found)
                    .any(|state| match self.authorship.left(node) {
                        Some(left) => self.matches(state, left),
                        None => self.is_from_killed_run(node, state),
                    })
    }

    fn matches(&self, state: Stamp, left: Stamp) -> bool {
        if state.is_directory() {
            // An undo has to open up a directory that the run locked.
            return state.looks_like(&left)
                || state.looks_like(&Stamp {
                    mode: left.mode | 0o700,
                    ..left
                });
        }
        // Renaming or linking a file counts as a change of its status, and an undo does both.
        let is_explained = self.is_undone || self.has_many_segments && state.links != left.links;
        state.looks_like(&left)
            && (state.changed == left.changed || is_explained || !state.has_content())
    }

    /// For a node of which no record says what the run left.
    fn is_from_killed_run(&self, node: NodeId, state: Stamp) -> bool {
        if !self.tree[node].is_new() && !state.is_directory() && self.is_born_later(state)
            || self.authorship.has_finished_otherwise(node, state)
        {
            return false;
        }
        !state.has_content()
            || state.changed <= self.end
            || self.is_undone && state.modified <= self.end
    }

    /// Whether the file has the stamp that the run left, but another text. Two writes within one
    /// tick of the clock can do that, and so can a mapping.
    pub fn is_edited_unnoticed(&self, node: NodeId, location: FileAt, found: Stamp) -> bool {
        let finish = self
            .authorship
            .finish_of(node)
            .filter(|finish| finish.stamp == found && !self.is_undone);
        finish.and_then(|finish| finish.text).is_some_and(|text| {
            location
                .read()
                .and_then(|file| digest(&file))
                .is_ok_and(|now| now != text.blob.digest)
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

    /// The same, since the run's first change.
    pub fn is_written_since_start(&self, found: Stamp) -> bool {
        self.states_of(found)
            .all(|state| state.modified > self.start.unwrap_or(self.end))
    }

    /// Whether the removed `original` lives on under a name that the run never saw, and somebody
    /// else has written it there.
    pub fn is_written_elsewhere(&self, original: &Original) -> bool {
        let was = original.was;
        let left = self
            .authorship
            .finish_by_identity(was.identity())
            .map(|finish| finish.stamp);
        self.stores.link_of(original).is_some_and(|(_, kept)| {
            let is_later = left.map_or(kept.modified > self.end, |left| {
                left.modified != kept.modified
            });
            kept.links > 1 && is_later && kept.modified != was.modified
        })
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
