//! How the touched files differ now from what they were before the run.

use std::io;
use std::path::{Path, PathBuf};

use super::comparison::Comparison;
use crate::undo::files::{Content, Opener, Stamp};
use crate::undo::format::NodeId;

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

/// One file that was added, removed, changed or renamed. A directory is listed only if nothing in
/// it stands for it.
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
        let added = added.map(|node| self.change(None, Some(node)));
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
        let Some(observed) = self.observed.get(&node) else {
            let new = tree
                .successor(node)
                .filter(|&new| self.replaced_by(new) == Some(node));
            // What the run never changed, and somebody has removed since, is not the run's doing.
            let is_the_runs = !self.vanished.contains(&node) || tree.original_of(node)?.is_copied;
            return (tree[node].slots.is_empty() && is_the_runs)
                .then(|| self.change(Some(node), new));
        };
        let differs =
            tree[node].is_moved() || observed.has_other_content || observed.has_other_access;
        differs.then(|| self.change(Some(node), Some(node)))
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
        let is_vanished = old.is_some_and(|node| self.vanished.contains(&node));
        Change {
            is_later: observed.map_or(is_vanished, |it| it.is_later),
            is_renamed: old == new && old.is_some_and(|node| tree[node].is_moved()),
            may_differ_in_content: old != new || observed.is_some_and(|it| it.has_other_content),
            has_other_access: observed.is_some_and(|it| it.has_other_access),
            old: old.and_then(|node| {
                Some(Side {
                    path: tree.origin_path(node),
                    stamp: tree.original_of(node)?.was,
                    node,
                })
            }),
            new: new.and_then(|node| {
                Some(Side {
                    path: tree.path(node),
                    stamp: observed?.stamp,
                    node,
                })
            }),
        }
    }

    /// What the two sides hold. A side that does not exist holds nothing.
    pub(super) fn contents(&self, change: &Change) -> io::Result<[Content; 2]> {
        let mut contents = [Content::Bytes(Vec::new()), Content::Bytes(Vec::new())];
        if let Some(old) = &change.old
            && old.stamp.has_content()
        {
            let kept = self
                .tree()
                .original_of(old.node)
                .and_then(|original| self.history.content_of(original));
            contents[0] = kept.ok_or(io::Error::other("its earlier content was not kept"))??;
        }
        if let Some(new) = &change.new
            && new.stamp.has_content()
        {
            contents[1] = Content::of(Opener::default().locate(&new.path)?, new.stamp.kind())?;
        }
        Ok(contents)
    }
}
