//! A count of what would be lost.

use std::fmt::{self, Display, Formatter};
use std::fs::Metadata;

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
        let Self { files, bytes, unrestorable, is_partial } = *self;
        if files == 0 {
            return out.write_str("more files than guard can look through in a few seconds");
        }
        let at_least = if is_partial { "at least " } else { "" };
        let noun = if files == 1 { "file" } else { "files" };
        write!(
            out,
            "{at_least}{files} {noun} ({}), of which git cannot restore {unrestorable}",
            indicatif::DecimalBytes(bytes)
        )
    }
}
