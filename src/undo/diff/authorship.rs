//! What the records say about who wrote each file when.
//!
//! The run may write a file, then somebody else, then the run again. Each of the run's stretches
//! then has a state before it and a state after it, and an undo takes back only what lies between.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::undo::files::{Identity, Stamp};
use crate::undo::format::{Blob, Lookup, NodeId, OriginalId, Record, Stored, Tree};

/// A file as the run has left it.
#[derive(Clone, Copy, Default)]
pub struct Finish {
    pub stamp: Stamp,
    /// A copy of it, if it is a text.
    pub text: Option<Stored>,
    /// The run may have changed it since.
    is_open: bool,
    node: Option<NodeId>,
}

/// Changes by the run with nobody else's between them.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub before: OriginalId,
    /// `None` if that is not known, or the run had removed the file.
    pub after: Option<Finish>,
}

/// The history of a file from before the run that somebody else has written during it.
pub struct Chain {
    pub earlier: Vec<Stretch>,
    /// The state before the run's last stretch.
    pub latest: OriginalId,
}

#[derive(Default)]
pub struct Authorship {
    finished: FxHashMap<Identity, Finish>,
    /// The file that each node was last seen to be.
    identities: FxHashMap<NodeId, Identity>,
    /// What each node was when a segment ended. If guard was killed, the first undo notes that.
    left: FxHashMap<NodeId, Stamp>,
    /// The nodes that somebody else had changed by then.
    superseded: FxHashSet<NodeId>,
    pub chains: FxHashMap<NodeId, Chain>,
    /// Files that the run made, and touched again after somebody else had written them. From that
    /// state on they count as older than the run.
    pub adopted: FxHashSet<NodeId>,
    /// The same, where the name is one that an older file needs back.
    pub mixed: Vec<PathBuf>,
    /// What each git index has staged, by the latest record.
    pub staged: FxHashMap<PathBuf, u64>,
    /// The index about to be seen has staged just what the run left in it.
    is_refreshed: bool,
    /// The segment is the work of an undo.
    is_rewind: bool,
    /// Others' work is not told apart, as for a forced undo.
    pub ignores_others: bool,
}

impl Authorship {
    /// Has `tree` apply the record too.
    pub fn apply(&mut self, tree: &mut Tree, record: &Record) {
        if let Record::Seen(path, was) = *record {
            self.before_seeing(tree, path, was);
        }
        tree.apply(record);
        match *record {
            Record::Seen(path, was) if !was.is_directory() => {
                let node = tree.node_at(path);
                node.inspect(|&node| self.forget(node));
                self.identities
                    .extend(node.map(|node| (node, was.identity())));
                let finish = self.finished.entry(was.identity()).or_default();
                finish.is_open = true;
                finish.node = node;
            }
            // A directory's mode is about to change, or the number of a node that has gone is used
            // again.
            Record::Seen(path, _) | Record::Made { path, .. } => {
                tree.node_at(path).inspect(|&node| self.forget(node));
            }
            Record::Touched(id) => {
                self.finished
                    .entry((id.inode, id.born))
                    .or_default()
                    .is_open = true
            }
            Record::Began { .. } => self.is_rewind = false,
            Record::Rewinding(_) => self.is_rewind = true,
            Record::Finished(path, stamp, blob) => {
                if self.is_rewind {
                    self.notice_return(tree, path, stamp);
                }
                self.finish(tree, path, stamp, blob);
            }
            Record::Left(path, Some(stamp)) => {
                self.left
                    .extend(tree.node_at(path).map(|node| (node, stamp)));
                if !stamp.is_directory() {
                    self.finish(tree, path, stamp, Blob::default());
                }
            }
            Record::Superseded(path, found) => self.supersede(tree.node_at(path), found),
            Record::Staged(path, digest) => {
                self.is_refreshed = self.staged.insert(path.to_owned(), digest) == Some(digest);
                return;
            }
            _ => {}
        }
        self.is_refreshed = false;
    }

    /// A rewind gives a removed file back by its link, and lets go of that. The file is then the
    /// only holder of its content, so it must not pass for one that the run made.
    fn notice_return(&mut self, tree: &mut Tree, path: &Path, stamp: Stamp) {
        if let Some(node) = tree
            .node_at(path)
            .filter(|&node| tree[node].is_new() && !tree[node].is_directory)
            && let Some(old) = self
                .finished
                .get(&stamp.identity())
                .and_then(|finish| finish.node)
            && tree[old].is_gone()
            && tree
                .original_of(old)
                .is_some_and(|original| stamp.id.born != 0 || original.link.is_some())
            && self.identities.get(&old) == Some(&stamp.identity())
        {
            tree.revive(old, node);
            self.forget(node);
        }
    }

    fn forget(&mut self, node: NodeId) {
        self.left.remove(&node);
        self.identities.remove(&node);
        self.superseded.remove(&node);
    }

    fn finish(&mut self, tree: &Tree, path: &Path, stamp: Stamp, blob: Blob) {
        let node = tree.node_at(path).filter(|&node| !tree[node].is_directory);
        self.identities
            .extend(node.map(|node| (node, stamp.identity())));
        let old = self.finished.entry(stamp.identity()).or_default();
        let is_same_content = (old.stamp.size, old.stamp.modified) == (stamp.size, stamp.modified);
        let new_text = (blob.number != 0).then_some(Stored {
            segment: tree.segment,
            blob,
        });
        *old = Finish {
            stamp,
            text: new_text.or(old.text.filter(|_| is_same_content)),
            is_open: false,
            node: node.or(old.node),
        };
    }

