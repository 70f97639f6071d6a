//! Files that go back together or not at all: those of a repository, and those of a database.

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::database;
use super::repository::{OtherUse, Repositories, is_borrowed_from, other_use};
use super::step::{Action, Obstacle, Steps};
use crate::undo::diff::comparison::Comparison;
use crate::undo::files::{Opener, git};
use crate::undo::format::NodeId;

/// A repository with others' commits stays as a whole. One that has been used at all keeps its
/// objects, even by force.
pub fn spare_repositories(comparison: &Comparison, steps: &mut Steps, force: bool) {
    let tree = comparison.tree();
    let mut repositories = Repositories::default();
    let mut uses = FxHashMap::<NodeId, OtherUse>::default();
    let mut searched = FxHashSet::default();
    let is_object = |node, top| git::is_object(&tree.path(node), &tree.path(top));
    let nodes = steps
        .actions
        .keys()
        .copied()
        .chain(steps.obstacles.iter().map(|&(node, _)| node));
    for node in nodes {
        let Some(top) = repositories.of(tree, node) else {
            continue;
        };
        let used = uses
            .entry(top)
            .or_insert_with(|| other_use(comparison, &tree.path(top)));
        let is_removal = steps.actions.get(&node) == Some(&Action::Remove);
        if *used == OtherUse::Untouched
            && is_removal
            && !searched.contains(&top)
            && is_object(node, top)
        {
            searched.insert(top);
            if is_borrowed_from(comparison, &tree.path(top)) {
                *used = OtherUse::Used;
            }
        }
        // Half of a repository that the run made would be of no use.
        if *used == OtherUse::Used && tree[top].is_new() {
            *used = OtherUse::MovedOn;
        }
    }
    // The main index can stay by itself, and an object can. Any other file that stays, or that
    // others wrote between the run's changes, may name what the rest would lose.
    let authorship = &comparison.history.authorship;
    let staying = steps
        .obstacles
        .iter()
        .map(|&(node, _)| node)
        .filter(|&node| !tree[node].is_directory);
    for node in staying.chain(authorship.chains.keys().chain(&authorship.adopted).copied()) {
        if let Some(top) = repositories.of(tree, node)
            && let Some(used) = uses.get_mut(&top)
        {
            let is_apart = is_object(node, top)
                || tree.path(node) == tree.path(top).join("index")
                    && !authorship.chains.contains_key(&node);
            let is_lost = steps
                .obstacles
                .iter()
                .any(|&(other, why)| other == node && why.is_loss());
            *used = (*used).max(if is_apart && !is_lost {
                OtherUse::Used
            } else {
                OtherUse::MovedOn
            });
        }
    }
    let mut use_of = |node| {
        repositories
            .of(tree, node)
            .and_then(|top| Some((*uses.get(&top)?, top)))
    };
    steps.actions.retain(|&node, action| match use_of(node) {
        Some((OtherUse::MovedOn, _)) if !force => false,
        Some((OtherUse::Used | OtherUse::MovedOn, top)) => {
            *action != Action::Remove || !is_object(node, top)
        }
        _ => true,
    });
    if force {
        return;
    }
    steps.obstacles.retain(|&(node, why)| match use_of(node) {
        Some((OtherUse::MovedOn, _)) => why.is_loss(),
        Some((OtherUse::Used, top)) => !is_object(node, top),
        _ => true,
    });
    let moved_on = uses.iter().filter(|&(_, &used)| used == OtherUse::MovedOn);
    steps
        .obstacles
        .extend(moved_on.map(|(&top, _)| (top, Obstacle::RepositoryMovedOn)));
}

/// If one file of a database has to stay, all do.
pub fn spare_databases(comparison: &Comparison, steps: &mut Steps) {
    let tree = comparison.tree();
    let mut opener = Opener::default();
    let main_of = |node| database::main_file(&tree.path(node)).to_owned();
    let is_file = |node: &NodeId| !tree[*node].is_directory;
    let staying: FxHashSet<_> = steps
        .obstacles
        .iter()
        .map(|&(node, _)| node)
        .filter(is_file)
        .map(main_of)
        .collect();
    let mut nodes: Vec<_> = steps.actions.keys().copied().filter(is_file).collect();
    // Neighbours share the work of opening their directory.
    nodes.sort_unstable();
    let mut blocked = FxHashSet::<PathBuf>::default();
    for &node in &nodes {
        let path = tree.path(node);
        let main = database::main_file(&path);
        let is_journal = main != path;
        let has_journal_that_stays = || {
            steps
                .obstacles
                .iter()
                .any(|&(other, _)| tree.path(other) != path && main_of(other) == main)
        };
        if staying.contains(main) && has_journal_that_stays()
            || is_journal && database::is_written_by_others(comparison, main, &mut opener)
            || database::has_live_journal(comparison, main, &mut opener)
        {
            blocked.insert(main.to_owned());
        }
    }
    for node in nodes
        .into_iter()
        .filter(|&node| !blocked.is_empty() && blocked.contains(&main_of(node)))
    {
        steps.actions.remove(&node);
        steps.obstacles.push((node, Obstacle::DatabaseInUse));
    }
}
