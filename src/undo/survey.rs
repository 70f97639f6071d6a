//! The names that a run touched, as they are now. Undo goes by this and not by the records alone, which is why it can
//! be repeated, and why it notices later work.

use std::ffi::OsStr;
use std::path::Path;

use nix::errno::Errno;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::history::History;
use super::reach::Reach;
use super::stamp::{Identity, Stamp};
use super::tree::{Name, NodeId, Original, ROOT, Slot, Tree};
use crate::audit::Run;

/// A node as it was found.
#[derive(Clone, Copy, Debug)]
pub struct Sight {
    pub stamp: Stamp,
    /// It has changed since the run, or is not the run's at all.
    pub is_later: bool,
    /// For a file from before the run: how it differs from what it was.
    pub has_other_content: bool,
    pub has_other_access: bool,
    pub has_other_time: bool,
}

impl Sight {
    pub fn differs(&self) -> bool {
        self.has_other_content || self.has_other_access || self.has_other_time
    }
}

pub struct Survey {
    /// Its tree says where each node is now.
    pub(super) history: History,
    pub(super) sights: FxHashMap<NodeId, Sight>,
    /// What the run renamed or removed.
    moved: FxHashSet<NodeId>,
    /// What the run left, and is gone now.
    pub(super) vanished: FxHashSet<NodeId>,
    /// Names that the run left, and that were found as other names of the same file.
    stood_in_for: Vec<NodeId>,
    /// What lies at a touched name, and has come there since the run.
    pub(super) strangers: FxHashSet<NodeId>,
    /// The directories that could not be looked into.
    pub(super) closed: Vec<(NodeId, Errno)>,
}

/// A directory that was found at a name, and the nodes that it may be.
type Doubt = (Name, Slot, Stamp);

impl Survey {
    pub fn of(run: &Run) -> anyhow::Result<Self> {
        Ok(Self::take(History::read(run, run.is_live())?))
    }

    pub(super) fn take(mut history: History) -> Self {
        let tree = &history.tree;
        let moved: FxHashSet<_> = tree
            .ids()
            .filter(|&node| tree[node].home.is_some() && tree[node].at != tree[node].home)
            .collect();
        let directories = moved
            .iter()
            .filter(|&&node| tree[node].is_directory && tree[node].at.is_some());
        let by_identity: FxHashMap<Identity, NodeId> = directories
            .flat_map(|&node| {
                history
                    .identities_of(node)
                    .map(move |identity| (identity, node))
            })
            .collect();
        let vanished = tree
            .ids()
            .filter(|&node| node != ROOT && tree[node].at.is_some())
            .collect();
        for &node in &moved {
            if let Some(Name(directory, name)) =
                parking_for(&history.tree, node).filter(|_| history.is_undone)
            {
                history.tree[directory].slots.insert(
                    name,
                    Slot {
                        before: None,
                        now: Some(node),
                    },
                );
            }
        }
        history
            .tree
            .ids()
            .skip(1)
            .for_each(|node| history.tree[node].at = None);
        let sights = FxHashMap::with_capacity_and_hasher(history.tree.ids().len(), FxBuildHasher);
        let mut survey = Self {
            history,
            sights,
            moved,
            vanished,
            stood_in_for: Vec::new(),
            strangers: FxHashSet::default(),
            closed: Vec::new(),
        };
        survey.look_around(&by_identity);
        survey
            .stood_in_for
            .iter()
            .for_each(|node| _ = survey.vanished.remove(node));
        survey.history.end_survey();
        survey
    }

    pub(super) fn tree(&self) -> &Tree {
        &self.history.tree
    }

