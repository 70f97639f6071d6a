//! What a run leaves behind: its directory, its audit log and its summary.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::gateway::Verdict;
use crate::policy::{Policy, Rule};
use crate::request::{Caller, Request};
use crate::scene::Scene;

// SKELETON: the whole file.

/// A run's directory under the state directory.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub directory: PathBuf,
}

impl Run {
    pub fn create(scene: &Scene) -> anyhow::Result<Self> {
        let id = std::process::id().to_string();
        let directory = scene.state_dir.join(&id);
        std::fs::create_dir_all(&directory)?;
        Ok(Self { id, directory })
    }

    /// All runs, newest first.
    pub fn all(_scene: &Scene) -> anyhow::Result<Vec<Self>> {
        Ok(Vec::new())
    }

    /// The run whose id is or starts with `id`; without one, the latest in this workspace.
    pub fn find(_scene: &Scene, _id: Option<&str>) -> anyhow::Result<Self> {
        anyhow::bail!("no run")
    }
}

/// The audit log of a live run.
pub struct Log;

impl Log {
    /// Writes the first record. `path` is `--audit`. Starts no thread.
    pub fn create(
        _run: &Run,
        _path: Option<&Path>,
        _argv: &[OsString],
        _scene: &Scene,
        _policy: &Policy,
    ) -> anyhow::Result<Self> {
        Ok(Self)
    }

    /// Records a final verdict (`Allow` or `Deny`). A denial or an answer is in the file when this returns. On an
    /// error the request is denied.
    pub fn record(&self, _request: &Request, _verdict: &Verdict, _caller: &dyn Caller) -> std::io::Result<()> {
        Ok(())
    }

    /// Records something that is no verdict on a request: a refused route, a failed hook, a change of mode.
    pub fn note(&self, _pid: u32, _id: &str, _text: &str) -> std::io::Result<()> {
        Ok(())
    }

    /// Writes the last record. `status` is `None` if guard itself failed.
    pub fn finish(&self, _status: Option<ExitStatus>) -> std::io::Result<()> {
        Ok(())
    }
}

/// What the closing summary and the reports tell, gathered during the run in bounded memory.
#[derive(Default)]
pub struct Summary;

impl Summary {
    /// `rules` would allow it.
    pub fn denied(&self, _request: &Request, _verdict: &Verdict, _rules: &[Rule]) {}

    /// A port that the run listened on, and whether other machines could reach it.
    pub fn listened(&self, _port: u16, _open: bool) {}

    /// A failed hook, a refused route, or anything else that the user should hear of. Repeats are counted.
    pub fn warn(&self, _text: &str) {}

    pub fn has_denials(&self) -> bool {
        false
    }

    /// Prints the summary on stderr unless `quiet`, and writes `report` and the CI's own outputs.
    pub fn publish(&self, _run: &Run, _ending: &Ending) -> anyhow::Result<()> {
        Ok(())
    }
}

/// How a run ended, and where to say so.
pub struct Ending<'a> {
    pub status: ExitStatus,
    pub files_changed: usize,
    pub quiet: bool,
    pub report: Option<&'a Path>,
}

/// Refuses a `--report` path that could not be written, before the agent starts.
pub fn check_report_path(_path: &Path) -> anyhow::Result<()> {
    Ok(())
}
