//! Where files with secrets usually are.

use std::path::{Path, PathBuf};

use super::reading::{kind_of, register_all};
use crate::inspect::Context;
use crate::inspect::patterns::data::CREDENTIALS;
use crate::request::{File, Kind};
use crate::workspace::resolve;

/// How deep the project is searched, as for `apps/web/.env`.
const DEPTH: usize = 3;
const MOST_DIRECTORIES: usize = 500;

/// Adds the secrets in the usual files to the run's table.
pub fn register_usual(context: &Context) {
    let workspace = &context.workspace;
    let patterns = CREDENTIALS.entry.iter().filter(|it| it.format.is_some());
    let in_home = patterns
        .flat_map(|entry| &entry.paths)
        .filter_map(|pattern| Some(workspace.home.as_ref()?.join(pattern.strip_prefix("~/")?)));
    let of_git = workspace.git_directories.iter().map(|it| it.join("config"));
    let included = workspace.named_by_git().includes.iter().cloned();
    let named = in_home.chain(of_git).chain(included);
    let named = named.map(|path| File::at(resolve(&path)));
    for file in in_project(context).into_iter().chain(named) {
        register_all(context, &file);
    }
}

/// The files near the top of the workspace that may hold secrets.
pub(super) fn in_project(context: &Context) -> Vec<File> {
    let workspace = &context.workspace;
    let mut directories = vec![(workspace.cwd.clone(), DEPTH)];
    directories.extend(workspace.is_project.then(|| (workspace.root.clone(), 1)));
    let (mut files, mut next) = (Vec::new(), 0);
    while let Some((directory, depth)) = directories.get(next).cloned() {
        next += 1;
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                files.extend(with_secrets(context, path, entry.file_type().ok()));
            } else if depth < DEPTH
                && directories.len() < MOST_DIRECTORIES
                && is_source(context, &path)
            {
                directories.push((path, depth + 1));
            }
        }
    }
    files.sort_by(|left, right| left.path.cmp(&right.path));
    files.dedup();
    files
}

fn with_secrets(context: &Context, path: PathBuf, kind: Option<std::fs::FileType>) -> Option<File> {
    kind_of(context, &path)?;
    let path = if kind?.is_symlink() {
        resolve(&path)
    } else {
        path
    };
    Some(File::at(path)).filter(|file| file.kind() == Some(Kind::Regular))
}

fn is_source(context: &Context, directory: &Path) -> bool {
    !directory.ends_with(".git") && !context.workspace.provenance.is_ignored(directory, true)
}