    /// A renamed directory is known by its identity. Only when all those are found are the others told by their place.
    fn look_around(&mut self, by_identity: &FxHashMap<Identity, NodeId>) {
        let mut expected: Vec<Vec<_>> = self
            .tree()
            .ids()
            .map(|node| self.take_slots(node))
            .collect();
        let (mut waiting, mut doubts, mut reach) = (
            vec![ROOT],
            std::collections::VecDeque::<Doubt>::new(),
            Reach::default(),
        );
        while let Some(directory) = waiting.pop().or_else(|| {
            doubts
                .pop_front()
                .map(|doubt| self.tell_by_place(doubt, &mut reach))
        }) {
            let parent = self.tree().path(directory);
            for (name, slot) in expected
                .get_mut(directory as usize)
                .map(std::mem::take)
                .unwrap_or_default()
            {
                let path = parent.join(&*name.1);
                match reach.stamp(&path) {
                    Ok(Some(found)) if found.is_directory() => {
                        let known = self
                            .history
                            .states_of(found)
                            .find_map(|state| by_identity.get(&state.identity()));
                        match known.filter(|&&node| self.tree()[node].at.is_none()) {
                            Some(&node) => waiting.push(self.place(
                                node,
                                name,
                                found,
                                false,
                                (&mut reach, &path),
                            )),
                            None => doubts.push_back((name, slot, found)),
                        }
                    }
                    Ok(Some(found)) => self.tell_file(name, slot, found, &mut reach, &path),
                    Ok(None) => {}
                    Err(errno) => {
                        self.closed.push((directory, errno));
                        break;
                    }
                }
            }
        }
    }

    /// Empties a directory's slots, and returns them as they were.
    fn take_slots(&mut self, directory: NodeId) -> Vec<(Name, Slot)> {
        let slots = &mut self.history.tree[directory].slots;
        let taken = slots
            .iter()
            .map(|(name, slot)| (Name(directory, name.clone()), *slot))
            .collect();
        slots.retain(|_, slot| slot.before.is_some());
        slots.values_mut().for_each(|slot| slot.now = None);
        taken
    }

    fn tell_by_place(&mut self, (name, slot, found): Doubt, reach: &mut Reach) -> NodeId {
        let tree = self.tree();
        let is_free = |&node: &NodeId| tree[node].is_directory && tree[node].at.is_none();
        // If the run removed what was here, then only an undo has put a directory back.
        let is_back = |&node: &NodeId| {
            !self.vanished.contains(&node)
                && slot
                    .now
                    .filter(is_free)
                    .is_none_or(|now| self.history.is_made_again(node, now, found))
        };
        let node = slot
            .before
            .filter(is_back)
            .filter(is_free)
            .or(slot.now.filter(is_free));
        let path = tree.path(name.0).join(&*name.1);
        let node = node.unwrap_or_else(|| self.stranger(true));
        self.place(node, name, found, false, (reach, &path))
    }

    fn tell_file(&mut self, name: Name, slot: Slot, found: Stamp, reach: &mut Reach, path: &Path) {
        let (history, tree) = (&self.history, self.tree());
        let is_free = |&node: &NodeId| !tree[node].is_directory && tree[node].at.is_none();
        let (before, now) = (
            slot.before.filter(is_free),
            slot.now.filter(|&node| !tree[node].is_directory),
        );
        // An undo writes a file only once it is home, so what lies where the run left it is another.
        let is_half_written =
            |node| slot.before == Some(node) && history.half_written.contains(&node);
        let is_as_left =
            now.is_some_and(|now| is_half_written(now) || history.is_as_left(now, found));
        let mut is_put_back = |original: &Original| {
            let is_equal = reach
                .spot(path)
                .ok()
                .and_then(|spot| history.has_content_of(original, spot, found));
            is_equal.unwrap_or(found.looks_like(&original.was))
                && found.has_access_of(&original.was)
        };
        let is_same_kind = |node| {
            tree.original_of(node)
                .is_none_or(|original| original.was.kind() == found.kind())
        };
        let fits = |node| is_as_left && is_same_kind(node);
        // What an undo has put back can have the size and time of the file that the run had moved over it.
        let may_have_left = |node: NodeId| history.is_undone && tree[node].home.is_some();
        let now_free = now.filter(is_free);
        let node = before
            .filter(|&node| {
                history.is_same_file(node, found) || is_half_written(node) && !is_as_left
            })
            .or(now_free.filter(|&node| {
                fits(node) && !may_have_left(node) || history.is_same_file(node, found)
            }))
            .or_else(|| before.filter(|&node| tree.original_of(node).is_some_and(&mut is_put_back)))
            .or(now_free.filter(|&node| fits(node) || tree[node].home.is_none()));
        // A file with several names may have been found at another of them already,
        let is_spare_name = node.is_none() && is_as_left;
        // and the run may have put one of them in the place of another.
        let displaced = now.filter(|&now| {
            is_as_left && node.is_some_and(|node| node != now && history.is_same_file(node, found))
        });
        self.stood_in_for.extend(displaced);
        let node = node.unwrap_or_else(|| {
            if is_spare_name {
                self.history.tree.add(false)
            } else {
                self.stranger(false)
            }
        });
        self.place(
            node,
            name,
            found,
            is_spare_name || displaced.is_some(),
            (reach, path),
        );
    }

