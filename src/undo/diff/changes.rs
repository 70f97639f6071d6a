//! How the touched files differ now from what they were before the run.

use std::io;
use std::path::{Path, PathBuf};

use super::comparison::Comparison;
use super::merge::{Merged, Source};
use super::shared::Shared;
use crate::undo::files::{Content, Opener, Stamp};
use crate::undo::format::{NodeId, Stored};

/// The paths that a command is about, with all under them. Empty for all paths.
#[derive(Default)]
pub struct Selection(pub Vec<PathBuf>);

impl Selection {
    pub fn has(&self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|top| path.starts_with(top))
    }
}

/// A file before the run, or now.
pub struct Side {
    pub path: PathBuf,
    pub(crate) stamp: Stamp,
    held: Held,
}

/// Where a side's content is.
enum Held {
    /// What is kept of this node from before the run.
    Kept(NodeId),
    /// What this node would hold without the run.
    Merged(NodeId),
    /// What the run left, before others changed it.
    Left(Stored),
    InPlace,
}

/// One file that was added, removed, changed or renamed. A directory is listed only if nothing in
/// it stands for it.
pub struct Change {
    pub old: Option<Side>,
    pub new: Option<Side>,
    /// It has changed again since, so that this change may show more than the run did.
    pub is_later: bool,
    /// It lies in the agent's own state.
    pub is_agent_state: bool,
    /// It is an older file in a temporary directory, a cache or build output.
    pub is_scratch: bool,
    /// It was renamed itself, and not just with its directory.
    pub is_renamed: bool,
    pub(crate) may_differ_in_content: bool,
    pub(crate) has_other_access: bool,
}

impl Change {
    /// Its earlier path and its present one, as far as it has them.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.old.iter().chain(&self.new).map(|side| &*side.path)
    }

    /// Its present path, or else its earlier one.
    pub fn path(&self) -> &Path {
        self.new
            .as_ref()
            .or(self.old.as_ref())
            .map_or(Path::new("/"), |side| &side.path)
    }
}

impl Comparison {
    /// In the order of their paths.
    pub fn changes(&self, selection: &Selection) -> Vec<Change> {
        let tree = self.tree();
        let added = tree
            .present()
            .into_iter()
            .filter(|&node| self.is_added(node));
        let holders: rustc_hash::FxHashSet<_> = self
            .shared
            .values()
            .filter_map(|shared| shared.holder)
            .collect();
        // What the run made is its change even if somebody has removed it since.
        let replacing: rustc_hash::FxHashSet<_> = self.replacements.values().collect();
        let removed_since = self.vanished.iter().copied().filter(|node| {
            tree[*node].is_new()
                && self.text_paths.contains_key(node)
                && !replacing.contains(node)
                && self.is_one_turn
        });
        let added = added
            .filter(|node| !holders.contains(node))
            .chain(removed_since)
            .map(|node| self.change(None, Some(node)));
        let old = tree
            .earlier()
            .into_iter()
            .filter_map(|node| self.change_to(node));
        let mut changes: Vec<_> = old
            .chain(added)
            .filter(|change| change.paths().any(|path| selection.has(path)))
            .collect();
        // In place, to spare memory. Of two changes at one path, the removal comes first.
        changes.sort_unstable_by(|one, other| {
            (one.path().as_os_str(), one.new.is_some())
                .cmp(&(other.path().as_os_str(), other.new.is_some()))
        });
        changes
    }

    /// How many files of the user's have changed.
    pub fn count_changed(&self, selection: &Selection) -> u64 {
        self.changes(selection)
            .iter()
            .filter(|change| !change.is_agent_state)
            .count() as u64
    }

    /// When the first of its turns began, if it has any.
    pub fn began(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_nanosecond(self.history.turn_began?.into()).ok()
    }

    /// How many files the run made in temporary directories, caches and build output, where it gets
    /// no record.
    pub fn unrecorded(&self) -> u64 {
        self.history.unrecorded.max(0) as u64
    }

    /// Whether the run made `node`, and nothing else in the list of changes stands for it.
    fn is_added(&self, node: NodeId) -> bool {
        self.tree()[node].is_new()
            && self.replaced_by(node).is_none()
            && !self.foreign.contains(&node)
            && self.tree()[node].slots.is_empty()
    }

    fn change_to(&self, node: NodeId) -> Option<Change> {
        let tree = self.tree();
        tree[node].original.filter(|_| !self.is_hidden(node))?;
        if let Some(change) = self
            .shared
            .get(&node)
            .and_then(|shared| self.shared_change(node, shared))
        {
            return change;
        }
        let Some(observed) = self.observed.get(&node) else {
            // Others have removed or replaced what the run left.
            let writer = self.replacements.get(&node).copied().unwrap_or(node);
            if self.vanished.contains(&writer) && self.text_paths.contains_key(&writer) {
                return Some(self.change(Some(node), Some(writer)));
            }
            let new = tree
                .successor(node)
                .filter(|&new| self.replaced_by(new) == Some(node));
            // What the run never changed, and somebody has removed since, is not the run's doing.
            let is_the_runs =
                !self.vanished.contains(&node) || tree.original_of(node)?.copy.is_some();
            return (tree[node].slots.is_empty() && is_the_runs)
                .then(|| self.change(Some(node), new));
        };
        let differs = tree[node].is_moved()
            || observed.has_other_content
            || observed.has_other_access
            || self.history.authorship.chains.contains_key(&node);
        if !differs && self.history.authorship.adopted.contains(&node) {
            return Some(Change {
                is_later: true,
                ..self.change(None, Some(node))
            });
        }
        (differs || observed.is_later && self.is_one_turn && self.left_side(node).is_some())
            .then(|| self.change(Some(node), Some(node)))
    }

