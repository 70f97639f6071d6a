//! What a report says.

use serde::Serialize;

use crate::audit::ending::Changes;
use crate::audit::{Denial, Tally};
use crate::text::counted;

/// What is reported, in the shape of the JSON form. All text in it has been masked and escaped.
#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub run: String,
    pub command: Vec<String>,
    pub workspace: String,
    pub started: String,
    pub seconds: f64,
    pub status: Option<i32>,
    pub signal: Option<i32>,
    #[serde(flatten)]
    pub changes: Changes,
    /// How many requests failed, whether skipped, refused or unlisted.
    pub denied: u64,
    /// Questions that nobody answered.
    pub skipped: Vec<Denial>,
    /// What the policy or a person said no to.
    pub refused: Vec<Denial>,
    #[serde(flatten)]
    pub tally: Tally,
    pub audit_log: String,
}

impl Report {
    pub fn headline(&self) -> String {
        match self.denied {
            0 => "nothing denied".into(),
            count => counted(count, "request") + " denied",
        }
    }

    pub fn command_line(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Completes a sentence that begins with the command.
    pub fn ending(&self) -> String {
        let ending = match (self.status, self.signal) {
            (Some(status), _) => format!("ended with status {status}"),
            (None, signal) => format!("was ended by signal {}", signal.unwrap_or(0)),
        };
        let files = counted(self.changes.files_changed as u64, "file");
        format!("{ending} after {:.1} s, and changed {files}", self.seconds)
    }

    /// A sentence for each kind of thing that guard has no record of.
    pub fn losses(&self) -> Vec<String> {
        let mut losses = Vec::new();
        if self.changes.changes_not_kept > 0 {
            let unkept = counted(self.changes.changes_not_kept as u64, "change");
            losses.push(format!(
                "Not kept, so that undo cannot revert it: {unkept}."
            ));
        }
        if let Some(loss) = self.changes.loss() {
            losses.push(format!(
                "Guard's records were removed during the run: {loss}."
            ));
        }
        losses
    }
}

/// The run's changes to files, masked and escaped as by `guard diff`.
#[derive(Default)]
pub struct Diff {
    pub files: Vec<FileDiff>,
    /// How many more there was no room for.
    pub unlisted: u64,
    /// How many are git's own, or scratch files.
    pub hidden: u64,
    /// Why the changes could not be read.
    pub failure: Option<String>,
}

pub struct FileDiff {
    pub name: String,
    /// How many lines were added and removed.
    pub counts: Option<(usize, usize)>,
    pub patch: String,
    pub is_cut: bool,
}
