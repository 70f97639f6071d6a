//! Carries out a plan, in an order in which each step is possible.

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

use super::operations::Operations;
use super::plan::Plan;
use super::step::Action;
use crate::debug::OrLog;
use crate::undo::diff::comparison::temporary_name;
use crate::undo::diff::history::History;
use crate::undo::diff::merge::Source;
use crate::undo::files::{Identity, Opener};
use crate::undo::format::{
    JournalFile, Name, NodeId, Original, Record, Status, Tree, Unfinished, link_name,
};

/// Hears how many steps of how many are done, and says whether to go on.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> bool;

/// A plan that is being carried out. Its tree follows each step.
pub struct Executor<'a> {
    plan: Plan,
    pub operations: Operations,
    unfinished: Unfinished,
    progress: Progress<'a>,
    pub failures: Vec<(PathBuf, io::Error)>,
    done: FxHashSet<NodeId>,
    pub is_stopped: bool,
    workspace: &'a Path,
    /// A name for each file in the workspace, once that is needed.
    names: Option<FxHashMap<Identity, PathBuf>>,
}

impl<'a> Executor<'a> {
    pub fn new(
        plan: Plan,
        operations: Operations,
        unfinished: Unfinished,
        workspace: &'a Path,
        progress: Progress<'a>,
    ) -> Self {
        Self {
            plan,
            operations,
            unfinished,
            progress,
            failures: Vec::new(),
            done: FxHashSet::default(),
            is_stopped: false,
            workspace,
            names: None,
        }
    }

    fn tree(&self) -> &Tree {
        self.plan.comparison.tree()
    }

    /// The nodes of `order` that have one of `actions` to do.
    fn due(&self, order: &[NodeId], actions: &[Action]) -> Vec<NodeId> {
        let is_due = |node: &NodeId| {
            self.plan
                .steps
                .actions
                .get(node)
                .is_some_and(|action| actions.contains(action))
        };
        order.iter().copied().filter(is_due).collect()
    }

    /// It can stop between any two files, but not while directories are on the move.
    pub fn take_steps(&mut self) {
        let present = self.tree().present();
        let earlier = self.tree().earlier();
        // Directories that the run locked are opened first, since every other step needs them.
        for &node in &present {
            let observed = self.plan.comparison.observed.get(&node);
            if self.tree()[node].is_directory
                && observed.is_some_and(|observed| observed.stamp.is_locked())
                && has_mode_from_run(self.tree(), node)
            {
                self.operations
                    .make_accessible(&self.tree().path(node))
                    .or_log();
            }
        }
        // New files go. One that has replaced another goes only just before that one comes back.
        let (new_directories, new_files) = self.split(self.due(&present, &[Action::Remove]));
        for node in new_files {
            let replaced = self.tree().predecessor(node);
            if !replaced.is_some_and(|old| self.plan.steps.actions.contains_key(&old))
                && self.should_continue()
            {
                self.step(node, Self::remove);
            }
        }
        if !self.should_continue() {
            return;
        }
        // What was renamed moves back, or aside while its name is taken. That empties the new
        // directories, which go from the bottom up.
        for node in self.due(&present, &[Action::MoveBack]) {
            self.attempt(node, Self::move_back_or_aside);
        }
        for node in new_directories.into_iter().rev() {
            self.step(node, Self::remove);
        }
        // The earlier directories come back from the top down, with all that was moved aside.
        for node in self.due(&earlier, &[Action::Recreate, Action::MoveBack]) {
            let state = &self.tree()[node];
            if !state.is_gone() && state.is_moved() {
                self.attempt(node, Self::move_back);
            } else if state.is_gone() && state.is_directory {
                self.attempt(node, Self::recreate);
            }
        }
        let putting_back = [Action::Recreate, Action::MoveBack, Action::Revert];
        let (directories, files) = self.split(self.due(&earlier, &putting_back));
        for node in files {
            if self.should_continue() {
                self.step(node, Self::restore_file);
            }
        }
        for node in self.due(&present, &[Action::Merge]) {
            if self.should_continue() {
                self.step(node, Self::merge);
            }
        }
        // Directories get their modes last and from the bottom up, since a mode may lock one. After
        // a stop such a directory stays open for the rest of the undo.
        for node in directories.into_iter().rev() {
            let locks = self
                .tree()
                .original_of(node)
                .is_some_and(|original| original.was.is_locked());
            if !(self.tree()[node].is_gone() || self.is_stopped && locks) {
                self.step(node, Self::repair);
            }
        }
    }

    /// The directories among `nodes`, and the rest.
    fn split(&self, nodes: Vec<NodeId>) -> (Vec<NodeId>, Vec<NodeId>) {
        nodes
            .iter()
            .partition(|&&node| self.tree()[node].is_directory)
    }

