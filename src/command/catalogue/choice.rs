//! The alternatives in a pattern of the catalogue, such as `delete|rm|del*`.

use crate::text;

/// Globs, of which one must match. Letter case does not count.
#[derive(Debug, Default)]
pub struct Choice {
    /// In lower case, and sorted.
    words: Vec<Vec<u8>>,
    globs: Vec<Vec<u8>>,
}

impl Choice {
    pub fn new(text: &str) -> Self {
        let alternatives = text
            .split('|')
            .map(|word| word.replace("''", "").to_ascii_lowercase().into_bytes());
        let (globs, mut words): (Vec<_>, Vec<_>) =
            alternatives.partition(|word| word.contains(&b'*'));
        words.sort_unstable();
        Self { words, globs }
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        let lowered = || text.iter().map(u8::to_ascii_lowercase);
        self.words
            .binary_search_by(|word| word.iter().copied().cmp(lowered()))
            .is_ok()
            || self
                .globs
                .iter()
                .any(|pattern| text::fits_by(pattern, text, <[u8]>::eq_ignore_ascii_case))
    }

    pub fn is_any(&self) -> bool {
        self.globs.iter().any(|glob| glob == b"*")
    }
}
