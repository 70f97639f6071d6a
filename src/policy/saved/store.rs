//! What the user has decided about one workspace, kept in the config directory: trust, and
//! remembered answers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::policy::Rule;
use crate::policy::load::file::Source;
use crate::request::Tool;
use crate::secrets;
use crate::workspace::{Revision, Workspace};

const VERSION: u32 = 1;

/// The content of a workspace's file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Saved {
    version: u32,
    /// For people who look at the file; its name is what ties it to the workspace.
    workspace: String,
    /// The digest of the workspace's own files when they were trusted.
    pub trusted: Option<String>,
    /// Rules from "always".
    pub allow: Vec<String>,
    /// Rules from "never".
    pub deny: Vec<String>,
    /// For a command in `allow`, the hosts that its question showed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hosts: BTreeMap<String, Vec<String>>,
    /// A command with a secret in it is listed masked, and recognised by these digests.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<String, Vec<String>>,
}

impl Saved {
    /// Adds an "always" (`allow`) or a "never".
    pub fn remember(&mut self, allow: bool, rule: &Rule) {
        let add = |list: &mut Vec<String>, text: String| {
            list.retain(|known| *known != text);
            list.push(text);
        };
        let mut text = rule.to_string();
        if rule.tool() == Some(Tool::Shell) && rule.is_exact() && secrets::mask(&text) != text {
            text = secrets::mask(&text).into_owned();
            add(
                self.digests.entry(text.clone()).or_default(),
                digest_of(allow, rule),
            );
        }
        add(
            if allow {
                &mut self.allow
            } else {
                &mut self.deny
            },
            text.clone(),
        );
        for host in rule.hosts.iter().filter(|_| allow) {
            add(
                self.hosts.entry(text.clone()).or_default(),
                host.to_string(),
            );
        }
    }
}

/// Stands for an answer whose rule is not stored.
pub fn digest_of(allow: bool, rule: &Rule) -> String {
    blake3::hash(format!("{allow} {rule}").as_bytes())
        .to_hex()
        .to_string()
}

/// A workspace's file.
#[derive(Debug, Default)]
pub struct Store {
    /// `None` without a config directory.
    pub path: Option<PathBuf>,
    workspace: PathBuf,
}

impl Store {
    pub fn of(workspace: &Workspace) -> Self {
        let digest = blake3::hash(workspace.root.as_os_str().as_bytes()).to_hex();
        let path = workspace
            .config_dir
            .as_ref()
            .map(|config| config.join(format!("workspaces/{}.toml", &digest[..32])));
        Self {
            path,
            workspace: workspace.root.clone(),
        }
    }

    pub fn revision(&self) -> Option<Revision> {
        Some(Revision::of(&self.path.as_ref()?.metadata().ok()?))
    }

    pub fn read(&self) -> anyhow::Result<Saved> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(source) = self
            .path
            .as_deref()
            .map(Source::read)
            .transpose()?
            .flatten()
        else {
            return Ok(Saved::default());
        };
        let Versioned { version } = source.parse()?;
        ensure!(
            version == VERSION,
            "{}: this guard reads version {VERSION}, not {version}; update guard",
            source.name
        );
        source.parse()
    }

    /// Changes the file under a lock and replaces it in one step, so that concurrent runs lose
    /// nothing of each other's.
    pub fn update<T>(&self, change: impl FnOnce(&mut Saved) -> T) -> anyhow::Result<T> {
        let path = self
            .path
            .as_deref()
            .context("there is no config directory; set HOME or XDG_CONFIG_HOME")?;
        self.update_at(path, change)
            .with_context(|| format!("cannot save {}", path.display()))
    }

    fn update_at<T>(&self, path: &Path, change: impl FnOnce(&mut Saved) -> T) -> anyhow::Result<T> {
        let directory = path.parent().unwrap_or(path);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        // Opened for writing, which NFS needs for a lock.
        let lock = File::options()
            .create(true)
            .append(true)
            .open(directory.join("lock"))?;
        take(&lock)?;
        let before = self.read()?;
        let mut saved = before.clone();
        let result = change(&mut saved);
        if saved != before {
            let text = toml::to_string_pretty(&Saved {
                version: VERSION,
                workspace: self.workspace.display().to_string(),
                ..saved
            })?;
            ensure!(
                text.len() as u64 <= crate::policy::load::file::LARGEST,
                "it would be too large to read again"
            );
            let mut fresh = tempfile::NamedTempFile::new_in(directory)?;
            fresh.write_all(text.as_bytes())?;
            fresh.as_file().sync_all()?;
            fresh.persist(path)?;
            File::open(directory)?.sync_all()?;
        }
        Ok(result)
    }
}

/// Waits for the lock, but not for ever: anyone who can read the file can hold it, the agent too.
fn take(lock: &File) -> anyhow::Result<()> {
    for _ in 0..1000 {
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                std::thread::sleep(std::time::Duration::from_millis(10))
            }
            other => return Ok(other?),
        }
    }
    anyhow::bail!("another process holds the lock")
}