    fn stranger(&mut self, is_directory: bool) -> NodeId {
        let node = self.history.tree.add(is_directory);
        self.strangers.insert(node);
        node
    }

    /// `is_as_left` says that the run left this very file here, although as another node.
    fn place(
        &mut self,
        node: NodeId,
        name: Name,
        stamp: Stamp,
        is_as_left: bool,
        (reach, path): (&mut Reach, &Path),
    ) -> NodeId {
        self.history.tree.attach(node, name);
        let (history, was_left) = (&self.history, self.vanished.remove(&node));
        let is_unchanged =
            history.half_written.contains(&node) || was_left && history.is_as_left(node, stamp);
        let is_own = is_as_left
            || is_unchanged
            || stamp.is_directory() && history.tree[node].home.is_none() && was_left;
        let mut sight = Sight {
            stamp,
            is_later: !is_own,
            has_other_content: false,
            has_other_access: false,
            has_other_time: false,
        };
        if let Some(original) = history.tree.original_of(node) {
            let was = original.was;
            if let Some(attributes) = &original.altered
                && let Ok(spot) = reach.spot(path)
            {
                sight.has_other_content = match (original.is_copied, original.is_waived) {
                    (true, _) => history.has_content_of(original, spot, stamp) != Some(true),
                    (false, is_waived) => {
                        is_waived && (stamp.size, stamp.modified) != (was.size, was.modified)
                    }
                };
                sight.has_other_access = !stamp.has_access_of(&was)
                    || spot.attributes().is_ok_and(|now| now != *attributes);
                // Content that somebody has put back since is not worth a conflict over its time.
                sight.has_other_time = !sight.is_later
                    && stamp.has_content()
                    && history
                        .states_of(stamp)
                        .all(|state| state.modified != was.modified);
            } else if history.half_written.contains(&node) {
                sight.has_other_access = true;
            }
            // An undo that was cut off has made the directory again or opened it up, and not given it its mode.
            let is_left_open =
                !was_left && stamp.mode & 0o777 == 0o700 || stamp.mode == was.mode | 0o700;
            sight.is_later &= !(stamp.is_directory() && history.is_undone && is_left_open);
        }
        self.sights.insert(node, sight);
        node
    }

    /// Whether the run left `node` somewhere other than where it was.
    pub(super) fn was_moved(&self, node: NodeId) -> bool {
        self.moved.contains(&node)
    }

    /// Whether `node` lies in a directory that could not be looked into, so that nothing is known of it.
    pub(super) fn is_hidden(&self, mut node: NodeId) -> bool {
        while !self.closed.is_empty() && self.tree()[node].at.is_none() {
            let Some(Name(parent, _)) = self.tree()[node].home else {
                return false;
            };
            if self.closed.iter().any(|&(closed, _)| closed == parent) {
                return true;
            }
            node = parent;
        }
        false
    }

    /// The directories that could not be looked into, and why.
    pub fn closed_directories(&self) -> impl Iterator<Item = (std::path::PathBuf, Errno)> {
        self.closed
            .iter()
            .map(|&(node, errno)| (self.tree().path(node), errno))
    }
}

/// Where `node` waits during an undo while its home is taken: in the nearest directory above it that will stay.
pub fn parking_for(tree: &Tree, node: NodeId) -> Option<Name> {
    let mut directory = tree[node].at.as_ref()?.0;
    while tree[directory].home.is_none() {
        directory = tree[directory].at.as_ref()?.0;
    }
    Some(Name(
        directory,
        OsStr::new(&format!(".guard-undo-{node}")).into(),
    ))
}
