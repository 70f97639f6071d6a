//! The audit log and the closing summary, for everything that reports to them.

use crate::audit::{Log, Summary};

pub struct Records {
    pub(super) log: Log,
    pub summary: Summary,
}

impl Records {
    /// Puts something in the audit log that is no verdict.
    pub fn note(&self, pid: u32, id: &str, text: &str) {
        if let Err(error) = self.log.note(pid, id, text) {
            self.summary
                .warn(&format!("the audit log is incomplete: {error}"));
        }
    }

    /// Puts something in the audit log and in the closing summary.
    pub fn warn(&self, pid: u32, id: &str, text: &str) {
        self.note(pid, id, text);
        self.summary.warn(text);
    }
}
