//! What undo knows about git directories.

use std::path::Path;

use super::{Content, Opener};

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

/// If `path` is an index: a digest of what it has staged. `git status` rewrites the file, but does
/// not change that.
pub fn staged(path: &Path, opener: &mut Opener) -> Option<u64> {
    enclosing_directory(
        Some(path).filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b"/index"))?,
    )?;
    let index = Content::of(opener.locate(path).ok()?, libc::S_IFREG)
        .ok()?
        .into_bytes(LARGEST_INDEX)
        .ok()?;
    workspace::staged_digest(&index)
}
