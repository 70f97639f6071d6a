//! The secret variables that a command's entry names.

use std::ffi::OsStr;

use super::Invocation;
use super::effects::Need;
use super::tool::has_covers;
use crate::request::{Caller, Command};
use crate::text::fits;
use crate::workspace::Workspace;

#[derive(Debug, Default)]
pub struct SecretNeeds {
    patterns: Vec<&'static str>,
    /// It passes them to all that it starts, as Terraform does to its providers.
    pub is_shared: bool,
}

impl SecretNeeds {
    pub fn of(command: &Command, workspace: &Workspace, caller: &dyn Caller) -> Self {
        let mut needs = Self::default();
        if command.remote || !has_covers(&command.program) {
            return needs;
        }
        let invocation = Invocation::new(command, workspace, caller);
        // A dry run may well sign in. Help does not.
        if invocation.is_idle() && !invocation.is_dry_run() {
            return needs;
        }
        let outer = invocation.outer.iter().map(|(entry, _)| *entry);
        let entries = outer.chain(invocation.entry.with_shared());
        for cover in entries.flat_map(|entry| &entry.covers) {
            let is_its =
                cover.by.is_empty() || cover.by.iter().any(|it| fits(it, &command.program));
            if matches!(cover.need, Need::Secrets | Need::Shares)
                && is_its
                && invocation.applies(cover)
            {
                needs
                    .patterns
                    .extend(cover.words.iter().map(String::as_str));
                needs.is_shared |= matches!(cover.need, Need::Shares);
            }
        }
        needs
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn includes(&self, variable: &OsStr) -> bool {
        let mut patterns = self.patterns.iter();
        patterns.any(|pattern| fits(pattern, variable.as_encoded_bytes()))
    }
}
