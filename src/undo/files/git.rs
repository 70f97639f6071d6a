//! What undo knows about git directories.

use std::path::Path;

use super::{Content, FileAt, Opener};

use crate::workspace;

const LARGEST_INDEX: u64 = 256 << 20;

/// The outermost git directory that `path` is or lies in.
pub fn enclosing_directory(path: &Path) -> Option<&Path> {
    path.ancestors()
        .filter(|top| top.as_os_str().as_encoded_bytes().ends_with(b".git"))
        .last()
}

/// Whether `path` lies among the objects of `git_directory` or of one of its submodules. A shared
/// index counts as one: it is named by its content, and an index that stays may need it.
pub fn is_object(path: &Path, git_directory: &Path) -> bool {
    let names = path.strip_prefix(git_directory).into_iter().flatten();
    names
        .take_while(|name| *name != "refs")
        .any(|name| name == "objects")
        || is_shared_index(path)
}

/// Whether `path` is the part of a split index that never changes.
pub fn is_shared_index(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"sharedindex.") && path.with_file_name("HEAD").exists()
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
    workspace::staged_digest(&read_index(location)?, |name| {
        read_index(Opener::default().locate(&path.with_file_name(name)).ok()?)
    })
}

fn read_index(location: FileAt) -> Option<Vec<u8>> {
    let content = Content::of(location, libc::S_IFREG).ok()?;
    content.into_bytes(LARGEST_INDEX).ok()
}
