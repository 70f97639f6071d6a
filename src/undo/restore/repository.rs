//! The files of a git directory depend on each other. Somebody's commit builds on the run's objects
//! without changing them, so undoing such a directory file by file could break the repository.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use crate::undo::diff::comparison::Comparison;
use crate::undo::files::{Opener, git};
use crate::undo::format::{NodeId, ROOT, Tree};
use crate::workspace;

/// How far a search for repositories that borrow objects goes: directories up, then down, and
/// entries from each.
const SEARCH_UP: usize = 3;
const SEARCH_DOWN: usize = 3;
const SEARCH_ENTRIES: usize = 2000;
const LONGEST_POINTER: u64 = 4096;

/// What others have done in a repository since the run's first change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OtherUse {
    Untouched,
    /// Something has been staged, fetched or set, which may need the run's objects.
    Used,
    /// A branch, a tag or `HEAD` has changed.
    MovedOn,
}

/// Finds the git directory that a node belongs to, whatever its name.
#[derive(Default)]
pub struct Repositories(FxHashMap<NodeId, Option<NodeId>>);

impl Repositories {
    /// The outermost one, so that submodules and linked worktrees go with their repository.
    pub fn of(&mut self, tree: &Tree, node: NodeId) -> Option<NodeId> {
        let place = tree[node].at.as_ref().or(tree[node].origin.as_ref())?;
        if tree[node].is_directory {
            return self.of_directory(tree, node);
        } else if &*place.1 != ".git" {
            return self.of_directory(tree, place.0);
        }
        // The file by which a linked worktree finds its git directory.
        let path = tree.path(node);
        let text = String::from_utf8(read_pointer(&path)?).ok()?;
        let target = workspace::resolve(&path.with_file_name(text.strip_prefix("gitdir:")?.trim()));
        self.of_directory(tree, tree.node_at(&target)?)
    }

    fn of_directory(&mut self, tree: &Tree, directory: NodeId) -> Option<NodeId> {
        let mut unknown = Vec::new();
        let mut node = directory;
        while node != ROOT && !self.0.contains_key(&node) && unknown.len() < tree.ids().len() {
            unknown.push(node);
            node = tree[node]
                .at
                .as_ref()
                .or(tree[node].origin.as_ref())
                .map_or(ROOT, |name| name.0);
        }
        let mut top = self.0.get(&node).copied().flatten();
        for node in unknown.into_iter().rev() {
            top = top.or_else(|| {
                let path = tree.path(node);
                (!tree[node].is_gone() && (path.ends_with(".git") || git::is_repository(&path)))
                    .then_some(node)
            });
            self.0.insert(node, top);
        }
        top
    }
}

fn read_pointer(path: &Path) -> Option<Vec<u8>> {
    let file = Opener::default().locate(path).ok()?.read().ok()?;
    crate::undo::files::Content::File(file)
        .into_bytes(LONGEST_POINTER)
        .ok()
}

pub fn other_use(comparison: &Comparison, git_directory: &Path) -> OtherUse {
    let history = &comparison.history;
    let mut opener = Opener::default();
    let mut most = OtherUse::Untouched;
    let mut walk = WalkDir::new(git_directory)
        .follow_root_links(false)
        .into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let path = entry.path();
        let is_object = git::is_object(path, git_directory);
        let is_recent = opener
            .find(path)
            .is_some_and(|found| history.is_written_since_start(found));
        if entry.file_type().is_dir() {
            // Objects are only ever added, which changes their directory.
            if is_object && !path.ends_with("objects") && !is_recent {
                walk.skip_current_dir();
            }
            continue;
        }
        let observed = comparison
            .tree()
            .node_at(path)
            .and_then(|node| comparison.observed.get(&node));
        if is_recent && observed.is_none_or(|observed| observed.is_later) {
            let inner = path.strip_prefix(git_directory).unwrap_or(path);
            most = most.max(if is_object {
                OtherUse::Used
            } else {
                use_of(inner)
            });
        }
    }
    most
}

/// What it means that this file of a git directory was written.
fn use_of(inner: &Path) -> OtherUse {
    let has = |name: &str| inner.iter().any(|part| part == name);
    // Editors fetch in the background.
    let is_own_reference = has("refs") && !has("remotes") && !has("prefetch") || has("reftable");
    if is_own_reference
        || inner.ends_with("HEAD") && !has("remotes")
        || inner.ends_with("packed-refs")
    {
        OtherUse::MovedOn
    } else {
        OtherUse::Used
    }
}

/// Whether a repository nearby borrows this one's objects, as after `git clone --shared`. Git keeps
/// no list of those, so they have to be looked for.
pub fn is_borrowed_from(comparison: &Comparison, git_directory: &Path) -> bool {
    let own = git_directory.join("objects");
    let borrows = |objects: PathBuf| {
        let list = objects.join("info/alternates");
        let is_the_runs = || {
            let node = comparison.tree().node_at(&list);
            node.is_some_and(|node| {
                comparison.tree()[node].is_new()
                    && other_use(comparison, &objects.with_file_name("")) == OtherUse::Untouched
            })
        };
        let text = read_pointer(&list).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        text.is_some_and(|text| {
            text.lines()
                .any(|line| workspace::resolve(&objects.join(line)) == own)
        }) && !is_the_runs()
    };
    git_directory
        .ancestors()
        .skip(1)
        .take(SEARCH_UP)
        .any(|top| {
            let walk = WalkDir::new(top)
                .max_depth(SEARCH_DOWN)
                .same_file_system(true)
                .into_iter();
            walk.filter_entry(|entry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            })
            .take(SEARCH_ENTRIES)
            .flatten()
            .filter(|entry| entry.file_type().is_dir())
            .any(|entry| {
                borrows(entry.path().join(".git/objects")) || borrows(entry.path().join("objects"))
            })
        })
}
