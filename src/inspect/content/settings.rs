//! Tells whether a new version of a settings file names a command that the old one did not.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use crate::inspect::patterns::data::{Entry, Format};

use crate::text::fits;
use crate::workspace::read_git_settings;

/// Keys repeat their parents' names, so a small file can spell out far more text. Past this it
/// counts as unreadable.
const MOST_TEXT: usize = 64 << 20;
/// A larger file counts as unreadable too.
pub const LARGEST: u64 = 16 << 20;

/// Takes each key with its value. `None` stops the reading.
type Sink<'a> = &'a mut dyn FnMut(&str, &str) -> Option<()>;

pub enum Comparison {
    Harmless,
    /// This setting is new or has changed.
    Adds(String),
    Unreadable,
}

pub fn compare(
    entry: &Entry,
    format: Format,
    new: &[u8],
    old: impl FnOnce() -> Vec<u8>,
) -> Comparison {
    let Some(new) = commands_in(entry, format, new) else {
        return Comparison::Unreadable;
    };
    if new.is_empty() {
        return Comparison::Harmless;
    }
    let old = commands_in(entry, format, &old()).unwrap_or_default();
    new.difference(&old)
        .next()
        .map_or(Comparison::Harmless, |(key, _)| {
            Comparison::Adds(key.clone())
        })
}

fn commands_in(
    entry: &Entry,
    format: Format,
    content: &[u8],
) -> Option<BTreeSet<(String, String)>> {
    if content.len() as u64 > LARGEST {
        return None;
    }

    let (mut found, mut room) = (BTreeSet::new(), MOST_TEXT);
    let mut sink = |key: &str, value: &str| {
        room = room.checked_sub(key.len() + value.len() + size_of::<(String, String)>())?;
        let lower = key.to_ascii_lowercase();
        let is_among = |patterns: &[Cow<str>]| {
            let mut pairs = patterns
                .iter()
                .map(|pattern| pattern.split_once('=').unwrap_or((pattern, "*")));
            pairs.any(|(keys, values)| fits(keys, &lower) && fits(values, value.trim()))
        };
        if is_among(&entry.runs) && !is_among(&entry.harmless) {
            found.insert((key.to_owned(), value.to_owned()));
        }
        Some(())
    };
    let content = content
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(content);
    match format {
        _ if content.trim_ascii().is_empty() => {}
        Format::Git => read_git_settings(content, &mut sink)?,
        Format::Json => flatten(
            &serde_json::from_slice(content).ok()?,
            &mut String::new(),
            &mut sink,
        )?,
        Format::Toml => flatten(
            &toml::from_slice(content).ok()?,
            &mut String::new(),
            &mut sink,
        )?,
    }
    Some(found)
}

/// Both parsers limit the depth.
fn flatten(value: &Value, key: &mut String, sink: Sink) -> Option<()> {
    let length = key.len();
    let mut enter = |name: &str, inner: &Value| {
        key.extend([if length == 0 { "" } else { "." }, name]);
        let done = flatten(inner, key, sink);
        key.truncate(length);
        done
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(name, inner)| enter(name, inner)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, inner)| enter(&index.to_string(), inner)),
        Value::String(text) => sink(key, text),
        Value::Null => Some(()),
        plain => sink(key, &plain.to_string()),
    }
}
