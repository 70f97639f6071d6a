//! GitHub Actions: the step's summary page, and annotations.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::content::Report;
use super::markdown;
use crate::audit::Denial;
use crate::text::{self, clip, counted};
use crate::workspace::Workspace;

/// GitHub shows no more warnings of one step.
const MAX_ANNOTATIONS: usize = 10;
const ANNOTATION_LENGTH: usize = 400;
/// GitHub drops a step's whole summary at 1 MiB, and a step may have several runs.
const SECTION_BYTES: usize = 48 << 10;

pub struct GitHub {
    /// Opened before the agent starts.
    summary: Option<File>,
    annotates: bool,
}

impl GitHub {
    pub fn find(workspace: &Workspace) -> Option<Self> {
        let annotates = env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true");
        let path = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
        // The variable is often handed to a container that lacks the file. That is no reason to
        // fail the job.
        let summary = path.and_then(|path| open(path.as_ref(), workspace).map_err(complain).ok());
        (annotates || summary.is_some()).then_some(Self { summary, annotates })
    }

    pub fn publish(&self, report: &Report) {
        if let Some(mut file) = self.summary.as_ref() {
            let page = format!("\n{}", markdown::render(report, Some(SECTION_BYTES)));
            file.write_all(page.as_bytes()).unwrap_or_else(complain);
        }
        // The runner reads commands on stderr too, at the start of a line. The agent may have left
        // one unfinished.
        let lines = annotations(report);
        if self.annotates && !lines.is_empty() {
            crate::text::stderr::write(format!("\n{}", lines.concat()).as_bytes());
        }
    }
}

fn open(path: &Path, workspace: &Workspace) -> io::Result<File> {
    let file = File::options()
        .append(true)
        .create(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    // Or the agent could forge guard's part, or hide it in a comment that it leaves open.
    if file.metadata()?.is_file() {
        workspace.protect(&path.canonicalize()?);
    }
    Ok(file)
}

fn complain(error: io::Error) {
    text::tell(format_args!("cannot write to GITHUB_STEP_SUMMARY: {error}"));
}

fn annotations(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for (title, denials) in [
        ("guard refused a request", &report.refused),
        ("guard skipped a request", &report.skipped),
    ] {
        lines.extend(denials.iter().map(|it| annotation(title, &describe(it))));
    }
    for warning in &report.tally.warnings {
        lines.push(annotation("guard", &clip(&warning.text, ANNOTATION_LENGTH)));
    }
    if lines.len() > MAX_ANNOTATIONS {
        let more = lines.drain(MAX_ANNOTATIONS - 1..).count() as u64;
        lines.push(annotation(
            "guard",
            &format!(
                "And {}: see the job's summary.",
                counted(more, "more warning")
            ),
        ));
    }
    lines
}

fn describe(denial: &Denial) -> String {
    let mut parts = vec![denial.what.clone(), denial.reason.clone()];
    if !denial.rules.is_empty() {
        parts.push(format!("To allow: {}", denial.rules.join(", ")));
    }
    Vec::from_iter(parts.iter().map(|part| clip(part, ANNOTATION_LENGTH))).join("\n")
}

fn annotation(title: &'static str, message: &str) -> String {
    format!(
        "::warning title={title}::{}\n",
        message
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    )
}
