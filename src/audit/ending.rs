//! What a run changed, and how much of that can be taken back.

use serde::Serialize;

use super::{Run, unreachable_effects};
use crate::text::{self, counted};

/// How many effects the closing summary names.
const PRINTED: usize = 8;

/// How a run ended.
#[derive(Default)]
pub struct Ending {
    pub files_changed: usize,
    /// Changes whose earlier state was not kept, so that undo cannot revert them.
    pub changes_not_kept: usize,
    pub quiet: bool,
}

/// What the closing summary and the reports say about a run's changes.
#[derive(Serialize)]
pub struct Changes {
    pub files_changed: usize,
    pub changes_not_kept: usize,
    pub unreachable_effects: Vec<String>,
    /// Whether these were removed during the run.
    pub audit_log_lost: bool,
    pub undo_data_lost: bool,
}

impl Changes {
    pub fn of(run: &Run, ending: &Ending) -> Self {
        let audit_log_lost = !run.log_path().exists();
        Self {
            files_changed: ending.files_changed,
            changes_not_kept: ending.changes_not_kept,
            unreachable_effects: if audit_log_lost {
                Vec::new()
            } else {
                unreachable_effects(run, None)
            },
            audit_log_lost,
            // A later change may have made the directory again, without what was in it.
            undo_data_lost: ending.files_changed > 0
                && (audit_log_lost || !run.undo_path().exists()),
        }
    }

    /// What has been removed, if anything has.
    pub fn loss(&self) -> Option<&'static str> {
        match (self.audit_log_lost, self.undo_data_lost) {
            (true, true) => Some("the audit log and the undo data are lost"),
            (true, false) => Some("the audit log is lost"),
            (false, true) => Some("the undo data is lost"),
            (false, false) => None,
        }
    }

    /// The last lines of the closing summary.
    pub(super) fn render(&self, run: &Run) -> String {
        let id = &run.id;
        let mut out = String::new();
        if let Some(loss) = self.loss() {
            let directory = text::show(run.directory.display());
            out += &format!("guard: files in {directory} were removed during the run: {loss}\n");
        }
        let files = counted(self.files_changed as u64, "file");
        if self.undo_data_lost {
            out += &format!("guard: {files} changed, which cannot be reverted\n");
        } else if self.files_changed > 0 {
            out += &format!(
                "guard: {files} changed; to see: guard diff {id}; to revert: guard undo {id}\n"
            );
        }
        if self.changes_not_kept > 0 {
            let changes = counted(self.changes_not_kept as u64, "change");
            out += &format!("guard: {changes} not kept, which undo cannot revert\n");
        }
        if !self.unreachable_effects.is_empty() {
            out += "guard: undo cannot reach:\n";
        }
        for effect in self.unreachable_effects.iter().take(PRINTED) {
            out += &format!("  - {effect}\n");
        }
        if self.unreachable_effects.len() > PRINTED {
            out += &format!("  and more: guard diff {id} --stat\n");
        }
        out
    }
}
