//! One file of ignore rules.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use super::ignore_pattern::{IgnorePattern, widen};
use crate::debug::OrLog;
use crate::workspace::read_regular;

/// A larger file ignores nothing.
const LARGEST: u64 = 256 << 10;

/// Read at once, and compiled when first used.
#[derive(Debug)]
pub struct IgnoreRules {
    text: Vec<u8>,
    compiled: OnceLock<Vec<IgnorePattern>>,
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
    /// `folds` says whether letter case is ignored, and is the same at each call.
    pub fn ignores(&self, inner: &Path, is_directory: bool, folds: bool) -> Option<bool> {
        let patterns = self.compiled.get_or_init(|| self.compile(folds));
        if patterns.is_empty() {
            return None;
        }
        let mut path = widen(inner.as_os_str().as_bytes());
        if folds {
            path.to_mut().make_ascii_lowercase();
        }
        let name = path.rsplit('/').next()?;
        let found = patterns
            .iter()
            .rfind(|pattern| pattern.matches(&path, name, is_directory))?;
        Some(!found.is_negated)
    }

    fn compile(&self, folds: bool) -> Vec<IgnorePattern> {
        let text = widen(
            self.text
                .strip_prefix(b"\xef\xbb\xbf")
                .unwrap_or(&self.text),
        );
        text.split('\n')
            .filter_map(|line| IgnorePattern::parse(line, folds))
            .collect()
    }
}