    fn supersede(&mut self, node: Option<NodeId>, found: Stamp) {
        let Some(node) = node else { return };
        // If the stamps differ, they tell by themselves, and an undo of the other author's work can
        // still make it the run's again.
        match self
            .finish_of(node)
            .map(|finish| finish.stamp)
            .filter(|&left| left != found)
        {
            Some(left) => _ = self.left.insert(node, left),
            None => _ = self.superseded.insert(node),
        }
    }

    /// How the run last left the file of `node`, if that is known.
    pub fn finish_of(&self, node: NodeId) -> Option<Finish> {
        self.finish_by_identity(*self.identities.get(&node)?)
    }

    pub fn finish_by_identity(&self, identity: Identity) -> Option<Finish> {
        self.finished
            .get(&identity)
            .copied()
            .filter(|finish| !finish.is_open)
    }

    /// What `node` was when the last segment ended that touched its file, under whichever name.
    pub fn left(&self, node: NodeId) -> Option<Stamp> {
        let left = *self.left.get(&node)?;
        match self
            .finished
            .get(&left.identity())
            .filter(|_| !left.is_directory())
        {
            Some(finish) => (!finish.is_open).then_some(finish.stamp),
            None => Some(left),
        }
    }

    /// Whether the records show that `found` is not what the run left at `node`, though they do not
    /// say what it did leave.
    pub fn rules_out(&self, node: NodeId, found: Stamp) -> bool {
        self.superseded.contains(&node) && !found.is_directory()
    }

    /// The same for a segment that never ended: the run had finished with the file in another state.
    pub fn has_finished_otherwise(&self, node: NodeId, found: Stamp) -> bool {
        self.finish_of(node).is_some_and(|Finish { stamp, .. }| {
            found.has_content() && (stamp.size, stamp.modified) != (found.size, found.modified)
        })
    }

    /// If somebody else has had a hand in the file that the run now sees, begins a new stretch.
    fn before_seeing(&mut self, tree: &mut Tree, path: &Path, was: Stamp) {
        if was.is_directory() {
            return;
        }
        let known = self
            .finished
            .get(&was.identity())
            .and_then(|finish| finish.node);
        let elsewhere = known.filter(|&node| {
            !tree[node].is_gone() && self.identities.get(&node) == Some(&was.identity())
        });
        let node = match tree.lookup(path) {
            Lookup::Present(node) if !tree[node].is_directory => node,
            // They have filled a name that the run had emptied.
            Lookup::Vacant => {
                self.apply(
                    tree,
                    &Record::Made {
                        path,
                        is_directory: false,
                    },
                );
                let Some(node) = tree.node_at(path) else {
                    return;
                };
                self.superseded.insert(node);
                node
            }
            _ => match elsewhere {
                Some(node) => node,
                None => return,
            },
        };
        if self.is_refreshed {
            self.follow_refresh(tree, node, was);
        } else if !self.ignores_others && self.has_changed_hands(node, was) {
            self.begin_stretch(tree, node, was);
            // The stamps that follow are the run's again, but not for a name that has lost the file.
            if tree.node_at(path) != Some(node) {
                self.superseded.remove(&node);
            }
        }
    }

    /// An index that a rewind has brought back is the only holder of its content, until a refresh
    /// replaces it. The new file has the same things staged, and stands for it from then on.
    fn follow_refresh(&self, tree: &mut Tree, node: NodeId, was: Stamp) {
        let is_replaced = tree
            .original_of(node)
            .is_some_and(|original| original.was.id != was.id && original.copy.is_none());
        if is_replaced && !self.chains.contains_key(&node) {
            tree[node].original = Some(tree.add_original(was));
        }
    }

    fn has_changed_hands(&self, node: NodeId, was: Stamp) -> bool {
        // Giving a file a name or taking one away changes its status too.
        self.superseded.contains(&node)
            || self.finish_of(node).is_some_and(|Finish { stamp, .. }| {
                let has_same_status = stamp.changed == was.changed || stamp.links != was.links;
                !(stamp.looks_like(&was) && (has_same_status || !was.has_content()))
            })
    }

    fn begin_stretch(&mut self, tree: &mut Tree, node: NodeId, was: Stamp) {
        let after = self.finish_of(node);
        let replaced = tree
            .predecessor(node)
            .filter(|&old| tree[old].is_gone() && !tree[old].is_directory);
        let ancestor = if tree[node].is_new() {
            replaced
        } else {
            Some(node)
        };
        let latest = tree.add_original(was);
        match ancestor.and_then(|ancestor| Some((ancestor, tree[ancestor].original?))) {
            Some((ancestor, first)) => {
                let chain = self.chains.entry(ancestor).or_insert(Chain {
                    earlier: Vec::new(),
                    latest: first,
                });
                let before = std::mem::replace(&mut chain.latest, latest);
                chain.earlier.push(Stretch { before, after });
                // It holds others' work now, and has to be followed wherever the run moves it.
                if ancestor != node {
                    tree.revive(ancestor, node);
                    self.forget(node);
                }
            }
            None => {
                tree.make_lasting(node);
                if tree[node].is_new() {
                    self.mixed.push(tree.path(node));
                } else {
                    tree[node].original = Some(latest);
                    self.adopted.insert(node);
                }
            }
        }
    }
}
