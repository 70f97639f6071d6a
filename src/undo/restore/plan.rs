//! What an undo will put back, and what it has to leave.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::repository::{LaterUse, later_use};
use crate::undo::diff::changes::Selection;
use crate::undo::diff::comparison::Comparison;
use crate::undo::files::{FileAt, Opener, git};
use crate::undo::format::{KeptAs, NodeId, OriginalId, Tree};

/// What is done to one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The run made it.
    Remove,
    /// The run removed it.
    Recreate,
    /// The run renamed it, and may have changed it too.
    MoveBack,
    /// The run changed it in place.
    Revert,
}

/// Why something is left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    ChangedLater,
    RemovedLater,
    NotKept,
    NameTaken,
    DirectoryGone,
    HoldsOtherFiles,
    RepositoryMovedOn,
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::ChangedLater => "it was changed after the run",
            Self::RemovedLater => "it was removed after the run",
            Self::NotKept => "its earlier state was not kept",
            Self::NameTaken => "something else has its name now",
            Self::DirectoryGone => "its directory is gone",
            Self::HoldsOtherFiles => "it holds files that stay",
            Self::RepositoryMovedOn => "the repository has moved on since the run",
        }
    }
}

pub struct Plan {
    pub(super) comparison: Comparison,
    pub(super) steps: FxHashMap<NodeId, Action>,
    obstacles: Vec<(NodeId, Obstacle)>,
    /// A name that each file from before the run still has.
    pub(super) survivors: FxHashMap<OriginalId, NodeId>,
}

impl Plan {
    /// With `force`, later work is no obstacle.
    pub(super) fn new(comparison: Comparison, selection: &Selection, force: bool) -> Self {
        let tree = comparison.tree();
        let present = tree.present();
        let survivors = present
            .iter()
            .filter_map(|&node| Some((tree[node].original?, node)))
            .collect();
        let mut nodes = tree.earlier();
        nodes.extend(present.into_iter().filter(|&node| tree[node].is_new()));
        let mut plan = Self {
            comparison,
            steps: FxHashMap::default(),
            obstacles: Vec::new(),
            survivors,
        };
        for &node in &nodes {
            let tree = plan.comparison.tree();
            let is_selected = || {
                selection.0.is_empty()
                    || selection.has(&tree.path(node))
                    || selection.has(&tree.origin_path(node))
            };
            let Some(action) = plan.action_for(node, force).filter(|_| is_selected()) else {
                continue;
            };
            match plan.own_obstacle(node, action, force) {
                Some(obstacle) => plan.obstacles.push((node, obstacle)),
                None => plan.add(node, action, force),
            }
        }
        plan.spare_repositories(force);
        plan.drop_what_is_blocked(&nodes);
        plan
    }

    fn action_for(&self, node: NodeId, force: bool) -> Option<Action> {
        let comparison = &self.comparison;
        let tree = self.comparison.tree();
        match (&tree[node].origin, &tree[node].at, tree.original_of(node)) {
            // Even by force, what the run never touched goes only to make room.
            (None, Some(at), _) if comparison.foreign.contains(&node) => tree
                .slot(at)
                .before
                .filter(|&old| {
                    force
                        && self.action_for(old, force).is_some()
                        && self.own_obstacle(old, Action::Recreate, force).is_none()
                })
                .map(|_| Action::Remove),
            (None, ..) => Some(Action::Remove),
            (_, _, None) => None,
            (_, None, Some(original)) => {
                let is_the_runs = !comparison.vanished.contains(&node)
                    || comparison.was_moved(node)
                    || original.altered.is_some();
                (is_the_runs && !comparison.is_hidden(node)).then_some(Action::Recreate)
            }
            (origin, at, _) if origin != at => Some(Action::MoveBack),
            _ => comparison
                .observed
                .get(&node)
                .filter(|observed| observed.differs())
                .map(|_| Action::Revert),
        }
    }

    fn own_obstacle(&self, node: NodeId, action: Action, force: bool) -> Option<Obstacle> {
        let comparison = &self.comparison;
        let tree = self.comparison.tree();

        let observed = comparison.observed.get(&node);
        if !force {
            if observed.is_some_and(|observed| observed.is_later)
                || action == Action::Recreate && self.is_changed_under_another_name(node)
            {
                return Some(Obstacle::ChangedLater);
            }
            if comparison.vanished.contains(&node)
                && !comparison.history.half_written.contains(&node)
            {
                return Some(match tree.successor(node) {
                    Some(_) => Obstacle::ChangedLater,
                    None => Obstacle::RemovedLater,
                });
            }
        }
        // A replacement is better than nothing, so it goes only if what it replaced can come back.
        let needed = match action {
            Action::Remove => tree.predecessor(node).filter(|&old| tree[old].is_gone())?,
            _ => node,
        };
        (!self.is_kept(needed)).then_some(Obstacle::NotKept)
    }

