//! A run's summary for other readers: `--report` files and a CI's own outputs.

mod content;
mod file;
mod github;
mod html;
mod markdown;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use jiff::Timestamp;

use crate::audit::ending::{Changes, Ending};
use crate::audit::{Run, Summary};
use crate::secrets;
use crate::text;
use crate::workspace::Workspace;
use content::Report;
pub use content::{Diff, FileDiff};
use file::ReportFile;
use github::GitHub;

/// The version of the JSON report. A new field does not change it.
const VERSION: u32 = 1;

/// Where a run's report goes.
pub struct Reports {
    file: Option<ReportFile>,
    github: Option<GitHub>,
    argv: Vec<OsString>,
    workspace: PathBuf,
}

impl Reports {
    /// Before the agent starts: refuses a `--report` path that could not be written, and protects
    /// it.
    pub fn prepare(
        path: Option<&Path>,
        argv: &[OsString],
        workspace: &Workspace,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            file: path
                .map(|path| ReportFile::reserve(path, workspace))
                .transpose()?,
            github: GitHub::find(workspace),
            argv: argv.to_vec(),
            workspace: workspace.root.clone(),
        })
    }

    /// After everything has ended. `diff` is called only for a report that shows it.
    pub fn write(
        &self,
        run: &Run,
        summary: &Summary,
        status: ExitStatus,
        ending: &Ending,
        diff: &dyn Fn() -> Diff,
    ) -> anyhow::Result<()> {
        if self.file.is_none() && self.github.is_none() {
            return Ok(());
        }
        let tally = summary.tally();
        let (skipped, refused) = tally
            .denials
            .iter()
            .cloned()
            .partition(|denial| denial.unanswered);
        let words: Vec<_> = self
            .argv
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        let report = Report {
            version: VERSION,
            run: run.id.clone(),
            command: secrets::mask_words(&words)
                .iter()
                .map(|word| text::escape(word).into_owned())
                .collect(),
            workspace: text::show(self.workspace.display()),
            started: format!("{:.3}", run.started),
            seconds: run.seconds_until(Timestamp::now()),
            status: status.code(),
            signal: status.signal(),
            changes: Changes::of(run, ending),
            denied: tally.denied(),
            skipped,
            refused,
            tally,
            audit_log: text::show(run.log_path().display()),
        };
        if let Some(github) = &self.github {
            github.publish(&report);
        }
        self.file
            .as_ref()
            .map_or(Ok(()), |file| file.write(&report, run, diff))
    }
}
