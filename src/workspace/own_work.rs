//! Whether the edits, stashes and commits in a repository are the run's own, so that discarding
//! them loses nothing of anybody else's. What guard cannot tell counts as somebody else's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::git::{History, Index, ObjectId, ObjectKind, Objects, References, Repository, Stamp};
use super::{Provenance, read_regular};
use crate::request::File;

/// The run's own commits are few. A longer line of them counts as somebody else's.
const MOST_COMMITS: usize = 500;
/// Only this many references are searched for one that keeps a commit.
const MOST_KEEPERS: usize = 32;
const LARGEST_FILE: u64 = 16 << 20;

pub struct OwnWork<'a> {
    provenance: &'a Provenance,
    repository: &'a Repository,
    objects: Objects,
    references: References,
    before: Arc<History>,
}

impl<'a> OwnWork<'a> {
    /// `None` unless `repository` is the workspace's, or a work tree of it that lies in the workspace.
    pub fn of(provenance: &'a Provenance, repository: &'a Repository) -> Option<Self> {
        Some(Self {
            before: provenance.git.history_of(repository)?,
            objects: Objects::open(&repository.common),
            references: References::read(repository, &|_| true),
            provenance,
            repository,
        })
    }

    pub fn resolve(&self, revision: &str) -> Option<ObjectId> {
        self.references.resolve(revision, &self.objects)
    }

    /// The files with somebody else's uncommitted work that git would overwrite from the index, or
    /// from `source`. `is_named` says which paths it is told to.
    pub fn others_files(
        &self,
        source: Option<&ObjectId>,
        is_named: &dyn Fn(&Path) -> bool,
    ) -> Option<Vec<PathBuf>> {
        let index = Index::read(&self.repository.own)?;
        let head = self.objects.commit(&self.resolve("HEAD")?)?.tree;
        let committed = self.objects.files_in(&head)?;
        let mut changed = BTreeSet::new();
        for (name, staged) in index.entries() {
            let name = Path::new(OsStr::from_bytes(name));
            if !is_named(name) {
                continue;
            }
            let path = self.repository.top.join(name);
            let is_modified = path.symlink_metadata().is_ok_and(|found| {
                Stamp::from(&found) != staged.stamp
                    && !self.id_of(&path).is_some_and(|id| id.is(staged))
            });
            if is_modified || !committed.get(name).is_some_and(|id| id.is(staged)) {
                changed.insert(name.to_owned());
            }
        }
        let source = match source {
            Some(source) => self.objects.files_in(&self.objects.commit(source)?.tree)?,
            None => committed,
        };
        let is_untracked = |name: &PathBuf| index.get(name.as_os_str().as_bytes()).is_none();
        changed.extend(
            source
                .into_keys()
                .filter(|it| is_named(it) && is_untracked(it)),
        );
        changed.retain(|name| self.has_held_others_work(name) && !self.is_stashed(name));
        Some(
            changed
                .iter()
                .map(|it| self.repository.top.join(it))
                .collect(),
        )
    }

    /// Whether the run made the stash `revision`, and all that is somebody else's in it is also in
    /// the work tree or in the latest commit.
    pub fn is_own_stash(&self, revision: &str) -> Option<bool> {
        let id = self.resolve(revision).filter(|id| self.is_made(id))?;
        let stash = self.objects.commit(&id)?;
        let head = self.objects.commit(&self.resolve("HEAD")?)?.tree;
        // The other parents hold what was staged, and the untracked files.
        let (base, parts) = stash.parents.split_first()?;
        let base = self.objects.commit(base)?.tree;
        for part in parts.iter().chain([&id]) {
            let tree = self.objects.commit(part)?.tree;
            for (name, entry) in self.objects.differences(&base, &tree) {
                let Some(entry) = entry else { continue };
                let is_elsewhere = self.objects.entry_at(&head, &name).as_ref() == Some(&entry)
                    || self.id_of(&self.repository.top.join(&name)) == Some(entry.id);
                if !is_elsewhere && self.has_held_others_work(&name) {
                    return Some(false);
                }
            }
        }
        Some(true)
    }

    /// The revisions of all stashes.
    pub fn stashes(&self) -> impl Iterator<Item = String> {
        let revisions = (0..).map(|age| format!("stash@{{{age}}}"));
        revisions.take_while(|revision| self.resolve(revision).is_some())
    }