    /// Whether all is there that putting `node` back needs.
    fn is_kept(&self, node: NodeId) -> bool {
        let Some(original) = self.comparison.tree().original_of(node) else {
            return true;
        };
        let has = |form| self.comparison.history.store_of(original, form).is_some();
        match self.comparison.observed.get(&node) {
            Some(observed) => !observed.has_other_content || has(KeptAs::Copy),
            None => {
                !original.was.has_content()
                    || self.survivor(node).is_some()
                    || has(KeptAs::Link)
                    || has(KeptAs::Copy)
            }
        }
    }

    /// Putting back one name of a file puts back what all its names hold.
    fn is_changed_under_another_name(&self, node: NodeId) -> bool {
        let comparison = &self.comparison;
        let Some(original) = comparison.tree().original_of(node) else {
            return false;
        };
        original.altered.is_some()
            && match self
                .survivor(node)
                .and_then(|other| comparison.observed.get(&other))
            {
                Some(other) => other.is_later && other.differs(),
                None => comparison.history.is_written_elsewhere(original),
            }
    }

    /// A name that the file of `node` still has.
    pub(super) fn survivor(&self, node: NodeId) -> Option<NodeId> {
        self.survivors
            .get(&self.comparison.tree()[node].original?)
            .copied()
    }

    /// Adds a step, and those for the directories that it needs.
    fn add(&mut self, node: NodeId, action: Action, force: bool) {
        self.steps.insert(node, action);
        let tree = self.comparison.tree();
        let mut node = node;
        while let Some(parent) = tree[node]
            .origin
            .as_ref()
            .map(|origin| origin.0)
            .filter(|&parent| action != Action::Revert && tree[parent].is_gone())
        {
            if !force && self.comparison.vanished.contains(&parent)
                || self.steps.insert(parent, Action::Recreate).is_some()
            {
                break;
            }
            node = parent;
        }
    }

    /// A repository with later commits stays as a whole. One that has been used at all keeps its
    /// objects, even by force.
    fn spare_repositories(&mut self, force: bool) {
        let comparison = &self.comparison;
        let tree = self.comparison.tree();
        let mut known = FxHashMap::<PathBuf, (NodeId, LaterUse)>::default();
        let mut look_up = |node| {
            let path = tree.path(node);
            let top = git::enclosing_directory(&path)?;
            let top_node = tree.node_at(top)?;
            let (_, used) =
                *known
                    .entry(top.to_owned())
                    .or_insert_with(|| match later_use(comparison, top) {
                        // Half of a repository that the run made would be of no use.
                        LaterUse::Used if tree[top_node].is_new() => (top_node, LaterUse::MovedOn),
                        used => (top_node, used),
                    });
            Some((used, git::is_object(&path, top)))
        };
        self.steps.retain(|&node, action| match look_up(node) {
            Some((LaterUse::MovedOn, _)) if !force => false,
            Some((LaterUse::Used | LaterUse::MovedOn, true)) => *action != Action::Remove,
            _ => true,
        });
        if !force {
            self.obstacles
                .retain(|&(node, _)| !matches!(look_up(node), Some((LaterUse::MovedOn, _))));
            let moved_on = known
                .into_values()
                .filter(|&(_, later_use)| later_use == LaterUse::MovedOn);
            self.obstacles
                .extend(moved_on.map(|(top, _)| (top, Obstacle::RepositoryMovedOn)));
        }
    }

