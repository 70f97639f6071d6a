//! The versions of files that a repository held before the run: those in the commits that its
//! references led to then. Objects are named by their hashes, so the run cannot add to that.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::{ObjectId, ObjectKind, Objects};
use super::references::References;
use super::repository::Repository;
use super::trees::TreeEntry;

/// A version that only later commits in the search hold is not found, which can only cause a
/// question.
const MOST_COMMITS: usize = 10_000;
const MOST_ANSWERS: usize = 10_000;

/// Something that a commit can hold at a path.
#[derive(Clone, Copy)]
pub enum Version<'a> {
    File(&'a [u8]),
    /// A symbolic link to this target.
    Link(&'a [u8]),
    /// Anything at all.
    Any,
}

/// A path, with the file type and the id that are looked for there.
type Query = (PathBuf, Option<(u32, ObjectId)>);

#[derive(Debug)]
pub struct History {
    objects: PathBuf,
    pub references: References,
    tips: Vec<ObjectId>,
    answers: Mutex<FxHashMap<Query, bool>>,
}

impl History {
    /// `is_old` tells the files of references that the run cannot have written.
    pub fn new(repository: &Repository, is_old: &dyn Fn(&Path) -> bool) -> Self {
        let references = References::read(repository, is_old);
        Self {
            objects: repository.common.clone(),
            tips: references.tips().take(MOST_COMMITS / 2).cloned().collect(),
            references,
            answers: Mutex::default(),
        }
    }

    /// Whether a commit holds `version` at `path`, which is relative to the top of the work tree.
    pub fn holds(&self, path: &Path, version: Version) -> bool {
        let Some(like) = self.tips.first() else {
            return false;
        };
        let wanted = match version {
            Version::File(bytes) => Some((libc::S_IFREG, like.of_content(ObjectKind::Blob, bytes))),
            Version::Link(bytes) => Some((libc::S_IFLNK, like.of_content(ObjectKind::Blob, bytes))),
            Version::Any => None,
        };
        let query = (path.to_owned(), wanted);
        if let Some(known) = self.answers.lock().get(&query) {
            return *known;
        }
        let answer = self.search(&query);
        let mut answers = self.answers.lock();
        if answers.len() < MOST_ANSWERS {
            answers.insert(query, answer);
        }
        answer
    }

    /// What the commits at the first few references hold at `path`.
    pub fn latest_versions(&self, path: &Path) -> Vec<Vec<u8>> {
        const MOST_TIPS: usize = 64;
        let objects = Objects::open(&self.objects);
        let mut seen = FxHashSet::default();
        let commits = self.tips.iter().take(MOST_TIPS);
        commits
            .filter_map(|id| objects.entry_at(&objects.commit(id)?.tree, path))
            .filter(|entry| seen.insert(entry.id.clone()))
            .filter_map(|entry| Some(objects.read(&entry.id)?.1.to_vec()))
            .collect()
    }

    fn search(&self, (path, wanted): &Query) -> bool {
        let objects = Objects::open(&self.objects);
        // Most new content is in no commit at all, and needs no walk.
        if wanted
            .as_ref()
            .is_some_and(|(_, id)| objects.read(id).is_none())
        {
            return false;
        }
        let is_wanted = |TreeEntry { file_type, id }| {
            wanted
                .as_ref()
                .is_none_or(|wanted| *wanted == (file_type, id))
        };
        let mut pending: VecDeque<_> = self.tips.iter().cloned().collect();
        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop_front().filter(|_| seen.len() < MOST_COMMITS) {
            let Some(commit) = seen
                .insert(id.clone())
                .then(|| objects.commit(&id))
                .flatten()
            else {
                continue;
            };
            if objects.entry_at(&commit.tree, path).is_some_and(is_wanted) {
                return true;
            }
            pending.extend(commit.parents);
        }
        false
    }
}
