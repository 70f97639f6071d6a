//! Trust in a workspace's own files, recorded as a digest of their content.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use super::store::{self, Store};
use crate::policy::hook_file;
use crate::policy::load::layer::Stack;
use crate::policy::{Options, Policy};
use crate::workspace::{self, Workspace};

const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 64 << 20;
/// Branches and worktrees hold different versions. Past this number, the oldest is no longer trusted.
const MOST_VERSIONS: usize = 64;

/// The workspace's directory of guard files.
pub fn directory(workspace: &Workspace) -> PathBuf {
    workspace.root.join(".guard")
}

/// What trust covers: everything in `.guard`, the files that its policy names, and the scripts of
/// its hooks.
pub struct Content {
    /// Each file, with the digest of its bytes.
    parts: Vec<(PathBuf, blake3::Hash)>,
    pub files: Vec<PathBuf>,
}

impl Content {
    /// Policies count with the text that was parsed, so a file that changes meanwhile is not
    /// trusted by mistake.
    pub fn of(stack: &Stack, workspace: &Workspace) -> anyhow::Result<Self> {
        let (mut parts, mut room) = (Vec::new(), MOST_BYTES);
        for layer in &stack.layers {
            if let Some(path) = &layer.path {
                parts.push((path.clone(), blake3::hash(layer.source.text.as_bytes())));
            }
        }
        for path in files_behind(stack, workspace)? {
            let bytes =
                workspace::read_regular(&path, room).with_context(|| path.display().to_string())?;
            room -= bytes.len() as u64;
            parts.push((path, blake3::hash(&bytes)));
        }
        let mut files: Vec<_> = parts.iter().map(|(path, _)| path.clone()).collect();
        files.sort();
        files.dedup();
        Ok(Self { parts, files })
    }

    /// The present content, if one of the `trusted` digests is its own.
    pub fn if_among(trusted: &[String], stack: &Stack, workspace: &Workspace) -> Option<Self> {
        trusted.first()?;
        let content = Self::of(stack, workspace).ok()?;
        // Version 1 of the store took a linked worktree's files under their own paths.
        [&workspace.main_root, &workspace.root]
            .iter()
            .any(|root| trusted.contains(&content.digest_at(root, workspace)))
            .then_some(content)
    }

    /// The digest that it would have in the worktree at `root`.
    fn digest_at(&self, root: &Path, workspace: &Workspace) -> String {
        let mut hasher = blake3::Hasher::new();
        for (path, digest) in &self.parts {
            let moved = path.strip_prefix(&workspace.root).map(|it| root.join(it));
            hasher
                .update(moved.as_ref().unwrap_or(path).as_os_str().as_bytes())
                .update(&[0])
                .update(digest.as_bytes());
        }
        hasher.finalize().to_hex().to_string()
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
    let content = Content::of(&own_stack(workspace)?, workspace)?;
    record(&content, workspace)?;
    Ok(content.files)
}

/// Has `edit` change `.guard/policy.toml` for the user. What was trusted before, or did not exist,
/// is trusted afterwards.
pub fn keeping_trust<T>(
    workspace: &Workspace,
    edit: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let policy = directory(workspace).join("policy.toml");
    let other_files = |content: &Content| {
        let parts = content.parts.iter().filter(|(path, _)| *path != policy);
        parts.cloned().collect::<Vec<_>>()
    };
    let trusted = Store::of(workspace).read()?.trusted;
    let before = match directory(workspace).symlink_metadata() {
        Ok(_) => Content::if_among(&trusted, &own_stack(workspace)?, workspace)
            .map(|it| other_files(&it)),
        Err(_) => Some(Vec::new()),
    };
    let result = edit()?;
    if let Some(before) = before {
        let after = Content::of(&own_stack(workspace)?, workspace)?;
        if other_files(&after) == before {
            record(&after, workspace)?;
        }
    }
    Ok(result)
}

fn own_stack(workspace: &Workspace) -> anyhow::Result<Stack<'_>> {
    Stack::of_file(&directory(workspace).join("policy.toml"), workspace)
}

fn record(content: &Content, workspace: &Workspace) -> anyhow::Result<()> {
    let digest = content.digest_at(&workspace.main_root, workspace);
    Store::of(workspace).update(workspace, |saved| {
        store::add(&mut saved.trusted, digest);
        let surplus = saved.trusted.len().saturating_sub(MOST_VERSIONS);
        saved.trusted.drain(..surplus);
    })
}

/// Takes back the trust in every version. Returns whether there was any.
pub fn distrust(workspace: &Workspace) -> anyhow::Result<bool> {
    Store::of(workspace).update(workspace, |saved| {
        !std::mem::take(&mut saved.trusted).is_empty()
    })
}
