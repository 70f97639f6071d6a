//! The names that a run touched, as they are now. Undo goes by this and not by the records alone,
//! which is why it can be repeated, and why it notices later work.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::Path;

use nix::errno::Errno;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::history::History;
use super::shared::{self, Fate, SharedFiles};
use super::span::Span;
use crate::audit::Run;
use crate::undo::files::{Identity, Opener, Stamp};
use crate::undo::format::{Name, NodeId, Original, ROOT, Slot, Tree};

/// A node as it was found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    pub stamp: Stamp,
    /// It has changed since the run, or is not the run's at all.
    pub is_later: bool,
    /// For a file from before the run: how it differs from what it was.
    pub has_other_content: bool,
    pub has_other_access: bool,
    pub has_other_time: bool,
}

impl Observed {
    pub fn differs(&self) -> bool {
        self.has_other_content || self.has_other_access || self.has_other_time
    }
}

#[derive(Default)]
pub struct Comparison {
    /// Its tree says where each node is now.
    pub(crate) history: History,
    pub(crate) observed: FxHashMap<NodeId, Observed>,
    /// What the run renamed or removed.
    moved: FxHashSet<NodeId>,
    /// What the run left, and is gone now.
    pub(crate) vanished: FxHashSet<NodeId>,
    /// Names that the run left, and that were found as other names of the same file.
    found_as_links: Vec<NodeId>,
    /// What lies at a touched name, and has come there since the run.
    pub(crate) foreign: FxHashSet<NodeId>,
    /// The directories that could not be looked into.
    pub(crate) unreadable: Vec<(NodeId, Errno)>,
    pub(crate) shared: SharedFiles,
    /// It is about a turn that is over, and shows what that did even if it has been taken back.
    pub(crate) is_one_turn: bool,
    /// For each file that the run replaced, the node that it left at that name.
    pub(crate) replacements: FxHashMap<NodeId, NodeId>,
    /// Where the run left each text of which it kept a copy.
    pub(crate) text_paths: FxHashMap<NodeId, std::path::PathBuf>,
}

/// A directory that was found at a name, and the nodes that it may be.
type Unidentified = (Name, Slot, Stamp);

impl Comparison {
    pub fn of(run: &Run, span: Span) -> anyhow::Result<Self> {
        let read = || History::read(run, span, run.is_live(), false);
        // A live run may be closing a segment at this very moment.
        Ok(Self {
            is_one_turn: span.end.is_some(),
            ..Self::take(read().or_else(|_| read())?)
        })
    }

