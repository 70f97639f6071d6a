//! The files of a git directory depend on each other. A later commit builds on the run's objects
//! without changing them, so undoing such a directory file by file could break the repository.

use std::path::Path;

use crate::undo::diff::comparison::Comparison;
use crate::undo::files::{Opener, git};

/// What has happened in a repository since the run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaterUse {
    Untouched,
    /// Something has been staged, fetched or set, which may need the run's objects.
    Used,
    /// A branch, a tag or `HEAD` has changed.
    MovedOn,
}

pub fn later_use(comparison: &Comparison, git_directory: &Path) -> LaterUse {
    let mut opener = Opener::default();
    let mut most = LaterUse::Untouched;
    let walk = walkdir::WalkDir::new(git_directory)
        .follow_root_links(false)
        .into_iter();
    for file in walk
        .filter_entry(|entry| !git::is_object(entry.path(), git_directory))
        .flatten()
    {
        let path = file.path();
        let observed = comparison
            .tree()
            .node_at(path)
            .and_then(|node| comparison.observed.get(&node));
        if !file.file_type().is_dir()
            && observed.is_none_or(|observed| observed.is_later)
            && opener
                .find(path)
                .is_some_and(|found| comparison.history.is_written_later(found))
        {
            most = most.max(use_of(path.strip_prefix(git_directory).unwrap_or(path)));
        }
    }
    most
}

/// What it means that this file of a git directory was written.
fn use_of(inner: &Path) -> LaterUse {
    let has = |name: &str| inner.iter().any(|part| part == name);
    // Editors fetch in the background.
    let is_own_reference = has("refs") && !has("remotes") && !has("prefetch") || has("reftable");
    if is_own_reference
        || inner.ends_with("HEAD") && !has("remotes")
        || inner.ends_with("packed-refs")
    {
        LaterUse::MovedOn
    } else {
        LaterUse::Used
    }
}
