//! Carries out a plan, in an order in which each step is possible.

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

use super::operations::Operations;
use super::plan::{Action, Plan};
use crate::undo::diff::comparison::temporary_name;
use crate::undo::diff::history::History;
use crate::undo::files::opener::Opener;
use crate::undo::files::stamp::{Identity, Stamp};
use crate::undo::format::journal_file::{JournalFile, Status};
use crate::undo::format::record::Record;
use crate::undo::format::store::KeptAs;
use crate::undo::format::tree::{Name, NodeId, Original, ROOT, Tree};
use crate::undo::format::unfinished::Unfinished;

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
        let (failures, done) = (Vec::new(), FxHashSet::default());
        Self {
            plan,
            operations,
            unfinished,
            progress,
            failures,
            done,
            is_stopped: false,
            workspace,
            names: None,
        }
    }

    fn tree(&self) -> &Tree {
        self.plan.comparison.tree()
    }

    /// The nodes of `order` that have one of `actions` to do and pass `test`.
    fn due(
        &self,
        order: &[NodeId],
        actions: &[Action],
        test: impl Fn(&Tree, NodeId) -> bool,
    ) -> Vec<NodeId> {
        let is_due = |node: &NodeId| {
            self.plan
                .steps
                .get(node)
                .is_some_and(|action| actions.contains(action))
        };
        order
            .iter()
            .copied()
            .filter(is_due)
            .filter(|&node| test(self.tree(), node))
            .collect()
    }

    /// It can stop between any two files, but not while directories are on the move.
    pub fn take_steps(&mut self) {
        let (present, earlier) = (
            self.tree().walk(ROOT, |slot| slot.now),
            self.tree().walk(ROOT, |slot| slot.before),
        );
        let is_directory = |tree: &Tree, node: NodeId| tree[node].is_directory;
        let putting_back = [Action::Recreate, Action::MoveBack, Action::Revert];
        for &node in present
            .iter()
            .filter(|&&node| is_directory(self.tree(), node))
            .collect::<Vec<_>>()
        {
            let is_locked = self
                .plan
                .comparison
                .observed
                .get(&node)
                .is_some_and(|observed| observed.stamp.mode & 0o700 != 0o700);
            if is_locked && has_mode_from_run(self.tree(), node) {
                // If this fails, so do the steps that needed it.
                let _ = self
                    .operations
                    .make_accessible(&self.plan.comparison.tree().path(node));
            }
        }
        // A file that has replaced another goes only just before that one comes back.
        let is_extra = |tree: &Tree, node: NodeId| {
            let replaced = tree[node].at.as_ref().and_then(|at| tree.slot(at).before);
            !tree[node].is_directory
                && !replaced.is_some_and(|old| self.plan.steps.contains_key(&old))
        };
        for node in self.due(&present, &[Action::Remove], is_extra) {
            if self.should_continue() {
                self.step(node, Self::remove);
            }
        }
        if !self.should_continue() {
            return;
        }
        for node in self.due(&present, &[Action::MoveBack], |_, _| true) {
            self.attempt(node, Self::move_back_or_aside);
        }
        for node in self
            .due(&present, &[Action::Remove], is_directory)
            .into_iter()
            .rev()
        {
            self.step(node, Self::remove);
        }
        for node in self.due(
            &earlier,
            &[Action::Recreate, Action::MoveBack],
            |tree, node| tree[node].at != tree[node].origin,
        ) {
            if self.tree()[node].at.is_some() {
                self.attempt(node, Self::move_back);
            } else if self.tree()[node].is_directory {
                self.attempt(node, Self::recreate);
            }
        }
        for node in self.due(&earlier, &putting_back, |tree, node| {
            !tree[node].is_directory
        }) {
            if self.should_continue() {
                self.step(node, Self::restore_file);
            }
        }
        for node in self
            .due(&earlier, &putting_back, |tree, node| {
                tree[node].is_directory && tree[node].at.is_some()
            })
            .into_iter()
            .rev()
        {
            // A directory stays open for the rest of an undo that was stopped.
            let is_needed_open = self
                .tree()
                .original_of(node)
                .is_some_and(|original| original.was.mode & 0o700 != 0o700);
            if !(self.is_stopped && is_needed_open) {
                self.step(node, Self::repair);
            }
        }
    }

    fn should_continue(&mut self) -> bool {
        self.is_stopped =
            self.is_stopped || !(self.progress)(self.done.len(), self.plan.steps.len());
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

    fn remove(&mut self, node: NodeId) -> io::Result<()> {
        self.operations
            .remove(&self.plan.comparison.tree().path(node))?;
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
        let path = tree.path(origin.0).join(&*origin.1);
        match tree.slot(&origin).now {
            _ if tree[node].at.is_some() && path.starts_with(tree.path(node)) => {
                return Err(Errno::EEXIST.into());
            }
            Some(other)
                if !tree[other].is_directory
                    && self.plan.steps.get(&other) == Some(&Action::Remove) =>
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
            .rename(&tree.path(node), &tree.path(name.0).join(&*name.1))?;
        tree.detach(node);
        tree.attach(node, name);
        Ok(())
    }

    fn restore_file(&mut self, node: NodeId) -> io::Result<()> {
        self.unfinished.begin(node)?;
        let recreated = if self.tree()[node].at.is_none() {
            self.recreate(node)
        } else {
            Ok(())
        };
        let restored = recreated.and_then(|()| self.repair(node));
        if self.operations.is_half_written {
            // Whatever cut the write short, such as a full disk, would do the same to the next file.
            self.is_stopped = true;
        } else if restored.is_ok() || !self.plan.comparison.history.half_written.contains(&node) {
            self.unfinished.finish(node);
        }
        restored
    }

    fn recreate(&mut self, node: NodeId) -> io::Result<()> {
        let (origin, path) = self.vacate(node)?;
        let survivor = self.other_name_of(node);
        let (history, id) = (&self.plan.comparison.history, self.tree()[node].original);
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
        if let Some(&survivor) = self.plan.survivors.get(&history.tree[node].original?) {
            return Some(history.tree.path(survivor));
        }
        // The names that the run never touched are looked for: to link to, or to keep what they hold before it is reverted.
        let is_worth_it = |original: &&Original| {
            let has_names = original.was.links > 1 && !original.was.is_directory();
            has_names
                && (original.altered.is_some()
                    || history.store_of(original, KeptAs::Link).is_none())
        };
        let was = history.tree.original_of(node).filter(is_worth_it)?.was;
        let path = self
            .names
            .get_or_insert_with(|| names_in(self.workspace, history))
            .get(&was.identity())?;
        let is_it = |found: &Stamp| {
            history
                .states_of(*found)
                .any(|state| state.identity() == was.identity())
        };
        let found = self.operations.stamp(path).ok().filter(is_it)?;
        (found.looks_like(&was) || !history.is_written_later(found)).then(|| path.clone())
    }

    fn repair(&mut self, node: NodeId) -> io::Result<()> {
        let history = &self.plan.comparison.history;
        let Some(original) = history.tree.original_of(node) else {
            return Ok(());
        };
        let is_back = self.plan.steps.get(&node) == Some(&Action::Recreate);
        self.operations
            .repair(&history.tree.path(node), original, is_back, history)
    }

    /// Lets go of the links to files that are back, and notes what the files now stand for.
    pub fn finish(&mut self, mut restored: JournalFile) -> io::Result<()> {
        let (comparison, tree) = (&self.plan.comparison, self.plan.comparison.tree());
        self.unfinished.close(|node| {
            comparison
                .observed
                .get(&node)
                .is_some_and(|observed| !observed.differs())
        })?;
        let missing: FxHashSet<_> = tree
            .ids()
            .filter(|&node| tree[node].at.is_none())
            .filter_map(|node| tree[node].original)
            .collect();
        let is_as_it_was = |node: &NodeId| {
            let is_untouched = comparison
                .observed
                .get(node)
                .is_some_and(|observed| !observed.is_later && !observed.differs());
            self.done.contains(node) || is_untouched
        };
        let present = tree.walk(ROOT, |slot| slot.now);
        for &node in &present {
            let Some(original) = tree
                .original_of(node)
                .filter(|_| !tree[node].original.is_some_and(|id| missing.contains(&id)))
            else {
                continue;
            };
            if let Some(store) = comparison
                .history
                .store_of(original, KeptAs::Link)
                .filter(|_| !tree[node].is_directory)
                && let Ok(kept) = Stamp::of(store.locate(&KeptAs::Link.name(original.was.id)))
                && self
                    .operations
                    .stamp(&tree.path(node))
                    .is_ok_and(|now| now.identity() == kept.identity())
            {
                store.remove(KeptAs::Link, original.was.id);
            }
        }
        for &node in present
            .iter()
            .rev()
            .filter(|&&node| tree[node].is_directory)
        {
            let has_its_mode = self.done.contains(&node)
                && tree
                    .original_of(node)
                    .is_some_and(|original| original.altered.is_some());
            if let Some(observed) = comparison.observed.get(&node).filter(|_| !has_its_mode) {
                self.operations
                    .restore_mode(&tree.path(node), observed.stamp)?;
            }
        }
        for node in present.into_iter().filter(is_as_it_was) {
            if let (Some(original), Ok(now)) = (
                tree.original_of(node),
                self.operations.stamp(&tree.path(node)),
            ) {
                restored.append(
                    &Record::Restored {
                        now,
                        was: original.was,
                    },
                    Status::Done,
                )?;
            }
        }
        Ok(())
    }
}

/// Whether the run made the directory or set its mode. Any other that is locked, its owner has locked.
pub fn has_mode_from_run(tree: &Tree, node: NodeId) -> bool {
    tree[node].origin.is_none()
        || tree
            .original_of(node)
            .is_some_and(|original| original.altered.is_some())
}

/// A name for each file under `top`, and for each earlier file that an undo has made it stand for.
fn names_in(top: &Path, history: &History) -> FxHashMap<Identity, PathBuf> {
    let (mut names, mut opener) = (FxHashMap::default(), Opener::default());
    for file in WalkDir::new(top)
        .same_file_system(true)
        .into_iter()
        .flatten()
    {
        let found = opener
            .stamp(file.path())
            .ok()
            .flatten()
            .filter(|found| !found.is_directory());
        let states = found.into_iter().flat_map(|found| history.states_of(found));
        names.extend(states.map(|state| (state.identity(), file.path().to_owned())));
    }
    names
}
