//! Hides secrets before text is logged, reported, shown or sent to a model.
//!
//! People approve what they are shown, so a mask must never swallow code: it ends where a shell
//! would go on.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use super::{known, scan};

/// What stands in a secret's place.
pub const MASK: &str = "***";

/// Replaces each secret in `text`.
pub fn mask(text: &str) -> Cow<'_, str> {
    replace(text, scan::secrets(text, known::get()))
}

/// Replaces each secret in a command's words, also one that only the word before it gives away.
pub fn mask_words<S: AsRef<str>>(words: &[S]) -> Vec<String> {
    if words.is_empty() {
        return Vec::new();
    }
    let words: Vec<_> = words
        .iter()
        .map(|word| word.as_ref().split('\0').next().unwrap_or_default())
        .collect();
    mask(&words.join("\0"))
        .split('\0')
        .map(String::from)
        .collect()
}

fn replace(text: &str, mut secrets: Vec<Range<usize>>) -> Cow<'_, str> {
    if secrets.is_empty() {
        return text.into();
    }
    secrets.sort_unstable_by_key(|secret| secret.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), None);
    for secret in secrets {
        if done.is_none_or(|done| secret.start > done) {
            masked.push_str(&text[done.unwrap_or(0)..secret.start]);
            masked.push_str(MASK);
        }
        done = done.max(Some(secret.end));
    }
    masked.push_str(&text[done.unwrap_or(0)..]);
    masked.into()
}
