//! What an undo will put back, and what it has to leave.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::changes::Selection;
use super::reach::{FileAt, Reach};
use super::repository::{self, Since};
use super::store::Form;
use super::survey::Survey;
use super::tree::{Knowledge, NodeId, OriginalId, ROOT};

/// What is done to one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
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
    pub(super) survey: Survey,
    pub(super) steps: FxHashMap<NodeId, Verb>,
    obstacles: Vec<(NodeId, Obstacle)>,
    /// A name that each file from before the run still has.
    pub(super) survivors: FxHashMap<OriginalId, NodeId>,
}

impl Plan {
    /// With `force`, later work is no obstacle.
    pub(super) fn new(survey: Survey, selection: &Selection, force: bool) -> Self {
        let tree = survey.tree();
        let present = tree.walk(ROOT, |slot| slot.now);
        let survivors = present
            .iter()
            .filter_map(|&node| Some((tree[node].original?, node)))
            .collect();
        let mut nodes = tree.walk(ROOT, |slot| slot.before);
        nodes.extend(
            present
                .into_iter()
                .filter(|&node| tree[node].home.is_none()),
        );
        let mut plan = Self {
            survey,
            steps: FxHashMap::default(),
            obstacles: Vec::new(),
            survivors,
        };
        for &node in &nodes {
            let tree = plan.survey.tree();
            let is_selected = || {
                selection.0.is_empty()
                    || selection.has(&tree.path(node))
                    || selection.has(&tree.home_path(node))
            };
            let Some(verb) = plan.verb_for(node, force).filter(|_| is_selected()) else {
                continue;
            };
            match plan.own_obstacle(node, verb, force) {
                Some(obstacle) => plan.obstacles.push((node, obstacle)),
                None => plan.add(node, verb, force),
            }
        }
        plan.spare_repositories(force);
        plan.drop_what_is_blocked(&nodes);
        plan
    }

    fn verb_for(&self, node: NodeId, force: bool) -> Option<Verb> {
        let (survey, tree) = (&self.survey, self.survey.tree());
        match (&tree[node].home, &tree[node].at, tree.original_of(node)) {
            // Even by force, what the run never touched goes only to make room.
            (None, Some(at), _) if survey.strangers.contains(&node) => tree
                .slot(at)
                .before
                .filter(|&old| {
                    force
                        && self.verb_for(old, force).is_some()
                        && self.own_obstacle(old, Verb::Recreate, force).is_none()
                })
                .map(|_| Verb::Remove),
            (None, ..) => Some(Verb::Remove),
            (_, _, None) => None,
            (_, None, Some(original)) => {
                let is_the_runs = !survey.vanished.contains(&node)
                    || survey.was_moved(node)
                    || original.altered.is_some();
                (is_the_runs && !survey.is_hidden(node)).then_some(Verb::Recreate)
            }
            (home, at, _) if home != at => Some(Verb::MoveBack),
            _ => survey
                .sights
                .get(&node)
                .filter(|sight| sight.differs())
                .map(|_| Verb::Revert),
        }
    }