    fn should_continue(&mut self) -> bool {
        self.is_stopped =
            self.is_stopped || !(self.progress)(self.done.len(), self.plan.steps.actions.len());
        !self.is_stopped
    }

    fn attempt(
        &mut self,
        node: NodeId,
        action: impl FnOnce(&mut Self, NodeId) -> io::Result<()>,
    ) -> bool {
        action(self, node)
            .map_err(|error| self.failures.push((self.tree().path(node), error)))
            .is_ok()
    }

    /// The last thing that is done for `node`.
    fn step(&mut self, node: NodeId, action: impl FnOnce(&mut Self, NodeId) -> io::Result<()>) {
        if self.attempt(node, action) {
            self.done.insert(node);
        }
    }

    /// Others go on working while an undo does. Its own steps change a file only by another name.
    fn check_unchanged(&mut self, node: NodeId) -> io::Result<()> {
        let observed = self
            .plan
            .comparison
            .observed
            .get(&node)
            .map(|observed| observed.stamp);
        match observed.filter(|planned| planned.kind() == libc::S_IFREG && planned.links == 1) {
            Some(planned) => self
                .operations
                .expect(&self.plan.comparison.tree().path(node), planned),
            None => Ok(()),
        }
    }

    fn remove(&mut self, node: NodeId) -> io::Result<()> {
        self.check_unchanged(node)?;
        self.operations.remove(&self.tree().path(node))?;
        self.plan.comparison.history.tree.detach(node);
        Ok(())
    }

    /// Clears `node`'s origin of a file that is to go, and returns it with its path.
    fn vacate(&mut self, node: NodeId) -> io::Result<(Name, PathBuf)> {
        let tree = self.tree();
        let origin = tree[node]
            .origin
            .clone()
            .filter(|origin| tree[origin.0].at.is_some())
            .ok_or(Errno::ENOENT)?;
        let path = tree.path_of(&origin);
        match tree.slot(&origin).now {
            _ if tree[node].at.is_some() && path.starts_with(tree.path(node)) => {
                return Err(Errno::EEXIST.into());
            }
            Some(other)
                if !tree[other].is_directory
                    && self.plan.steps.actions.get(&other) == Some(&Action::Remove) =>
            {
                self.remove(other)?;
                self.done.insert(other);
            }
            Some(_) => return Err(Errno::EEXIST.into()),
            None => {}
        }
        Ok((origin, path))
    }

    fn move_back(&mut self, node: NodeId) -> io::Result<()> {
        let (origin, _) = self.vacate(node)?;
        self.move_to(node, origin)
    }

