//! What an undo will put back, and what it has to leave.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::database;
use super::groups::{spare_databases, spare_repositories};
use super::step::{Action, Obstacle, Steps};
use crate::debug::OrLog;
use crate::undo::diff::changes::Selection;
use crate::undo::diff::comparison::Comparison;
use crate::undo::diff::merge::{Merged, Source};
use crate::undo::diff::shared::Shared;
use crate::undo::diff::span::Span;
use crate::undo::files::{FileAt, Opener};
use crate::undo::format::{NodeId, OriginalId, Tree};

/// What is to be taken back.
pub struct Scope<'a> {
    pub span: Span,
    pub selection: &'a Selection,
    /// Others' work is no obstacle.
    pub force: bool,
    /// Unless it is named, the agent's own state goes back only with the whole of a run that has
    /// ended: a live agent is using it. Its login never does, since an old token may be revoked.
    pub with_agent_state: bool,
}

pub struct Plan {
    pub(super) comparison: Comparison,
    pub(super) span: Span,
    pub(super) steps: Steps,
    /// What each file gets in place of its earlier state, because others have written it too.
    pub(super) merged: FxHashMap<NodeId, Merged>,
    /// A name that each file from before the run still has.
    pub(super) survivors: FxHashMap<OriginalId, NodeId>,
    /// Files that others wrote during the run, and that cannot be put back as they left them.
    mixed: Vec<PathBuf>,
}

impl Plan {
    pub(super) fn new(comparison: Comparison, scope: &Scope) -> Self {
        let tree = comparison.tree();
        let present = tree.present();
        let survivors = present
            .iter()
            .filter_map(|&node| Some((tree[node].original?, node)))
            .collect();
        let mut nodes = tree.earlier();
        nodes.extend(present.into_iter().filter(|&node| tree[node].is_new()));
        let mixed = comparison
            .history
            .authorship
            .mixed
            .iter()
            .filter(|path| scope.selection.has(path))
            .cloned()
            .collect();
        let holders: FxHashSet<_> = comparison
            .shared
            .values()
            .filter_map(|shared| shared.holder)
            .collect();
        let mut plan = Self {
            comparison,
            span: scope.span,
            steps: Steps::default(),
            merged: FxHashMap::default(),
            survivors,
            mixed,
        };
        for &node in &nodes {
            if !plan.is_selected(node, scope) {
                continue;
            }
            if plan.comparison.history.authorship.adopted.contains(&node) {
                plan.steps.obstacles.push((node, Obstacle::PartlyUndone));
            }
            if let Some(Shared { holder, merged }) = plan.comparison.shared.get(&node) {
                plan.add_merge(node, *holder, merged.clone());
            } else if let Some(action) = plan
                .action_for(node, scope.force)
                .filter(|_| !holders.contains(&node))
            {
                match plan.own_obstacle(node, action, scope.force) {
                    Some(obstacle) => plan.steps.obstacles.push((node, obstacle)),
                    None => plan.add(node, action, scope.force),
                }
            }
        }
        spare_repositories(&plan.comparison, &mut plan.steps, scope.force);
        if !scope.force {
            spare_databases(&plan.comparison, &mut plan.steps);
        }
        plan.drop_what_is_blocked(&nodes);
        plan
    }

    fn is_selected(
        &self,
        node: NodeId,
        Scope {
            selection,
            with_agent_state,
            ..
        }: &Scope,
    ) -> bool {
        let agent_state = &self.comparison.history.agent_state;
        if selection.0.is_empty() && agent_state.is_empty() {
            return true;
        }
        let tree = self.comparison.tree();
        let paths = [tree.path(node), tree.origin_path(node)];
        if selection.0.is_empty() {
            let is_spared = |path| {
                agent_state
                    .get(path)
                    .is_some_and(|&is_login| is_login || !with_agent_state)
            };
            return !paths.iter().all(is_spared);
        }
        // One file of a database brings the others.
        paths.iter().any(|path| {
            selection.has(path)
                || selection
                    .0
                    .iter()
                    .any(|top| database::main_file(top) == database::main_file(path))
        })
    }