    /// Whether the reference with this full name is missing, or is the run's with all that only it
    /// leads to.
    pub fn is_own_reference(&self, name: &str) -> bool {
        let Some(tip) = self.references.follow(name) else {
            return true;
        };
        let others = self.references.shared().filter(|(other, _)| *other != name);
        let keepers: Vec<_> = others.map(|(_, id)| id).take(MOST_KEEPERS).collect();
        self.before.references.follow(name).is_none() && self.are_own_commits(tip, &keepers)
    }

    /// Whether moving `HEAD` to `target` leaves only the run's own commits behind.
    pub fn may_move_head(&self, target: &ObjectId) -> Option<bool> {
        let name = self.references.named_by_head()?;
        Some(self.may_move(name, &self.resolve("HEAD")?, target))
    }

    /// The same for the branch with this full name. Setting one that is missing loses nothing.
    pub fn may_move_branch(&self, name: &str, target: &ObjectId) -> bool {
        let tip = self.references.follow(name);
        tip.is_none_or(|tip| self.may_move(name, tip, target))
    }

    fn may_move(&self, name: &str, tip: &ObjectId, target: &ObjectId) -> bool {
        // A rebase makes new commits of the user's old ones.
        let old_tip = self.before.references.follow(name);
        tip == target
            || old_tip.is_none_or(|old| self.leads_to(target, old))
                && self.are_own_commits(tip, &[target])
    }

    /// Whether the run made each commit from `tip` on that no keeper leads to, of its own edits.
    fn are_own_commits(&self, tip: &ObjectId, keepers: &[&ObjectId]) -> bool {
        let (mut pending, mut seen) = (vec![tip.clone()], FxHashSet::default());
        while let Some(id) = pending.pop() {
            if !seen.insert(id.clone()) || keepers.contains(&&id) {
                continue;
            }
            let commit = self.objects.commit(&id).filter(|_| self.is_made(&id));
            match commit.filter(|_| seen.len() < MOST_COMMITS && self.has_only_own_edits(&id)) {
                Some(commit) => pending.extend(commit.parents),
                None if keepers.iter().any(|keeper| self.leads_to(keeper, &id)) => {}
                None => return false,
            }
        }
        true
    }

    /// A commit that was amended, picked or rebased keeps its author's time.
    fn has_only_own_edits(&self, id: &ObjectId) -> bool {
        let edits = || {
            let commit = self.objects.commit(id)?;
            let parent = self.objects.commit(commit.parents.first()?)?;
            (self.objects.authored_at(id)? >= self.provenance.began())
                .then(|| self.objects.differences(&parent.tree, &commit.tree))
        };
        edits().is_some_and(|edits| !edits.iter().any(|it| self.has_held_others_work(&it.0)))
    }

    fn leads_to(&self, tip: &ObjectId, id: &ObjectId) -> bool {
        tip == id
            || self
                .objects
                .common_ancestor(tip.clone(), id.clone())
                .as_ref()
                == Some(id)
    }

    fn is_made(&self, id: &ObjectId) -> bool {
        let hex = id.hex();
        let path = format!("objects/{}/{}", &hex[..2], &hex[2..]);
        self.provenance
            .is_made(&File::at(self.repository.common.join(path)))
    }

    /// For a file that differs from the latest commit, or did: whether somebody else had a part in it.
    fn has_held_others_work(&self, name: &Path) -> bool {
        let path = self.repository.top.join(name);
        self.provenance.has_others_edits(&File::at(path.clone())) || self.was_staged(name, &path)
    }

    fn was_staged(&self, name: &Path, path: &Path) -> bool {
        let committed = || {
            let head = self
                .objects
                .commit(self.before.references.follow("HEAD")?)?;
            self.objects.entry_at(&head.tree, name)
        };
        let staged = self.provenance.git.staged(path);
        staged.is_some_and(|staged| !committed().is_some_and(|entry| entry.id.is(staged)))
    }

    /// Whether the latest stash holds the file as it is, as after `git stash store`.
    fn is_stashed(&self, name: &Path) -> bool {
        let stash = self
            .resolve("refs/stash")
            .and_then(|id| self.objects.commit(&id));
        let entry = stash.and_then(|stash| self.objects.entry_at(&stash.tree, name));
        entry.is_some_and(|entry| self.id_of(&self.repository.top.join(name)) == Some(entry.id))
    }

    /// The id that the file at `path` would have in git.
    fn id_of(&self, path: &Path) -> Option<ObjectId> {
        let content = match path.read_link() {
            Ok(target) => target.into_os_string().into_vec(),
            Err(_) => read_regular(path, LARGEST_FILE).ok()?,
        };
        Some(
            self.references
                .tips()
                .next()?
                .of_content(ObjectKind::Blob, &content),
        )
    }
}
