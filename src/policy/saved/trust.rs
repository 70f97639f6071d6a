//! Trust in a workspace's own files, recorded as a digest of their content.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use super::store::Store;
use crate::policy::hook_file;
use crate::policy::load::layer::Stack;
use crate::policy::{Options, Policy};
use crate::workspace::{self, Workspace};

const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 64 << 20;

/// The workspace's directory of guard files.
pub fn directory(workspace: &Workspace) -> PathBuf {
    workspace.root.join(".guard")
}

/// What trust covers: everything in `.guard`, the files that its policy names, and the scripts of
/// its hooks.
pub struct Content {
    pub digest: String,
    pub files: Vec<PathBuf>,
}

impl Content {
    /// Policies count with the text that was parsed, so a file that changes meanwhile is not
    /// trusted by mistake.
    pub fn of(stack: &Stack, workspace: &Workspace) -> anyhow::Result<Self> {
        let (mut hasher, mut files, mut room) = (blake3::Hasher::new(), Vec::new(), MOST_BYTES);
        let mut add = |path: &Path, bytes: &[u8]| {
            hasher
                .update(path.as_os_str().as_bytes())
                .update(&[0])
                .update(blake3::hash(bytes).as_bytes());
            files.push(path.to_owned());
        };
        for layer in &stack.layers {
            layer
                .path
                .iter()
                .for_each(|path| add(path, layer.source.text.as_bytes()));
        }
        for path in files_behind(stack, workspace)? {
            let bytes =
                workspace::read_regular(&path, room).with_context(|| path.display().to_string())?;
            room -= bytes.len() as u64;
            add(&path, &bytes);
        }
        files.sort();
        files.dedup();
        Ok(Self {
            digest: hasher.finalize().to_hex().to_string(),
            files,
        })
    }
}

/// The files in `.guard`, the hook files that `stack` names, and the code in the workspace that
/// hooks run.
fn files_behind(stack: &Stack, workspace: &Workspace) -> anyhow::Result<Vec<PathBuf>> {
    let mut tops: Vec<_> = stack
        .layers
        .iter()
        .flat_map(|layer| layer.hooks.clone())
        .collect();
    let own = Some(directory(workspace).join("hooks.json")).filter(|path| path.exists());
    for file in tops.clone().iter().chain(&own) {
        tops.extend(hook_file::code_in_workspace(file, workspace)?);
    }
    tops.push(directory(workspace));
    let entries = tops
        .iter()
        .flat_map(|top| WalkDir::new(top).follow_links(true).sort_by_file_name());
    let mut files = Vec::new();
    for (count, entry) in entries.enumerate() {
        ensure!(
            count < MOST_FILES,
            "{} and its hooks hold more than {MOST_FILES} files",
            directory(workspace).display()
        );
        files.extend(
            Some(entry?)
                .filter(|entry| !entry.file_type().is_dir())
                .map(DirEntry::into_path),
        );
    }
    Ok(files)
}

/// Records the present content of the workspace's files as trusted, and returns those files.
pub fn trust(workspace: &Workspace) -> anyhow::Result<Vec<PathBuf>> {
    ensure!(
        directory(workspace).is_dir(),
        "there is nothing to trust: {} does not exist",
        directory(workspace).display()
    );
    Policy::load(&Options::default(), workspace, None)?;
    let content = Content::of(
        &Stack::of_file(&directory(workspace).join("policy.toml"), workspace)?,
        workspace,
    )?;
    Store::of(workspace).update(|saved| saved.trusted = Some(content.digest))?;
    Ok(content.files)
}

/// Takes trust back. Returns whether there was any.
pub fn distrust(workspace: &Workspace) -> anyhow::Result<bool> {
    Store::of(workspace).update(|saved| saved.trusted.take().is_some())
}
