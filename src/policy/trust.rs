//! Trust in a workspace's own files, recorded as a digest of their content.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::layer::Stack;
use super::store::Store;
use super::{Options, Policy};
use crate::scene::{self, Scene};

const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 64 << 20;

/// The workspace's directory of guard files.
pub fn directory(scene: &Scene) -> PathBuf {
    scene.workspace.join(".guard")
}

/// What trust covers: everything in `.guard`, and the files that its policy names.
pub struct Content {
    pub digest: String,
    pub files: Vec<PathBuf>,
}

impl Content {
    /// Policies count with the text that was parsed, so a file that changes meanwhile is not trusted by mistake.
    pub fn of(stack: &Stack, scene: &Scene) -> anyhow::Result<Self> {
        let (mut hasher, mut files, mut room) = (blake3::Hasher::new(), Vec::new(), MOST_BYTES);
        let mut add = |path: &Path, bytes: &[u8]| {
            hasher.update(path.as_os_str().as_bytes()).update(&[0]).update(blake3::hash(bytes).as_bytes());
            files.push(path.to_owned());
        };
        for layer in &stack.layers {
            layer.path.iter().for_each(|path| add(path, layer.source.text.as_bytes()));
        }
        let mut paths: Vec<_> = stack.layers.iter().flat_map(|layer| layer.hooks.clone()).collect();
        for (count, entry) in
            walkdir::WalkDir::new(directory(scene)).follow_links(true).sort_by_file_name().into_iter().enumerate()
        {
            ensure!(count < MOST_FILES, "{} holds more than {MOST_FILES} files", directory(scene).display());
            paths.extend(Some(entry?).filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path));
        }
        for path in paths {
            let bytes =
                scene::read_regular(&path, room).with_context(|| path.display().to_string())?;
            room -= bytes.len() as u64;
            add(&path, &bytes);
        }
        files.sort();
        files.dedup();
        Ok(Self { digest: hasher.finalize().to_hex().to_string(), files })
    }
}

/// Records the present content of the workspace's files as trusted, and returns those files.
pub fn trust(scene: &Scene) -> anyhow::Result<Vec<PathBuf>> {
    ensure!(directory(scene).is_dir(), "there is nothing to trust: {} does not exist", directory(scene).display());
    Policy::load(&Options::default(), scene, None)?;
    let content = Content::of(&Stack::of_file(&directory(scene).join("policy.toml"), scene)?, scene)?;
    Store::of(scene).update(|saved| saved.trusted = Some(content.digest))?;
    Ok(content.files)
}

/// Takes trust back. Returns whether there was any.
pub fn distrust(scene: &Scene) -> anyhow::Result<bool> {
    Store::of(scene).update(|saved| saved.trusted.take().is_some())
}
