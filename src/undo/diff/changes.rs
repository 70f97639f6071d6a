//! How the touched files differ now from what they were before the run.

use std::io;
use std::path::{Path, PathBuf};

use super::comparison::Comparison;
use crate::undo::files::content::Content;
use crate::undo::files::opener::Opener;
use crate::undo::files::stamp::Stamp;
use crate::undo::format::tree::{NodeId, ROOT};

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
    node: NodeId,
}

/// One file that was added, removed, changed or renamed. A directory is listed only if nothing in it stands for it.
pub struct Change {
    pub old: Option<Side>,
    pub new: Option<Side>,
    /// It has changed again since the run.
    pub is_later: bool,
    /// It was renamed itself, and not just with its directory.
    pub is_renamed: bool,
    pub(crate) may_differ_in_content: bool,
    pub(crate) has_other_access: bool,
}

impl Change {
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
        let new = tree
            .walk(ROOT, |slot| slot.now)
            .into_iter()
            .filter(|&node| tree[node].origin.is_none());
        let added = new.filter(|&node| {
            self.replaced_by(node).is_none()
                && !self.foreign.contains(&node)
                && tree[node].slots.is_empty()
        });
        let added = added.map(|node| self.change(None, Some(node)));
        let old = tree
            .walk(ROOT, |slot| slot.before)
            .into_iter()
            .filter_map(|node| self.change_to(node));
        let is_selected = |change: &Change| {
            change
                .old
                .iter()
                .chain(&change.new)
                .any(|side| selection.has(&side.path))
        };
        let mut changes: Vec<_> = old.chain(added).filter(is_selected).collect();
        // In place, to spare memory. Of two changes at one path, the removal comes first.
        let order =
            |one: &Change, other: &Change| one.path().as_os_str().cmp(other.path().as_os_str());
        changes.sort_unstable_by(|one, other| {
            order(one, other).then(one.new.is_some().cmp(&other.new.is_some()))
        });
        changes
    }

    fn change_to(&self, node: NodeId) -> Option<Change> {
        let (tree, origin) = (self.tree(), self.tree()[node].origin.as_ref()?);
        tree[node].original.filter(|_| !self.is_hidden(node))?;
        let Some(observed) = self.observed.get(&node) else {
            let new = tree
                .slot(origin)
                .now
                .filter(|&new| self.replaced_by(new) == Some(node));
            // What the run never changed, and somebody has removed since, is not the run's doing.
            let is_the_runs = !self.vanished.contains(&node) || tree.original_of(node)?.is_copied;
            return (tree[node].slots.is_empty() && is_the_runs)
                .then(|| self.change(Some(node), new));
        };
        let differs = tree[node].at.as_ref() != Some(origin)
            || observed.has_other_content
            || observed.has_other_access;
        differs.then(|| self.change(Some(node), Some(node)))
    }

    /// The removed file whose name the new file `node` has.
    fn replaced_by(&self, node: NodeId) -> Option<NodeId> {
        let tree = self.tree();
        let old = tree.slot(tree[node].at.as_ref()?).before?;
        let kind = tree.original_of(old)?.was.kind();
        (tree[node].origin.is_none()
            && tree[old].at.is_none()
            && self.observed.get(&node)?.stamp.kind() == kind)
            .then_some(old)
    }

    fn change(&self, old: Option<NodeId>, new: Option<NodeId>) -> Change {
        let (tree, observed) = (self.tree(), new.and_then(|node| self.observed.get(&node)));
        let side = |node, path, stamp: Option<Stamp>| stamp.map(|stamp| Side { path, stamp, node });
        Change {
            is_later: observed.map_or(
                old.is_some_and(|node| self.vanished.contains(&node)),
                |observed| observed.is_later,
            ),
            is_renamed: old == new && old.is_some_and(|node| tree[node].at != tree[node].origin),
            may_differ_in_content: old != new
                || observed.is_some_and(|observed| observed.has_other_content),
            has_other_access: observed.is_some_and(|observed| observed.has_other_access),
            old: old.and_then(|node| {
                side(
                    node,
                    tree.origin_path(node),
                    tree.original_of(node).map(|original| original.was),
                )
            }),
            new: new.and_then(|node| {
                side(
                    node,
                    tree.path(node),
                    observed.map(|observed| observed.stamp),
                )
            }),
        }
    }

    /// What the two sides hold. A side that does not exist holds nothing.
    pub(crate) fn contents(
        &self,
        change: &Change,
        opener: &mut Opener,
    ) -> io::Result<[Content; 2]> {
        let holds = |side: &&Side| side.stamp.has_content();
        let old = change.old.as_ref().filter(holds).map(|side| {
            let kept = self
                .tree()
                .original_of(side.node)
                .and_then(|original| self.history.content_of(original));
            kept.unwrap_or_else(|| Err(io::Error::other("its earlier content was not kept")))
        });
        let new = change
            .new
            .as_ref()
            .filter(holds)
            .map(|side| Content::of(opener.locate(&side.path)?, side.stamp.kind()));
        let or_nothing = |content: Option<io::Result<Content>>| {
            content.unwrap_or_else(|| Ok(Content::Bytes(Vec::new())))
        };
        Ok([or_nothing(old)?, or_nothing(new)?])
    }
}