    fn move_back_or_aside(&mut self, node: NodeId) -> io::Result<()> {
        let temporary = temporary_name(self.tree(), node).ok_or(Errno::ENOENT)?;
        match self.vacate(node) {
            Ok((origin, _)) => self.move_to(node, origin),
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound
                ) =>
            {
                Err(error)
            }
            Err(_) if self.tree()[node].at.as_ref() == Some(&temporary) => Ok(()),
            Err(_) => self.move_to(node, temporary),
        }
    }

    fn move_to(&mut self, node: NodeId, name: Name) -> io::Result<()> {
        let tree = &mut self.plan.comparison.history.tree;
        self.operations
            .rename(&tree.path(node), &tree.path_of(&name))?;
        tree.detach(node);
        tree.attach(node, name);
        Ok(())
    }

    fn merge(&mut self, node: NodeId) -> io::Result<()> {
        let origin = self.tree()[node]
            .is_gone()
            .then(|| self.vacate(node))
            .transpose()?;
        let history = &self.plan.comparison.history;
        let merged = self.plan.merged.get(&node).ok_or(Errno::ENOENT)?;
        let content = (merged.source != Source::Present)
            .then(|| merged.source.content(history))
            .transpose()?;
        let expected = self
            .plan
            .comparison
            .observed
            .get(&node)
            .map(|observed| observed.stamp);
        self.operations
            .put(&history.tree.path(node), expected, content, merged.mode)?;
        if let Some((origin, _)) = origin {
            self.plan.comparison.history.tree.attach(node, origin);
        }
        Ok(())
    }

    fn restore_file(&mut self, node: NodeId) -> io::Result<()> {
        if self.plan.merged.contains_key(&node) {
            return self.merge(node);
        }
        self.check_unchanged(node)?;
        self.unfinished.begin(node)?;
        let restored = self.recreate(node).and_then(|()| self.repair(node));
        if self.operations.is_half_written {
            // Whatever cut the write short, such as a full disk, would do the same to the next
            // file.
            self.is_stopped = true;
        } else if restored.is_ok() || !self.plan.comparison.history.half_written.contains(&node) {
            self.unfinished.finish(node);
        }
        restored
    }

    fn recreate(&mut self, node: NodeId) -> io::Result<()> {
        if !self.tree()[node].is_gone() {
            return Ok(());
        }
        let (origin, path) = self.vacate(node)?;
        let survivor = self.other_name_of(node);
        let history = &self.plan.comparison.history;
        let id = self.tree()[node].original;
        match history.tree.original_of(node) {
            Some(original) if !history.tree[node].is_directory => {
                self.operations
                    .bring_back(&path, original, survivor.as_deref(), history)?;
                self.plan.survivors.extend(id.map(|id| (id, node)));
            }
            original => self
                .operations
                .make_directory(&path, if original.is_some() { 0o700 } else { 0o777 })?,
        }
        self.plan.comparison.history.tree.attach(node, origin);
        Ok(())
    }

    /// A name that the file of the removed `node` still has.
    fn other_name_of(&mut self, node: NodeId) -> Option<PathBuf> {
        let history = &self.plan.comparison.history;
        if let Some(survivor) = self.plan.survivor(node) {
            return Some(history.tree.path(survivor));
        }
        // The names that the run never touched are looked for: to link to, or to keep what they
        // hold before it is reverted.
        let original = history.tree.original_of(node)?;
        let was = original.was;
        let is_kept_unchanged =
            original.altered.is_none() && history.stores.link_of(original).is_some();
        if was.links <= 1 || was.is_directory() || is_kept_unchanged {
            return None;
        }
        let path = self
            .names
            .get_or_insert_with(|| names_in(self.workspace, history))
            .get(&was.identity())?;
        let found = self.operations.stamp(path).ok()?;
        let is_it = history
            .states_of(found)
            .any(|state| state.identity() == was.identity());
        (is_it && (found.looks_like(&was) || !history.is_written_later(found)))
            .then(|| path.clone())
    }

    fn repair(&mut self, node: NodeId) -> io::Result<()> {
        let history = &self.plan.comparison.history;
        let Some(original) = history.tree.original_of(node) else {
            return Ok(());
        };
        let is_back = self.plan.steps.actions.get(&node) == Some(&Action::Recreate);
        self.operations
            .repair(&history.tree.path(node), original, is_back, history)
    }

    /// Lets go of the links to files that are back, and notes what the files now stand for.
    pub fn finish(&mut self, restored: Option<JournalFile>) -> io::Result<()> {
        let comparison = &self.plan.comparison;
        let tree = self.plan.comparison.tree();
        self.unfinished.close(|node| {
            comparison
                .observed
                .get(&node)
                .is_some_and(|observed| !observed.differs())
        })?;
        let gone = tree.ids().filter(|&node| tree[node].is_gone());
        let missing: FxHashSet<_> = gone.map(|node| tree[node].original).collect();
        let present = tree.present();
        // A link in the store is let go once every name of its file is back.
        for &node in &present {
            if let Some(original) = tree.original_of(node)
                && !tree[node].is_directory
                && !missing.contains(&tree[node].original)
                && let Some((store, kept)) = comparison.history.stores.link_of(original)
                && let Ok(now) = self.operations.stamp(&tree.path(node))
                && now.identity() == kept.identity()
            {
                store.remove(&link_name(original.was.id));
            }
        }
        // Directories that were opened only for the undo are locked again, from the bottom up.
        for &node in present.iter().rev() {
            if tree[node].is_directory
                && !(self.done.contains(&node) && tree.is_altered(node))
                && let Some(observed) = comparison.observed.get(&node)
            {
                self.operations
                    .restore_mode(&tree.path(node), observed.stamp)?;
            }
        }
        let Some(mut restored) = restored else {
            return Ok(());
        };
        // The undo of an earlier run has to recognise these files, though their stamps are new.
        for node in present {
            let is_untouched = comparison
                .observed
                .get(&node)
                .is_some_and(|it| !it.is_later && !it.differs());
            if (is_untouched || self.done.contains(&node))
                && !comparison.shared.contains_key(&node)
                && let Some(&Original { was, .. }) = tree.original_of(node)
                && let Ok(now) = self.operations.stamp(&tree.path(node))
            {
                restored.append(&Record::Restored { now, was }, Status::Done)?;
            }
        }
        Ok(())
    }
}

/// Whether the run made the directory or set its mode. Any other that is locked, its owner has
/// locked.
pub fn has_mode_from_run(tree: &Tree, node: NodeId) -> bool {
    tree[node].is_new() || tree.is_altered(node)
}

/// A name for each file under `top`, and for each earlier file that an undo has made it stand for.
fn names_in(top: &Path, history: &History) -> FxHashMap<Identity, PathBuf> {
    let mut names = FxHashMap::default();
    let mut opener = Opener::default();
    for file in WalkDir::new(top)
        .same_file_system(true)
        .into_iter()
        .flatten()
    {
        let found = opener
            .find(file.path())
            .filter(|found| !found.is_directory());
        let states = found.into_iter().flat_map(|found| history.states_of(found));
        names.extend(states.map(|state| (state.identity(), file.path().to_owned())));
    }
    names
}
