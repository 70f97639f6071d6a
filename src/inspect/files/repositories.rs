//! Git takes a directory for a repository by what is in it, whatever it is called, and follows
//! pointers to such directories. This finds them as `gitrepository-layout(5)` describes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::request::{Edit, File};
use crate::workspace::{IsScratch, Workspace, below, is_under, join_as_written, trace};

/// The entries of a git directory that can make git run something.
pub const ACTIVE: [&str; 6] = [
    "config",
    "config.worktree",
    "commondir",
    "hooks",
    "rebase-merge",
    "sequencer",
];
/// The entries by which git recognises one.
const MARKS: [&str; 4] = ["HEAD", "commondir", "objects", "refs"];

fn is_one_of(path: &Path, names: &[&str]) -> bool {
    let last = path.file_name().unwrap_or_default();
    names.iter().any(|name| last.eq_ignore_ascii_case(name))
}

/// Whether a new entry at `path` can make a repository of its directory.
pub fn is_mark(path: &Path) -> bool {
    is_one_of(path, &MARKS)
}

/// Whether git takes the directory of `entry` for a repository, once `entry` is there.
pub fn lies_in_one(entry: &Path) -> bool {
    let has =
        |name| is_one_of(entry, &[name]) || entry.with_file_name(name).symlink_metadata().is_ok();
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

/// The git directories in which `path` is, or lies in, an active entry. `source` is where the file
/// lies now, if it comes with a directory that is being moved.
pub fn around<'a>(path: &'a Path, source: Option<&'a Path>) -> impl Iterator<Item = &'a Path> {
    path.ancestors()
        .enumerate()
        .filter(move |(depth, entry)| {
            let old = || {
                source?
                    .ancestors()
                    .nth(*depth)
                    .filter(|old| is_one_of(old, &ACTIVE))
            };
            is_one_of(entry, &ACTIVE) && (lies_in_one(entry) || old().is_some_and(lies_in_one))
        })
        .filter_map(|(_, entry)| entry.parent())
}

/// The directory that a `.git` or `commondir` file with this content sends git to, as it is written.
pub fn pointed_to(file: &Path, content: &[u8]) -> PathBuf {
    let target = content.strip_prefix(b"gitdir: ").unwrap_or(content);
    let end = target.iter().rposition(|byte| !b"\r\n".contains(byte));
    let target = OsStr::from_bytes(&target[..end.map_or(0, |last| last + 1)]);
    file.with_file_name("").join(target)
}

/// `path` without its `..`, if it passes through no link and takes each `..` at its start, from
/// directories that cannot become links while the file that names it lies in them.
fn direct(file: &Path, path: &Path) -> Option<PathBuf> {
    let written = path.strip_prefix(file.parent()?).unwrap_or(path);
    let mut names = written.iter().skip_while(|name| *name == "..");
    let is_direct = !names.any(|name| name == "..") && trace("/".as_ref(), path).1.is_empty();
    is_direct.then(|| join_as_written("/".as_ref(), path))
}

/// Whether the pointer `edit` leads only to settings and hooks that guard watches, or that the user
/// has in this workspace already.
pub fn is_harmless_pointer(
    edit: &Edit,
    content: &[u8],
    workspace: &Workspace,
    is_scratch: IsScratch,
) -> bool {
    let path = &edit.file.path;
    let Some(target) = direct(path, &pointed_to(path, content)).filter(|_| !content.contains(&0))
    else {
        return false;
    };
    let is_in_a_parents = path
        .ancestors()
        .any(|above| is_under(&target, &above.join(".git")));
    let target = File::at(target);
    let is_in_a_projects = || {
        below(&target.path, &workspace.root)
            .is_some_and(|inner| inner.iter().any(|name| name == ".git"))
    };
    is_in_a_parents
        || workspace.in_git_directory(&target.path)
        || target.is_directory()
            && !is_scratch(&target)
            && (workspace.provenance.is_new(&target) || is_in_a_projects())
}

/// Whether `value` is a `core.worktree` such as git gives a submodule in its `settings`: an ordinary
/// directory in the superproject. Any other would have git write its files wherever that is.
pub fn is_a_submodules_tree(settings: &Path, value: &str, workspace: &Workspace) -> bool {
    let mut above = settings.ancestors().skip(2);
    let Some(git) = above.find(|directory| directory.ends_with(".git")) else {
        return false;
    };
    let tree = direct(settings, &settings.with_file_name(value));
    let tops = git.parent().into_iter().chain([&*workspace.root]);
    let mut inner = tops
        .filter(|top| workspace.home.as_deref() != Some(top))
        .filter_map(|top| below(tree.as_ref()?, top));
    let is_hidden = |name: &OsStr| name.as_bytes().starts_with(b".");
    // A worktree of the superproject may itself lie in a hidden directory, as in `.trees/topic`.
    let is_of_a_worktree = is_under(settings, &git.join("worktrees"));
    below(settings, git).is_some_and(|inner| inner.iter().any(|name| name == "modules"))
        && inner.any(|inner| {
            inner.file_name().is_some()
                && !inner
                    .iter()
                    .skip(usize::from(is_of_a_worktree && inner.iter().count() > 2))
                    .any(is_hidden)
        })
}
