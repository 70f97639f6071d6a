//! What undo knows about git directories.

use std::path::Path;

use super::{Content, FileAt};

use crate::workspace;

const LARGEST_INDEX: u64 = 256 << 20;

/// The outermost git directory that `path` is or lies in.
pub fn enclosing_directory(path: &Path) -> Option<&Path> {
    path.ancestors()
        .filter(|top| top.as_os_str().as_encoded_bytes().ends_with(b".git"))
        .last()
}

/// Whether `path` lies among the objects of `git_directory` or of one of its submodules.
pub fn is_object(path: &Path, git_directory: &Path) -> bool {
    let names = path.strip_prefix(git_directory).into_iter().flatten();
    names
        .take_while(|name| *name != "refs")
        .any(|name| name == "objects")
}

/// Whether `path` is laid out as a git directory, whatever its name.
pub fn is_repository(path: &Path) -> bool {
    ["objects", "HEAD", "refs"]
        .iter()
        .all(|name| path.join(name).symlink_metadata().is_ok())
}

/// If `path` is that of an index: a digest of what the file at `location` has staged. `git status`
/// rewrites the file, but does not change that.
pub fn staged(path: &Path, location: FileAt) -> Option<u64> {
    if !path.as_os_str().as_encoded_bytes().ends_with(b"/index")
        || !path.with_file_name("HEAD").exists()
    {
        return None;
    }
    let index = Content::of(location, libc::S_IFREG)
        .ok()?
        .into_bytes(LARGEST_INDEX)
        .ok()?;
    workspace::staged_digest(&index)
}
