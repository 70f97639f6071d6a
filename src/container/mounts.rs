//! Mounts of this machine's paths, and how guard keeps its own files out of them.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::request::{Action, Extent, File, Verb};
use crate::workspace::{Workspace, below, is_under, join_as_written, resolve};

/// A path of this machine that a container gets.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// Free of links.
    pub source: PathBuf,
    /// Its place in the container.
    pub target: PathBuf,
    pub is_writable: bool,
}

/// A further mount, which guard lays over one of its own files within a mount.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// `None` for an empty file system.
    pub source: Option<PathBuf>,
    pub target: PathBuf,
    pub is_writable: bool,
}

impl Mount {
    pub fn new(source: &Path, target: &str, is_writable: bool) -> Self {
        Self {
            source: resolve(source),
            target: in_container(target),
            is_writable,
        }
    }

    /// The action, supposing that the mount gets its overlays.
    pub fn action(&self, workspace: &Workspace) -> Action {
        let verb = match self.is_writable {
            true => Verb::Mount,
            false => Verb::MountReadOnly,
        };
        let extent = match self.overlays(workspace) {
            Some(_) => Extent::Outside,
            None => Extent::Guard,
        };
        let has_target = self.target.parent().is_some();
        let detail = has_target.then(|| format!("at {}", self.target.display()));
        Action::new(verb, self.source.to_string_lossy())
            .with_detail(detail.unwrap_or_default())
            .with_extent(extent)
    }

    /// What keeps the container from guard's files. `None` if nothing can.
    ///
    /// In the workspace those files become read-only. One that does not exist needs nothing: a new
    /// policy or hook there counts only once the user has trusted its content.
    pub fn overlays(&self, workspace: &Workspace) -> Option<Vec<Overlay>> {
        let (source, state) = (&self.source, &workspace.state_dir);
        let is_guards = self.is_writable && workspace.is_protected(&File::at(source.clone()));
        if is_guards || !state.as_os_str().is_empty() && is_under(source, state) {
            return None;
        }
        let (files, links) = workspace.protected_below(source);
        if self.is_writable && links.iter().any(|it| !workspace.is_versioned_policy(it)) {
            return None;
        }
        let mut overlays = Vec::new();
        for file in &files {
            if self.is_writable && !workspace.contains(file) {
                return None;
            }
            self.cover(file, state, &mut overlays);
        }
        Some(overlays)
    }

    fn cover(&self, file: &Path, state: &Path, overlays: &mut Vec<Overlay>) {
        let (Ok(own), Ok(top)) = (file.metadata(), self.source.metadata()) else {
            return;
        };
        // Older daemons leave the file systems below a read-only mount writable.
        if self.is_writable || own.dev() != top.dev() {
            overlays.push(self.overlay(file, false));
        }
        // The state holds the control socket, which works on a read-only mount too, and the earlier
        // content of files.
        if is_under(state, file) && state.exists() {
            let hiding = self.overlay(state, true);
            overlays.retain(|other| other.target != hiding.target);
            overlays.push(Overlay {
                source: None,
                ..hiding
            });
        }
        // A mount point cannot be renamed, so no directory on the way can be put aside.
        let way = file.ancestors().skip(1);
        for directory in way.take_while(|it| self.is_writable && *it != self.source) {
            let overlay = self.overlay(directory, true);
            if !overlays.contains(&overlay) {
                overlays.push(overlay);
            }
        }
    }

    fn overlay(&self, path: &Path, is_writable: bool) -> Overlay {
        Overlay {
            source: Some(path.to_owned()),
            target: self.target.join(below(path, &self.source).unwrap_or(path)),
            is_writable,
        }
    }
}

/// `target` as the daemon compares it with others.
pub fn in_container(target: &str) -> PathBuf {
    join_as_written("/".as_ref(), target.as_ref())
}

/// Whether `path` is certain to hold no link. The daemon can enter directories that guard cannot.
pub fn is_free_of_links(path: &Path) -> bool {
    path.ancestors().all(|way| match way.symlink_metadata() {
        Ok(found) => !found.is_symlink(),
        Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
    })
}
