//! A run's directory under the state directory.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::encode;
use crate::scene::Scene;

/// Directories sort by the time in their names.
const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.6f";

/// A run, live or over.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub directory: PathBuf,
    pub started: Timestamp,
}

impl Run {
    pub fn create(scene: &Scene) -> anyhow::Result<Self> {
        let started = Timestamp::now();
        let id = format!("{:08x}", RandomState::new().hash_one(started) as u32);
        let directory = runs_in(scene).join(format!("{}-{id}", started.strftime(TIME_FORMAT)));
        let made = DirBuilder::new().mode(0o700).recursive(true).create(&directory);
        made.with_context(|| format!("cannot make the run's directory {}", directory.display()))?;
        Ok(Self { id, directory, started })
    }

    /// All runs, newest first.
    pub fn all(scene: &Scene) -> anyhow::Result<Vec<Self>> {
        let directory = runs_in(scene);
        Self::all_in(&directory).with_context(|| format!("cannot list the runs in {}", directory.display()))
    }

    pub(super) fn all_in(directory: &Path) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut runs = Vec::new();
        for entry in entries {
            runs.extend(Self::at(entry?.path()));
        }
        runs.sort_unstable_by_key(|run| std::cmp::Reverse(run.started));
        Ok(runs)
    }

    fn at(directory: PathBuf) -> Option<Self> {
        let (time, id) = directory.file_name()?.to_str()?.split_once('-')?;
        Some(Self { id: id.into(), started: format!("{time}Z").parse().ok()?, directory })
    }

    /// The run whose id is or starts with `id`; without one, the latest in this workspace.
    pub fn find(scene: &Scene, id: Option<&str>) -> anyhow::Result<Self> {
        let mut runs = Self::all(scene)?.into_iter();
        let Some(id) = id else {
            let latest = runs.find(|run| run.is_in(scene));
            let workspace = scene.workspace.display();
            return latest.with_context(|| format!("no run in {workspace} yet; `guard runs --all` lists every run"));
        };
        let mut matching: Vec<_> = runs.filter(|run| !id.is_empty() && run.id.starts_with(id)).collect();
        match matching.len() {
            0 => bail!("no run `{id}`; `guard runs --all` lists every run"),
            1 => Ok(matching.remove(0)),
            count => bail!("{count} runs start with `{id}`; give more of the id"),
        }
    }

    pub fn log_path(&self) -> PathBuf {
        self.directory.join("audit.jsonl")
    }

    pub fn undo_path(&self) -> PathBuf {
        self.directory.join("undo")
    }

    /// Holds the size of the undo data in bytes, once the run has ended, so that pruning need not measure it.
    pub fn undo_size_path(&self) -> PathBuf {
        self.directory.join("undo/size")
    }

    /// Whether its guard is still running, and so holds the lock on its log.
    pub fn is_live(&self) -> bool {
        File::open(self.log_path()).is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether it ran in the scene's workspace.
    pub fn is_in(&self, scene: &Scene) -> bool {
        let first = File::open(self.log_path()).ok().and_then(|log| BufReader::new(log).lines().next()?.ok());
        let first = first.and_then(|line| serde_json::from_str::<serde_json::Value>(&line).ok());
        first.is_some_and(|first| first["workspace"] == *crate::text::mask(&encode::spell(scene.workspace.as_ref())))
    }
}

fn runs_in(scene: &Scene) -> PathBuf {
    scene.state_dir.join("runs")
}