    fn own_obstacle(&self, node: NodeId, verb: Verb, force: bool) -> Option<Obstacle> {
        let (survey, tree) = (&self.survey, self.survey.tree());
        let (sight, history) = (survey.sights.get(&node), &survey.history);
        let is_kept = |node: NodeId| {
            tree.original_of(node)
                .is_none_or(|original| match survey.sights.get(&node) {
                    Some(sight) => {
                        !sight.has_other_content || history.store_of(original, Form::Copy).is_some()
                    }
                    None if !original.was.has_content() => true,
                    None => {
                        let has_other_name = tree[node]
                            .original
                            .is_some_and(|id| self.survivors.contains_key(&id));
                        has_other_name
                            || [Form::Link, Form::Copy]
                                .into_iter()
                                .any(|form| history.store_of(original, form).is_some())
                    }
                })
        };
        let replaced = || {
            tree.slot(tree[node].at.as_ref()?)
                .before
                .filter(|&old| tree[old].at.is_none())
        };
        // Putting back one name of a file puts back what all its names hold.
        let is_later_elsewhere = || {
            let survivor = tree[node]
                .original
                .and_then(|id| survey.sights.get(self.survivors.get(&id)?));
            tree.original_of(node)
                .filter(|original| verb == Verb::Recreate && original.altered.is_some())
                .is_some_and(|original| {
                    survivor.map_or_else(
                        || history.is_written_elsewhere(original),
                        |other| other.is_later && other.differs(),
                    )
                })
        };
        if !force && (sight.is_some_and(|sight| sight.is_later) || is_later_elsewhere()) {
            Some(Obstacle::ChangedLater)
        } else if !force && survey.vanished.contains(&node) && !history.half_written.contains(&node)
        {
            let is_replaced = tree[node]
                .home
                .as_ref()
                .is_some_and(|home| tree.slot(home).now.is_some());
            Some(if is_replaced {
                Obstacle::ChangedLater
            } else {
                Obstacle::RemovedLater
            })
        } else {
            // A replacement is better than nothing.
            let needed = if verb == Verb::Remove {
                replaced()
            } else {
                Some(node)
            };
            needed
                .is_some_and(|needed| !is_kept(needed))
                .then_some(Obstacle::NotKept)
        }
    }

    /// Adds a step, and those for the directories that it needs.
    fn add(&mut self, node: NodeId, verb: Verb, force: bool) {
        self.steps.insert(node, verb);
        let (tree, mut node) = (self.survey.tree(), node);
        while let Some(parent) = tree[node]
            .home
            .as_ref()
            .map(|home| home.0)
            .filter(|&parent| verb != Verb::Revert && tree[parent].at.is_none())
        {
            if !force && self.survey.vanished.contains(&parent)
                || self.steps.insert(parent, Verb::Recreate).is_some()
            {
                break;
            }
            node = parent;
        }
    }

    /// A repository with later commits stays as a whole. One that has been used at all keeps its objects, even by force.
    fn spare_repositories(&mut self, force: bool) {
        let (survey, tree) = (&self.survey, self.survey.tree());
        let mut known = FxHashMap::<PathBuf, (NodeId, Since)>::default();
        let mut look_up = |node| {
            let path = tree.path(node);
            let top = repository::around(&path)?;
            let Knowledge::Holds(top_node) = tree.look(top) else {
                return None;
            };
            let (_, since) =
                *known
                    .entry(top.to_owned())
                    .or_insert_with(|| match survey.since_the_run(top) {
                        // Half of a repository that the run made would be of no use.
                        Since::Used if tree[top_node].home.is_none() => (top_node, Since::MovedOn),
                        since => (top_node, since),
                    });
            Some((since, repository::is_object(&path, top)))
        };
        self.steps.retain(|&node, verb| match look_up(node) {
            Some((Since::MovedOn, _)) if !force => false,
            Some((Since::Used | Since::MovedOn, true)) => *verb != Verb::Remove,
            _ => true,
        });
        if !force {
            self.obstacles
                .retain(|&(node, _)| !matches!(look_up(node), Some((Since::MovedOn, _))));
            let moved_on = known
                .into_values()
                .filter(|&(_, since)| since == Since::MovedOn);
            self.obstacles
                .extend(moved_on.map(|(top, _)| (top, Obstacle::RepositoryMovedOn)));
        }
    }

