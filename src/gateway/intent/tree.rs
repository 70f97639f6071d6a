//! The directory tree that a question about one file is also about.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use crate::request::{Caller, File};
use crate::workspace::{Workspace, is_under, resolve};

/// Under HOME, these hold the directories of many programs.
const SHARED: [&str; 6] = [
    ".config",
    ".cache",
    ".local",
    ".local/share",
    ".local/state",
    ".local/lib",
];
const MOST_ARGUMENTS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub top: PathBuf,
    /// The directory holds unrelated things, as HOME does. Of the directories in it, only those
    /// that the run has made belong to the tree.
    pub is_shallow: bool,
}

impl Tree {
    pub fn at(top: &Path, workspace: &Workspace) -> Self {
        Self {
            top: top.to_owned(),
            is_shallow: holds_unrelated_things(top, workspace),
        }
    }

    /// The directory of `path`, or a higher one that `caller` is evidently at work in: one that the
    /// run has made, that its words name or it runs in, or one program's directory under HOME.
    pub fn around(path: &Path, caller: &dyn Caller, workspace: &Workspace) -> Option<Self> {
        let cwd = caller.cwd();
        let words = caller.arguments().into_iter().skip(1).take(MOST_ARGUMENTS);
        let named: Vec<_> = words.map(|word| resolve(&cwd.join(word))).collect();
        let is_at_work_in = |directory: &&Path| {
            *directory == cwd
                || named.iter().any(|named| named == directory)
                || is_new(directory, workspace)
                || is_one_programs(directory, workspace)
        };
        let above = path.ancestors().skip(1);
        let highest = above
            .take_while(|directory| !holds_unrelated_things(directory, workspace))
            .filter(is_at_work_in)
            .last();
        Some(Self::at(highest.or(path.parent())?, workspace))
    }

    /// The smallest tree that holds both, unless that would hold unrelated things.
    pub fn joined_with(&self, other: &Self, workspace: &Workspace) -> Option<Self> {
        let top = self.top.ancestors().find(|top| is_under(&other.top, top))?;
        Some(Self::at(top, workspace)).filter(|tree| !tree.is_shallow)
    }

    /// Its top is no part of it.
    pub fn contains(&self, path: &Path, workspace: &Workspace) -> bool {
        let Some(directory) = path.parent().filter(|it| is_under(it, &self.top)) else {
            return false;
        };
        let mut on_the_way = directory.ancestors().take_while(|it| *it != self.top);
        !self.is_shallow || on_the_way.all(|directory| is_new(directory, workspace))
    }
}

impl Display for Tree {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let place = if self.is_shallow {
            "directly in"
        } else {
            "under"
        };
        write!(out, "{place} {}", self.top.display())
    }
}

fn is_new(directory: &Path, workspace: &Workspace) -> bool {
    workspace.provenance.is_new(&File::at(directory.to_owned()))
}

/// The workspace, a home directory, all above them, `/etc`, `~/.config` and the like.
fn holds_unrelated_things(directory: &Path, workspace: &Workspace) -> bool {
    workspace.bases().any(|base| is_under(base, directory))
        || directory.iter().count() <= 2
        || directory.parent() == Some("/home".as_ref())
        || is_shared(directory, workspace)
}

fn is_shared(directory: &Path, workspace: &Workspace) -> bool {
    let home = workspace.home.as_deref();
    let inner = home.and_then(|home| directory.strip_prefix(home).ok());
    inner.is_some_and(|inner| SHARED.iter().any(|name| inner == *name))
}

/// `~/.gradle` or `~/.config/chromium`.
fn is_one_programs(directory: &Path, workspace: &Workspace) -> bool {
    let name = directory.file_name().unwrap_or_default();
    directory.parent().is_some_and(|parent| {
        is_shared(parent, workspace)
            || Some(parent) == workspace.home.as_deref()
                && name.as_encoded_bytes().starts_with(b".")
    })
}
