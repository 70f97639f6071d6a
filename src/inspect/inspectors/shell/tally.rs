//! A count of what would be lost.

use std::fmt::{self, Display, Formatter};
use std::fs::Metadata;

use crate::text::{counted, size};

/// What a command would destroy.
pub enum Estimate {
    Nothing,
    /// Guard cannot see the files, or takes them to exist.
    Unknown,
    Counted(Tally),
}

#[derive(Default)]
pub struct Tally {
    pub files: u64,
    bytes: u64,
    unrestorable: u64,
    /// Time ran out before all was counted.
    pub is_partial: bool,
}

impl Tally {
    pub fn add(&mut self, metadata: &Metadata, is_restorable: bool) {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(metadata.len());
        self.unrestorable += u64::from(!is_restorable);
    }
}

impl Display for Tally {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let files = self.files;
        if files == 0 {
            return out.write_str("more files than guard can look through in a few seconds");
        }
        let at_least = if self.is_partial { "at least " } else { "" };
        write!(
            out,
            "{at_least}{} ({}); ",
            counted(files, "file"),
            size(self.bytes)
        )?;
        match (self.unrestorable, files) {
            (0, _) if self.is_partial => out.write_str("git can restore those counted"),
            (0, 1) => out.write_str("git can restore it"),
            (0, _) => out.write_str("git can restore them"),
            (_, 1) => out.write_str("git cannot restore it"),
            (unrestorable, _) => write!(out, "git cannot restore {unrestorable} of them"),
        }
    }
}