    /// For the older file `node`, whose place `holder` has now.
    fn add_merge(&mut self, node: NodeId, holder: Option<NodeId>, merged: Option<Merged>) {
        let subject = holder.unwrap_or(node);
        let Some(merged) = merged else {
            return self.steps.obstacles.push((subject, Obstacle::Collides));
        };
        if merged.is_partial {
            self.steps.obstacles.push((subject, Obstacle::PartlyUndone));
        }
        let observed = self.comparison.observed.get(&subject);
        let has_other_content = merged.source != Source::Present;
        match observed {
            None if has_other_content => self.add(node, Action::Recreate, false),
            Some(_) if subject == node && self.comparison.tree()[node].is_moved() => {
                self.add(node, Action::MoveBack, false)
            }
            Some(observed) if has_other_content || observed.stamp.mode != merged.mode => {
                self.steps.actions.insert(subject, Action::Merge);
            }
            _ => return,
        }
        self.merged.insert(subject, merged);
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
            let is_mixed = !self.mixed.is_empty() && self.mixed.contains(&tree.path(node));
            if is_mixed
                || observed.is_some_and(|observed| observed.is_later)
                || action == Action::Recreate && self.is_changed_under_another_name(node)
            {
                return Some(Obstacle::ChangedLater);
            }
            if (comparison.vanished.contains(&node) || comparison.has_lost_replacement(node))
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
        self.loss_of(needed)
    }

    /// What is missing of all that putting `node` back needs.
    fn loss_of(&self, node: NodeId) -> Option<Obstacle> {
        let original = self.comparison.tree().original_of(node)?;
        let needs_content = match self.comparison.observed.get(&node) {
            Some(observed) => observed.has_other_content,
            None => {
                original.was.has_content()
                    && (self.survivor(node).is_none() || original.copy.is_some())
            }
        };
        if !needs_content {
            return None;
        }
        match self.comparison.history.stores.content_of(original) {
            Some(Ok(_)) => None,
            // A file that cannot be read can still come back by its link.
            Some(Err(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => None,
            Some(Err(_)) => Some(Obstacle::Damaged),
            None => Some(Obstacle::NotKept),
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
        self.steps.actions.insert(node, action);
        let tree = self.comparison.tree();
        let mut node = node;
        while let Some(parent) = tree[node]
            .origin
            .as_ref()
            .map(|origin| origin.0)
            .filter(|&parent| action != Action::Revert && tree[parent].is_gone())
        {
            if !force && self.comparison.vanished.contains(&parent)
                || self
                    .steps
                    .actions
                    .insert(parent, Action::Recreate)
                    .is_some()
            {
                break;
            }
            node = parent;
        }
    }

    /// On a full disk: removes at once the files that the run made, with no record. Returns how many.
    pub(super) fn make_room(&mut self) -> usize {
        let tree = &mut self.comparison.history.tree;
        let mut opener = Opener::default();
        let planned = self.steps.actions.len();
        self.steps.actions.retain(|&node, action| {
            if *action != Action::Remove
                || tree[node].is_directory
                || tree.predecessor(node).is_some()
            {
                return true;
            }
            let path = tree.path(node);
            let removed = opener.entry(&path).and_then(|(directory, name)| {
                nix::unistd::unlinkat(directory, name, nix::unistd::UnlinkatFlags::NoRemoveDir)
            });
            removed.or_log().and_then(|()| tree.detach(node)).is_none()
        });
        planned - self.steps.actions.len()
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
                    && self.steps.actions.get(&node) == Some(&Action::Remove)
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
                    self.steps.actions.get(&other),
                    Some(Action::Remove | Action::MoveBack)
                )
            };
            let obstacle = match (self.steps.actions.get(&node), &tree[node].origin) {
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
                        _ => (tree[origin.0].is_gone()
                            && !self.steps.actions.contains_key(&origin.0))
                        .then_some(Obstacle::DirectoryGone),
                    }
                }
                _ => None,
            };
            let Some(obstacle) = obstacle else { continue };
            self.steps.actions.remove(&node);
            self.steps.obstacles.push((node, obstacle));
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
            if earlier.steps.actions.contains_key(&node)
                && earlier.comparison.tree()[node].origin.is_some()
            {
                self.steps.actions.entry(node).or_insert(Action::Revert);
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.steps.actions.is_empty()
    }

    /// What is done, to what, and for a rename where to; in the order of the paths. Replacing a
    /// file is one step here.
    pub fn steps(&self) -> Vec<(Action, PathBuf, Option<PathBuf>)> {
        let tree = self.comparison.tree();
        let is_file_to = |node: Option<NodeId>, action| {
            node.is_some_and(|node| {
                !tree[node].is_directory && self.steps.actions.get(&node) == Some(&action)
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
        let mut steps: Vec<_> = self.steps.actions.iter().filter_map(describe).collect();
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
        let mixed = self
            .mixed
            .iter()
            .map(|path| (path.clone(), Obstacle::Collides));
        let mut obstacles: Vec<_> = self
            .steps
            .obstacles
            .iter()
            .map(describe)
            .chain(mixed)
            .collect();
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