    /// One step that cannot be taken can block others, up or down the tree and along a chain of
    /// renames.
    fn drop_what_is_blocked(&mut self, nodes: &[NodeId]) {
        let tree = self.comparison.tree();
        let mut opener = Opener::default();
        let not_empty: FxHashSet<_> = nodes
            .iter()
            .copied()
            .filter(|&node| {
                tree[node].is_directory
                    && self.steps.get(&node) == Some(&Action::Remove)
                    && self
                        .comparison
                        .unreadable
                        .iter()
                        .all(|&(other, _)| other != node)
                    && has_unknown_entries(tree, node, &mut opener)
            })
            .collect();
        let mut waiting = nodes.to_vec();
        while let Some(node) = waiting.pop() {
            let leaves = |other: NodeId| {
                matches!(
                    self.steps.get(&other),
                    Some(Action::Remove | Action::MoveBack)
                )
            };
            let obstacle = match (self.steps.get(&node), &tree[node].origin) {
                (Some(Action::Remove), _) => {
                    let is_full = not_empty.contains(&node)
                        || !tree[node]
                            .slots
                            .values()
                            .filter_map(|slot| slot.now)
                            .all(leaves);
                    is_full.then_some(Obstacle::HoldsOtherFiles)
                }
                (Some(Action::Recreate | Action::MoveBack), Some(origin)) => {
                    match tree.slot(origin).now {
                        Some(other) if !leaves(other) => Some(Obstacle::NameTaken),
                        _ => (tree[origin.0].is_gone() && !self.steps.contains_key(&origin.0))
                            .then_some(Obstacle::DirectoryGone),
                    }
                }
                _ => None,
            };
            let Some(obstacle) = obstacle else { continue };
            self.steps.remove(&node);
            self.obstacles.push((node, obstacle));
            waiting.extend(
                tree[node]
                    .at
                    .iter()
                    .flat_map(|at| tree.slot(at).before.into_iter().chain([at.0])),
            );
            waiting.extend(tree[node].slots.values().filter_map(|slot| slot.before));
        }
    }

    /// A directory that was opened up since the `earlier` plan may only seem to have its mode back.
    pub(super) fn after(mut self, earlier: &Self) -> Self {
        for &(node, _) in &earlier.comparison.unreadable {
            if earlier.steps.contains_key(&node) && earlier.comparison.tree()[node].origin.is_some()
            {
                self.steps.entry(node).or_insert(Action::Revert);
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// What is done, to what, and for a rename where to; in the order of the paths. Replacing a
    /// file is one step here.
    pub fn steps(&self) -> Vec<(Action, PathBuf, Option<PathBuf>)> {
        let tree = self.comparison.tree();
        let is_file_to = |node: Option<NodeId>, action| {
            node.is_some_and(|node| {
                !tree[node].is_directory && self.steps.get(&node) == Some(&action)
            })
        };
        let describe = |(&node, &action): (&NodeId, &Action)| {
            let slot = tree.slot(tree[node].at.as_ref().or(tree[node].origin.as_ref())?);
            let is_replacement =
                is_file_to(slot.before, Action::Recreate) && is_file_to(slot.now, Action::Remove);
            let mut path = if action == Action::Recreate {
                tree.origin_path(node)
            } else {
                tree.path(node)
            };
            if tree[node].is_directory {
                path.push("");
            }
            match action {
                Action::Remove if is_replacement => Some((Action::Revert, path, None)),
                Action::Recreate if is_replacement => None,
                _ => Some((
                    action,
                    path,
                    (action == Action::MoveBack).then(|| tree.origin_path(node)),
                )),
            }
        };
        let mut steps: Vec<_> = self.steps.iter().filter_map(describe).collect();
        steps.sort_by(|one, other| one.1.as_os_str().cmp(other.1.as_os_str()));
        steps
    }

    /// What stays as it is although the run changed it, once for each path.
    pub fn obstacles(&self) -> Vec<(PathBuf, Obstacle)> {
        let comparison = &self.comparison;
        let tree = self.comparison.tree();
        let describe = |&(node, obstacle): &(NodeId, Obstacle)| {
            let is_later = tree
                .successor(node)
                .and_then(|holder| comparison.observed.get(&holder))
                .is_some_and(|observed| observed.is_later && !observed.stamp.is_directory());
            match obstacle {
                Obstacle::NameTaken if is_later && tree[node].is_gone() => {
                    (tree.path(node), Obstacle::ChangedLater)
                }
                _ => (tree.path(node), obstacle),
            }
        };
        let mut obstacles: Vec<_> = self.obstacles.iter().map(describe).collect();
        obstacles.sort_by(|one, other| one.0.cmp(&other.0));
        obstacles.dedup_by(|one, other| one.0 == other.0);
        obstacles
    }

    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }
}

/// Whether `directory` holds a name that the run never touched.
fn has_unknown_entries(tree: &Tree, directory: NodeId, opener: &mut Opener) -> bool {
    let names = opener
        .locate(&tree.path(directory))
        .and_then(FileAt::names)
        .unwrap_or_default();
    names.iter().any(|name| {
        tree[directory]
            .slots
            .get(&**name)
            .is_none_or(|slot| slot.now.is_none())
    })
}
