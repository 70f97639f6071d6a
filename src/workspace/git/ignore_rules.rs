//! One file of ignore rules.

use std::fs::Metadata;
use std::path::Path;
use std::sync::OnceLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::debug::OrLog;
use crate::workspace::read_regular;

/// A larger file ignores nothing.
const LARGEST: u64 = 256 << 10;

/// Read at once, and compiled when first used.
#[derive(Debug)]
pub struct IgnoreRules {
    text: Vec<u8>,
    compiled: OnceLock<Option<Box<Gitignore>>>,
}

impl IgnoreRules {
    /// Git does not follow a link here either, and the link's target could change unnoticed.
    pub fn read(path: &Path) -> Self {
        let found = path.symlink_metadata().ok().filter(Metadata::is_file);
        let text = found.and_then(|_| read_regular(path, LARGEST).or_log());
        Self {
            text: text.unwrap_or_default(),
            compiled: OnceLock::new(),
        }
    }

    /// What the last rule that matches says about `inner`, a path from the file's directory.
    pub fn ignores(&self, inner: &Path, is_directory: bool) -> Option<bool> {
        let found = self
            .compiled
            .get_or_init(|| self.compile())
            .as_ref()?
            .matched(inner, is_directory);
        (!found.is_none()).then(|| found.is_ignore())
    }

    fn compile(&self) -> Option<Box<Gitignore>> {
        let text = String::from_utf8_lossy(Some(&self.text).filter(|text| !text.is_empty())?);
        let mut builder = GitignoreBuilder::new(".");
        for line in text.trim_start_matches('\u{feff}').lines() {
            // Git skips a malformed pattern too.
            builder.add_line(None, line).or_log();
        }
        builder.build().or_log().map(Box::new)
    }
}
