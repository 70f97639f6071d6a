//! Git directories, whose files depend on each other. A later commit builds on the run's objects without changing
//! them, so undoing such a directory file by file could leave the repository broken.

use std::path::Path;

use super::content::Content;
use super::opener::Opener;
use crate::undo::diff::comparison::Comparison;
use crate::undo::format::tree::Lookup;
use crate::workspace;

const LARGEST_INDEX: u64 = 256 << 20;

/// What has happened in a repository since the run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaterUse {
    Untouched,
    /// Something has been staged, fetched or set, which may need the run's objects.
    Used,
    /// A branch, a tag or `HEAD` has changed.
    MovedOn,
}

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

/// If `path` is an index: a digest of what it has staged. `git status` rewrites the file, but does not change that.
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

impl Comparison {
    pub(crate) fn later_use(&self, git_directory: &Path) -> LaterUse {
        let mut opener = Opener::default();
        let mut is_later = |path: &Path| match self.tree().lookup(path) {
            Lookup::Present(node)
                if self
                    .observed
                    .get(&node)
                    .is_some_and(|observed| !observed.is_later) =>
            {
                false
            }
            _ => opener
                .stamp(path)
                .ok()
                .flatten()
                .is_some_and(|found| self.history.is_written_later(found)),
        };
        let kind = |path: &Path| {
            let inner = path.strip_prefix(git_directory).unwrap_or(path);
            let has = |name: &str| inner.iter().any(|part| part == name);
            // Editors fetch in the background.
            let is_own_reference =
                has("refs") && !has("remotes") && !has("prefetch") || has("reftable");
            if is_own_reference
                || inner.ends_with("HEAD") && !has("remotes")
                || inner.ends_with("packed-refs")
            {
                LaterUse::MovedOn
            } else {
                LaterUse::Used
            }
        };
        let walk = walkdir::WalkDir::new(git_directory)
            .follow_root_links(false)
            .into_iter();
        let files = walk
            .filter_entry(|entry| !is_object(entry.path(), git_directory))
            .flatten();
        let later = files.filter(|file| !file.file_type().is_dir() && is_later(file.path()));
        later
            .map(|file| kind(file.path()))
            .max()
            .unwrap_or(LaterUse::Untouched)
    }
}
