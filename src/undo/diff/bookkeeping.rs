//! Which changed files are git's own.

use std::path::Path;

use crate::workspace::Workspace;

/// The rest of `path`, if it lies in a git directory.
pub fn in_git_directory<'a>(path: &'a Path, workspace: &Workspace) -> Option<&'a Path> {
    let is_git_directory = |top: &&Path| {
        top.ends_with(".git") || workspace.git_directories.iter().any(|known| known == top)
    };
    path.strip_prefix(path.ancestors().find(is_git_directory)?)
        .ok()
}

/// Git's objects, references and logs, which git shows better. Its settings and hooks are worth a
/// look.
pub fn is_bookkeeping(path: &Path, workspace: &Workspace) -> bool {
    in_git_directory(path, workspace)
        .and_then(|inner| inner.iter().next()?.to_str())
        .is_some_and(|name| {
            ["objects", "refs", "logs", "index", "packed-refs"].contains(&name)
                || name.ends_with("HEAD")
                || name.ends_with("MSG")
        })
}
