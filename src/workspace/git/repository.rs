//! Finds a work tree's git directories without running git, which would run what the repository's
//! settings name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::workspace::{read_regular, trace};

#[derive(Clone, Debug)]
pub struct Repository {
    /// The top of the work tree.
    pub top: PathBuf,
    /// Holds `HEAD` and the index.
    pub own: PathBuf,
    /// Holds the objects, settings and hooks. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl Repository {
    /// The repository whose work tree holds `directory`, looking no higher than `is_too_wide`
    /// allows.
    pub fn around(directory: &Path, is_too_wide: impl Fn(&Path) -> bool) -> Option<Self> {
        let found = directory
            .ancestors()
            .take_while(|above| !is_too_wide(above))
            .find_map(Self::at)?;
        // Anyone can make /tmp/.git, and would choose the workspace of every run under it.
        let owner = |path: &Path| path.symlink_metadata().ok().map(|found| found.uid());
        let is_planted = || {
            let maker = owner(&found.top.join(".git"));
            maker != Some(nix::unistd::geteuid().as_raw()) && maker != owner(directory)
        };
        (found.top == directory || !is_planted()).then_some(found)
    }

    /// The repository whose work tree starts at `top`.
    pub fn at(top: &Path) -> Option<Self> {
        let entry = top.join(".git");
        let kind = entry.symlink_metadata().ok()?.file_type();
        let own = if kind.is_dir() {
            entry.clone()
        } else if entry.is_dir() {
            trace(top, ".git".as_ref()).0
        } else {
            pointed_to(&entry, b"gitdir:")?
        };
        own.join("HEAD").symlink_metadata().ok()?;
        let mut found = Self {
            top: top.to_owned(),
            common: own.clone(),
            own,
        };
        if kind.is_dir() {
            return Some(found);
        }
        // The pointer may have come in an archive, and must not hand over just any directory.
        let is_genuine = match pointed_to(&found.own.join("commondir"), b"") {
            Some(common) => {
                found.common = common;
                found.own.parent() == Some(&found.common.join("worktrees"))
                    && pointed_to(&found.own.join("gitdir"), b"")
                        .is_some_and(|back| back == entry || !back.exists())
            }
            None => found.own.join("objects").is_dir() && !found.own.ends_with(".git"),
        };
        if !is_genuine {
            (found.own, found.common) = (entry.clone(), entry);
        }
        Some(found)
    }

    /// For a linked worktree, the top of the main one, or the repository itself if that is bare.
    pub fn main_worktree(&self) -> Option<&Path> {
        // The repository must know this worktree. A `.git` file alone may have come in an archive.
        let is_linked = self.own != self.common
            && pointed_to(&self.own.join("gitdir"), b"") == Some(self.top.join(".git"));
        let top = self
            .common
            .parent()
            .filter(|_| self.common.ends_with(".git"));
        is_linked.then(|| top.unwrap_or(&self.common))
    }

    /// Its git directories, the outermost last.
    pub fn directories(&self) -> Vec<PathBuf> {
        let mut directories = vec![self.own.clone(), self.common.clone()];
        directories.dedup();
        directories
    }
}

/// The path that `file` holds after `label`.
fn pointed_to(file: &Path, label: &[u8]) -> Option<PathBuf> {
    let text = read_regular(file, libc::PATH_MAX as u64).ok()?;
    Some(
        trace(
            file.parent()?,
            OsStr::from_bytes(text.strip_prefix(label)?.trim_ascii()).as_ref(),
        )
        .0,
    )
}