    /// For a file that others wrote too, the change from what it would be without the run. `None`
    /// if that is not known, or the state that the run left shows it better.
    fn shared_change(&self, node: NodeId, shared: &Shared) -> Option<Option<Change>> {
        let Merged {
            source,
            mode,
            is_partial: false,
        } = shared.merged.as_ref()?
        else {
            return None;
        };
        let writer = self.replacements.get(&node).copied().unwrap_or(node);
        if self.is_one_turn
            && !self.history.authorship.chains.contains_key(&node)
            && self.left_side(writer).is_some()
        {
            return None;
        }
        let mut change = self.change(Some(node), shared.holder);
        change.new = shared.holder.and_then(|holder| self.present_side(holder));
        change.is_later = false;
        change.has_other_access = false;
        change.may_differ_in_content = *source != Source::Present;
        let old = change.old.as_mut()?;
        old.held = Held::Merged(node);
        old.stamp.mode = *mode;
        let has_other_mode = change
            .new
            .as_ref()
            .is_some_and(|new| new.stamp.mode != *mode);
        Some(
            (change.may_differ_in_content || change.is_renamed || has_other_mode).then_some(change),
        )
    }

    fn left_side(&self, node: NodeId) -> Option<Side> {
        let finish = self.history.authorship.finish_of(node)?;
        Some(Side {
            path: self.text_paths.get(&node)?.clone(),
            stamp: finish.stamp,
            held: Held::Left(finish.text?),
        })
    }

    fn present_side(&self, node: NodeId) -> Option<Side> {
        Some(Side {
            path: self.tree().path(node),
            stamp: self.observed.get(&node)?.stamp,
            held: Held::InPlace,
        })
    }

    /// The removed file whose name the new file `node` has.
    fn replaced_by(&self, node: NodeId) -> Option<NodeId> {
        let tree = self.tree();
        let old = tree.predecessor(node)?;
        let kind = tree.original_of(old)?.was.kind();
        (tree[node].is_new()
            && tree[old].is_gone()
            && self.observed.get(&node)?.stamp.kind() == kind)
            .then_some(old)
    }

    fn change(&self, old: Option<NodeId>, new: Option<NodeId>) -> Change {
        let tree = self.tree();
        let observed = new.and_then(|node| self.observed.get(&node));
        let is_vanished = old
            .iter()
            .chain(&new)
            .any(|node| self.vanished.contains(node));
        let is_later = observed.map_or(is_vanished, |it| it.is_later);
        let left = new
            .filter(|_| is_later)
            .and_then(|node| self.left_side(node));
        let has_chain = old.is_some_and(|node| self.history.authorship.chains.contains_key(&node));
        let original = old.and_then(|node| tree.original_of(node));
        let mut change = Change {
            is_later: is_later && left.is_none() || has_chain,
            is_agent_state: false,
            is_scratch: original.is_some_and(|original| original.is_scratch),
            is_renamed: old == new
                && old.is_some_and(|node| tree[node].is_moved() && self.was_moved(node)),
            may_differ_in_content: old != new
                || has_chain
                || observed.is_some_and(|it| it.has_other_content)
                || left.is_some() && original.is_some_and(|original| original.copy.is_some()),
            has_other_access: left.is_none() && observed.is_some_and(|it| it.has_other_access),
            old: old.zip(original).map(|(node, original)| Side {
                path: tree.origin_path(node),
                stamp: original.was,
                held: Held::Kept(node),
            }),
            new: left.or_else(|| self.present_side(new?)),
        };
        let is_agent_state = change
            .paths()
            .all(|path| self.history.agent_state.contains_key(path));
        change.is_agent_state = is_agent_state;
        change
    }

    /// What the two sides hold. A side that does not exist holds nothing.
    pub(super) fn contents(&self, change: &Change) -> io::Result<[Content; 2]> {
        Ok([
            self.content(change.old.as_ref())?,
            self.content(change.new.as_ref())?,
        ])
    }

    fn content(&self, side: Option<&Side>) -> io::Result<Content> {
        let Some(side) = side.filter(|side| side.stamp.has_content()) else {
            return Ok(Content::Bytes(Vec::new()));
        };
        let stores = &self.history.stores;
        let content = match side.held {
            Held::Kept(node) => self
                .tree()
                .original_of(node)
                .and_then(|original| stores.content_of(original)),
            Held::Merged(node) => {
                let merged = self
                    .shared
                    .get(&node)
                    .and_then(|shared| shared.merged.as_ref());
                merged.map(|merged| merged.source.content(&self.history))
            }
            Held::Left(text) => Some(stores.read(text, side.stamp.id)),
            Held::InPlace => Some(Content::of(
                Opener::default().locate(&side.path)?,
                side.stamp.kind(),
            )),
        };
        content.ok_or(io::Error::other("its earlier content was not kept"))?
    }
}
