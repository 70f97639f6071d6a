//! Changes a file of the user's so that no other guard loses a change of its own, or reads half of
//! one.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;

use crate::workspace::Workspace;

/// The directory in the config directory that holds what the user has decided about workspaces.
pub const DIRECTORY: &str = "workspaces";

pub const NO_CONFIG_DIRECTORY: &str = "there is no config directory; set HOME or XDG_CONFIG_HOME";

/// The one lock on all such files. It holds until the result is dropped.
pub fn lock(workspace: &Workspace) -> anyhow::Result<File> {
    let config = workspace.config_dir.as_ref().context(NO_CONFIG_DIRECTORY)?;
    let directory = config.join(DIRECTORY);
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)?;
    // Opened for writing, which NFS needs for a lock.
    let lock = File::options()
        .create(true)
        .append(true)
        .open(directory.join("lock"))?;
    // Not for ever: anyone who can read the file can hold the lock, the agent too.
    for _ in 0..1000 {
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            other => return Ok(other.map(|()| lock)?),
        }
    }
    anyhow::bail!("another process holds the lock")
}

/// Gives the file at `path` new content in one step. It keeps its mode.
pub fn replace(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut fresh = tempfile::NamedTempFile::new_in(directory)?;
    if let Ok(old) = path.metadata() {
        fresh.as_file().set_permissions(old.permissions())?;
    }
    fresh.write_all(content)?;
    fresh.as_file().sync_all()?;
    fresh.persist(path)?;
    Ok(File::open(directory)?.sync_all()?)
}
