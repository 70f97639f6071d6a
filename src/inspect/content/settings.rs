//! Tells whether a new version of a settings file sets something that is not known to be harmless,
//! and that the old one did not set.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::formats;
use crate::inspect::patterns::data::{Entry, Format};
use crate::text::fits;

/// Keys repeat their parents' names, so a small file can spell out far more text. Past this it
/// counts as unreadable.
const MOST_TEXT: usize = 64 << 20;

/// A key and its value.
pub type Setting = (String, String);

/// The settings in `new` that are neither harmless nor in `old`. `None` if `new` is unreadable.
pub fn added(
    entry: &Entry,
    format: Format,
    new: &[u8],
    old: impl FnOnce() -> Vec<u8>,
) -> Option<BTreeSet<Setting>> {
    let new = guarded_in(entry, format, new)?;
    if new.is_empty() {
        return Some(new);
    }
    Some(&new - &guarded_in(entry, format, &old()).unwrap_or_default())
}

fn guarded_in(entry: &Entry, format: Format, content: &[u8]) -> Option<BTreeSet<Setting>> {
    let (mut found, mut room) = (BTreeSet::new(), MOST_TEXT);
    formats::read(format, content, &mut |key, value| {
        room = room.checked_sub(key.len() + value.len() + size_of::<Setting>())?;
        let lower = key.to_ascii_lowercase();
        if is_among(&entry.runs, &lower, value) || !is_among(&entry.harmless, &lower, value) {
            found.insert((key.to_owned(), value.to_owned()));
        }
        Some(())
    })?;
    Some(found)
}

/// Each pattern is `KEY` or `KEY=VALUE`.
fn is_among(patterns: &[Cow<str>], key: &str, value: &str) -> bool {
    patterns
        .iter()
        .map(|pattern| pattern.split_once('=').unwrap_or((pattern, "*")))
        .any(|(keys, values)| fits(keys, key) && fits(values, value.trim()))
}