    /// One step that cannot be taken can block others, up or down the tree and along a chain of renames.
    fn drop_what_is_blocked(&mut self, nodes: &[NodeId]) {
        let tree = self.survey.tree();
        let mut reach = Reach::default();
        let is_crowded = |&node: &NodeId| {
            let names = reach
                .spot(&tree.path(node))
                .and_then(FileAt::names)
                .unwrap_or_default();
            names.iter().any(|name| {
                tree[node]
                    .slots
                    .get(&**name)
                    .is_none_or(|slot| slot.now.is_none())
            })
        };
        let doomed = nodes.iter().copied().filter(|&node| {
            tree[node].is_directory && self.steps.get(&node) == Some(&Verb::Remove)
        });
        let is_closed = |node: &NodeId| self.survey.closed.iter().any(|(closed, _)| closed == node);
        let crowded: FxHashSet<_> = doomed
            .filter(|node| !is_closed(node))
            .filter(is_crowded)
            .collect();
        let mut waiting = nodes.to_vec();
        while let Some(node) = waiting.pop() {
            let leaves = |other: NodeId| {
                matches!(self.steps.get(&other), Some(Verb::Remove | Verb::MoveBack))
            };
            let obstacle = match (self.steps.get(&node), &tree[node].home) {
                (Some(Verb::Remove), _) => {
                    let is_full = crowded.contains(&node)
                        || !tree[node]
                            .slots
                            .values()
                            .filter_map(|slot| slot.now)
                            .all(leaves);
                    is_full.then_some(Obstacle::HoldsOtherFiles)
                }
                (Some(Verb::Recreate | Verb::MoveBack), Some(home)) => match tree.slot(home).now {
                    Some(other) if !leaves(other) => Some(Obstacle::NameTaken),
                    _ => (tree[home.0].at.is_none() && !self.steps.contains_key(&home.0))
                        .then_some(Obstacle::DirectoryGone),
                },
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
        for &(node, _) in &earlier.survey.closed {
            if earlier.steps.contains_key(&node) && earlier.survey.tree()[node].home.is_some() {
                self.steps.entry(node).or_insert(Verb::Revert);
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// What is done, to what, and for a rename where to; in the order of the paths. Replacing a file is one step here.
    pub fn steps(&self) -> Vec<(Verb, PathBuf, Option<PathBuf>)> {
        let tree = self.survey.tree();
        let is_file_to = |node: Option<NodeId>, verb| {
            node.is_some_and(|node| {
                !tree[node].is_directory && self.steps.get(&node) == Some(&verb)
            })
        };
        let describe = |(&node, &verb): (&NodeId, &Verb)| {
            let slot = tree.slot(tree[node].at.as_ref().or(tree[node].home.as_ref())?);
            let is_replacement =
                is_file_to(slot.before, Verb::Recreate) && is_file_to(slot.now, Verb::Remove);
            let path = if verb == Verb::Recreate {
                tree.home_path(node)
            } else {
                tree.path(node)
            };
            let path = if tree[node].is_directory {
                path.join("")
            } else {
                path
            };
            match verb {
                Verb::Remove if is_replacement => Some((Verb::Revert, path, None)),
                Verb::Recreate if is_replacement => None,
                _ => Some((
                    verb,
                    path,
                    (verb == Verb::MoveBack).then(|| tree.home_path(node)),
                )),
            }
        };
        let mut steps: Vec<_> = self.steps.iter().filter_map(describe).collect();
        steps.sort_by(|one, other| one.1.as_os_str().cmp(other.1.as_os_str()));
        steps
    }

    /// What stays as it is although the run changed it, once for each path.
    pub fn obstacles(&self) -> Vec<(PathBuf, Obstacle)> {
        let (survey, tree) = (&self.survey, self.survey.tree());
        let describe = |&(node, obstacle): &(NodeId, Obstacle)| {
            let holder = tree[node]
                .home
                .as_ref()
                .and_then(|home| tree.slot(home).now);
            let is_later = holder
                .and_then(|holder| survey.sights.get(&holder))
                .is_some_and(|sight| sight.is_later && !sight.stamp.is_directory());
            match obstacle {
                Obstacle::NameTaken if is_later && tree[node].at.is_none() => {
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

    pub fn survey(&self) -> &Survey {
        &self.survey
    }
}