    pub(crate) fn take(mut history: History) -> Self {
        let tree = &history.tree;
        let moved: FxHashSet<_> = tree
            .ids()
            .filter(|&node| !tree[node].is_new() && tree[node].is_moved())
            .collect();
        let mut by_identity = FxHashMap::default();
        for &node in &moved {
            if tree[node].is_directory && !tree[node].is_gone() {
                by_identity.extend(history.identities_of(node).map(|identity| (identity, node)));
            }
        }
        let vanished = tree
            .ids()
            .filter(|&node| node != ROOT && tree[node].at.is_some())
            .collect();
        let replacements = moved
            .iter()
            .filter(|&&node| tree[node].is_gone())
            .filter_map(|&node| {
                Some((
                    node,
                    tree.successor(node).filter(|&new| tree[new].is_new())?,
                ))
            })
            .collect();
        let text_paths = tree
            .ids()
            .filter(|&node| {
                !tree[node].is_gone()
                    && history
                        .authorship
                        .finish_of(node)
                        .is_some_and(|it| it.text.is_some())
            })
            .map(|node| (node, tree.path(node)))
            .collect();
        // An undo that was cut off may have left a renamed file under its temporary name.
        for &node in &moved {
            if let Some(Name(directory, name)) = temporary_name(&history.tree, node)
                .filter(|name| history.is_undone && history.tree.slot(name) == Slot::default())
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
        // From here on, a node has a place only once it has been found.
        for node in history.tree.ids().skip(1) {
            history.tree[node].at = None;
        }
        let observed = FxHashMap::with_capacity_and_hasher(history.tree.ids().len(), FxBuildHasher);
        let mut comparison = Self {
            history,
            observed,
            moved,
            vanished,
            replacements,
            text_paths,
            ..Self::default()
        };
        comparison.scan(&by_identity);
        for node in &comparison.found_as_links {
            comparison.vanished.remove(node);
        }
        if !comparison.history.authorship.ignores_others {
            comparison.shared = comparison.find_shared();
        }
        comparison.history.free_identities();
        comparison
    }

    fn find_shared(&self) -> SharedFiles {
        let mut opener = Opener::default();
        let mut resolve = |node| {
            let fate = self.fate_of(node)?;
            let has_chain = self.history.authorship.chains.contains_key(&node);
            (has_chain || !fate.is_as_left)
                .then(|| shared::resolve(&self.history, node, &fate, &mut opener))?
        };
        self.tree()
            .ids()
            .filter_map(|node| Some((node, resolve(node)?)))
            .collect()
    }

    /// `None` unless `node` is a file from before the run, of which something is known.
    fn fate_of(&self, node: NodeId) -> Option<Fate> {
        let tree = self.tree();
        let was = tree
            .original_of(node)
            .filter(|_| !tree[node].is_directory && !self.is_hidden(node))?
            .was;
        let is_vanished = self.vanished.contains(&node);
        let holder = match self.observed.contains_key(&node) {
            true => Some(node),
            false => tree.successor(node).filter(|&new| {
                tree[new].is_new()
                    && !tree[new].is_directory
                    && !(is_vanished && self.was_moved(node))
            }),
        };
        let observed = holder.and_then(|holder| self.observed.get(&holder));
        let writer = self.replacements.get(&node).copied().unwrap_or(node);
        Some(Fate {
            holder: holder.zip(observed.map(|observed| observed.stamp)),
            writer: Some(writer).filter(|_| {
                writer != node
                    || !self.was_moved(node)
                    || self.history.authorship.left(node).is_some()
                    || holder == Some(node)
            }),
            is_as_left: observed.map_or(
                !is_vanished && !self.has_lost_replacement(node),
                |observed| !observed.is_later,
            ),
            has_other_attributes: observed.is_some_and(|observed| {
                (observed.stamp.owner, observed.stamp.group) != (was.owner, was.group)
                    || observed.has_other_access
                        && observed.stamp.mode == was.mode
                        && observed.stamp.identity() == was.identity()
            }),
        })
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.history.tree
    }

    /// A renamed directory is known by its identity. Only when all those are found are the others
    /// told by their place.
    fn scan(&mut self, by_identity: &FxHashMap<Identity, NodeId>) {
        let mut expected: Vec<Vec<_>> = self
            .tree()
            .ids()
            .map(|node| self.take_slots(node))
            .collect();
        let mut waiting = vec![ROOT];
        let mut opener = Opener::default();
        let mut unidentified = VecDeque::new();
        while let Some(directory) = waiting.pop().or_else(|| {
            unidentified
                .pop_front()
                .map(|directory| self.identify_by_name(directory, &mut opener))
        }) {
            let parent = self.tree().path(directory);
            for (name, slot) in expected
                .get_mut(directory as usize)
                .map(std::mem::take)
                .unwrap_or_default()
            {
                let path = parent.join(&*name.1);
                match opener.stamp(&path) {
                    Ok(Some(found)) if found.is_directory() => {
                        let known = self
                            .history
                            .states_of(found)
                            .find_map(|state| by_identity.get(&state.identity()));
                        match known.filter(|&&node| self.tree()[node].is_gone()) {
                            Some(&node) => waiting.push(self.set_found(
                                node,
                                name,
                                found,
                                false,
                                &mut opener,
                                &path,
                            )),
                            None => unidentified.push_back((name, slot, found)),
                        }
                    }
                    Ok(Some(found)) => self.identify_file(name, slot, found, &mut opener, &path),
                    Ok(None) => {}
                    Err(errno) => {
                        self.unreadable.push((directory, errno));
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

    fn identify_by_name(
        &mut self,
        (name, slot, found): Unidentified,
        opener: &mut Opener,
    ) -> NodeId {
        let tree = self.tree();
        let is_free = |&node: &NodeId| tree[node].is_directory && tree[node].is_gone();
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
        let path = tree.path_of(&name);
        let node = node.unwrap_or_else(|| self.add_foreign(true));
        self.set_found(node, name, found, false, opener, &path)
    }

    fn identify_file(
        &mut self,
        name: Name,
        slot: Slot,
        found: Stamp,
        opener: &mut Opener,
        path: &Path,
    ) {
        let history = &self.history;
        let tree = self.tree();
        let is_free = |&node: &NodeId| !tree[node].is_directory && tree[node].is_gone();
        let before = slot.before.filter(is_free);
        let now = slot.now.filter(|&node| !tree[node].is_directory);
        // An undo writes a file only once it is back at its origin, so what lies where the run left
        // it is another.
        let is_half_written =
            |node| slot.before == Some(node) && history.half_written.contains(&node);
        let is_as_left =
            now.is_some_and(|now| is_half_written(now) || history.is_as_left(now, found));
        let mut is_put_back = |original: &Original| {
            let is_equal = opener
                .locate(path)
                .ok()
                .and_then(|location| history.stores.has_content_of(original, location, found));
            is_equal.unwrap_or(found.looks_like(&original.was))
                && found.has_access_of(&original.was)
        };
        let is_same_kind = |node| {
            tree.original_of(node)
                .is_none_or(|original| original.was.kind() == found.kind())
        };
        let fits = |node| is_as_left && is_same_kind(node);
        // What an undo has put back can have the size and time of the file that the run had moved
        // over it.
        let may_have_left = |node: NodeId| history.is_undone && tree[node].origin.is_some();
        let now_free = now.filter(is_free);
        // The strongest evidence comes first: the very file that was here before the run, then the
        // one that the run left, then an equal of the earlier one, and last whatever the run made.
        let node = before
            .filter(|&node| {
                history.is_same_file(node, found) || is_half_written(node) && !is_as_left
            })
            .or(now_free.filter(|&node| {
                fits(node) && !may_have_left(node) || history.is_same_file(node, found)
            }))
            .or_else(|| before.filter(|&node| tree.original_of(node).is_some_and(&mut is_put_back)))
            .or(now_free.filter(|&node| fits(node) || tree[node].is_new()));
        // A file with several names may have been found at another of them already,
        let is_spare_name = node.is_none() && is_as_left;
        // and the run may have put one of them in the place of another.
        let displaced = now.filter(|&now| {
            is_as_left && node.is_some_and(|node| node != now && history.is_same_file(node, found))
        });
        self.found_as_links.extend(displaced);
        let node = node.unwrap_or_else(|| {
            if is_spare_name {
                self.history.tree.add(false)
            } else {
                self.add_foreign(false)
            }
        });
        self.set_found(
            node,
            name,
            found,
            is_spare_name || displaced.is_some(),
            opener,
            path,
        );
    }

    fn add_foreign(&mut self, is_directory: bool) -> NodeId {
        let node = self.history.tree.add(is_directory);
        self.foreign.insert(node);
        node
    }

    /// `is_as_left` says that the run left this very file here, although as another node.
    fn set_found(
        &mut self,
        node: NodeId,
        name: Name,
        stamp: Stamp,
        is_as_left: bool,
        opener: &mut Opener,
        path: &Path,
    ) -> NodeId {
        self.history.tree.attach(node, name);
        let history = &self.history;
        let was_left = self.vanished.remove(&node);
        let is_unchanged = history.half_written.contains(&node)
            || was_left
                && history.is_as_left(node, stamp)
                && !opener
                    .locate(path)
                    .is_ok_and(|location| history.is_edited_unnoticed(node, location, stamp));
        let is_own = is_as_left
            || is_unchanged
            || stamp.is_directory() && history.tree[node].is_new() && was_left;
        let mut observed = Observed {
            stamp,
            is_later: !is_own,
            ..Observed::default()
        };
        if let Some(original) = history.tree.original_of(node) {
            let was = original.was;
            if let Some(attributes) = &original.altered
                && let Ok(location) = opener.locate(path)
            {
                observed.has_other_content = match (original.copy.is_some(), original.is_waived) {
                    (true, _) => {
                        history.stores.has_content_of(original, location, stamp) != Some(true)
                    }
                    (false, is_waived) => {
                        is_waived && (stamp.size, stamp.modified) != (was.size, was.modified)
                    }
                };
                observed.has_other_access = !stamp.has_access_of(&was)
                    || location.attributes().is_ok_and(|now| now != *attributes);
                // Content that somebody has put back since is not worth a conflict over its time.
                observed.has_other_time = !observed.is_later
                    && stamp.has_content()
                    && history
                        .states_of(stamp)
                        .all(|state| state.modified != was.modified);
            } else if history.half_written.contains(&node) {
                observed.has_other_access = true;
            }
            // An undo that was cut off has made the directory again or opened it up, and not given
            // it its mode.
            let is_left_open =
                !was_left && stamp.mode & 0o777 == 0o700 || stamp.mode == was.mode | 0o700;
            observed.is_later &= !(stamp.is_directory() && history.is_undone && is_left_open);
        }
        self.observed.insert(node, observed);
        node
    }

    /// Whether the run replaced the file `node` by another, which somebody has removed or moved.
    pub(crate) fn has_lost_replacement(&self, node: NodeId) -> bool {
        let tree = self.tree();
        self.replacements.get(&node).is_some_and(|&new| {
            self.vanished.contains(&new) && !tree[new].is_directory && !tree[node].is_directory
        }) && tree[node].is_gone()
            && tree.successor(node).is_none()
    }

    /// Whether the run left `node` somewhere other than where it was.
    pub(crate) fn was_moved(&self, node: NodeId) -> bool {
        self.moved.contains(&node)
    }

    /// Whether `node` lies in a directory that could not be looked into, so that nothing is known
    /// of it.
    pub(crate) fn is_hidden(&self, mut node: NodeId) -> bool {
        while !self.unreadable.is_empty() && self.tree()[node].is_gone() {
            let Some(Name(parent, _)) = self.tree()[node].origin else {
                return false;
            };
            if self
                .unreadable
                .iter()
                .any(|&(unreadable, _)| unreadable == parent)
            {
                return true;
            }
            node = parent;
        }
        false
    }

    /// The directories that could not be looked into, and why.
    pub fn unreadable_directories(&self) -> impl Iterator<Item = (std::path::PathBuf, Errno)> {
        self.unreadable
            .iter()
            .map(|&(node, errno)| (self.tree().path(node), errno))
    }
}

/// Where `node` waits during an undo while its origin is taken: in the nearest directory above it
/// that will stay.
pub fn temporary_name(tree: &Tree, node: NodeId) -> Option<Name> {
    let mut directory = tree[node].at.as_ref()?.0;
    while tree[directory].is_new() {
        directory = tree[directory].at.as_ref()?.0;
    }
    // No file has this name by chance, and the next undo can work it out again.
    let was = tree
        .original_of(node)
        .map(|original| original.was)
        .unwrap_or_default();
    let unique = crc32fast::hash(
        &[was.changed as u64, was.id.inode]
            .map(u64::to_le_bytes)
            .concat(),
    );
    Some(Name(
        directory,
        OsStr::new(&format!(".guard-undo-{node}-{unique:08x}")).into(),
    ))
}
