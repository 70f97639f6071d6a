//! Where a settings file lies, which decides what its paths and its mode mean.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::patterns::Anchors;
use crate::text::wildcard::escape;
use crate::workspace::{self, Workspace};

pub enum Location {
    /// In `.claude/` or `.axon/` of this directory. A stream counts as the workspace's.
    Project(PathBuf),
    /// In this directory: the user's own, the administrator's, or any for `--settings`.
    Other(PathBuf),
}

impl Location {
    pub fn of(file: &Path, workspace: &Workspace) -> Self {
        let file = workspace::join_as_written(&workspace.cwd, file);
        let directory = file.parent().unwrap_or(&file);
        let above = workspace::resolve(directory.parent().unwrap_or(directory));
        let is_hidden = directory.ends_with(".claude") || directory.ends_with(".axon");
        if file.starts_with("/dev") || file.starts_with("/proc") {
            Self::Project(workspace.root.clone())
        } else if is_hidden && workspace.home.as_ref() != Some(&above) {
            Self::Project(above)
        } else {
            Self::Other(workspace::resolve(directory))
        }
    }

    pub fn anchors(&self, workspace: &Workspace) -> Anchors {
        match self {
            Self::Project(directory) => {
                // Another project's settings are meant for wherever the policy will be used.
                let inside = Some(directory).filter(|it| it.starts_with(&workspace.root));
                let project = glob_of(inside.unwrap_or(&workspace.root), workspace);
                Anchors {
                    settings: project.clone(),
                    project,
                }
            }
            Self::Other(directory) => Anchors {
                project: ".".into(),
                settings: glob_of(directory, workspace),
            },
        }
    }
}

/// Written from the workspace or HOME where it lies there, so that the policy suits other machines.
fn glob_of(directory: &Path, workspace: &Workspace) -> String {
    let bases = [(".", Some(&workspace.root)), ("~", workspace.home.as_ref())];
    let (start, rest) = bases
        .into_iter()
        .find_map(|(start, base)| Some((start, directory.strip_prefix(base?).ok()?)))
        .unwrap_or(("", directory.strip_prefix("/").unwrap_or(directory)));
    let rest = escape(rest.as_os_str().as_bytes(), "*?[");
    format!("{start}/{rest}").trim_end_matches('/').to_owned()
}
