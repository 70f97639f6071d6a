//! Many tools keep an identifier, or the time of their last notice, in their settings file. That is
//! bookkeeping, and sets nothing.

use std::collections::BTreeSet;

use super::names::{is_bookkeeping, is_listed};
use crate::inspect::content::formats;
use crate::inspect::patterns::data::Format;

/// A larger file holds more than bookkeeping.
const LARGEST: usize = 64 << 10;

/// Whether the two versions of a file have the same settings, apart from bookkeeping and from
/// the tool's `defaults`.
pub fn differs_in_bookkeeping(old: &[u8], new: &[u8], defaults: &str) -> bool {
    old == new
        || settings_in(new, defaults).is_some_and(|new| Some(new) == settings_in(old, defaults))
}

/// `None` if guard cannot read it.
fn settings_in(content: &[u8], defaults: &str) -> Option<BTreeSet<(String, String)>> {
    if content.len() > LARGEST {
        return None;
    }
    let mut settings = BTreeSet::new();
    let mut keep = |key: &str, value: &str| {
        let is_default = is_listed(defaults, &format!("{key}={value}"));
        if !(is_default || is_bookkeeping(key) && is_plain(key) && is_plain(value)) {
            settings.insert((key.to_owned(), value.to_owned()));
        }
        Some(())
    };
    formats::read(Format::Json, content, &mut keep)
        .or_else(|| formats::read(Format::Toml, content, &mut keep))
        .or_else(|| read_pairs(str::from_utf8(content).ok()?, &mut keep))?;
    Some(settings)
}

/// Lines of `KEY: VALUE` or `KEY=VALUE`. Any other line is a key by itself, and so a setting.
fn read_pairs(text: &str, sink: formats::Sink) -> Option<()> {
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let (key, value) = line.split_once([':', '=']).unwrap_or((line, "?"));
        sink(key.trim_end(), value.trim().trim_matches(['"', '\'']))?;
    }
    Some(())
}

/// A number, a time, an identifier or a word, but no path, address or command line.
fn is_plain(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.:+".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bookkeeping_may_come_and_go() {
        for (old, new, is_free) in [
            ("", r#"{"telemetry": {"enabled": true, "at": 17}}"#, true),
            ("pager = 'a b'", "pager = 'a b'\nlast_check = 17", true),
            ("", "\u{feff}{\"userId\": \"a-1\"}\r\n", true),
            ("", "user_id: 8f-1\r\n", true),
            ("", r#"{"pager": "make"}"#, false),
            ("", r#"{"telemetry": {"url": "http://a/"}}"#, false),
            ("", r#"{"cacheCommand": "sh x"}"#, false),
            ("verify = true", "", false),
            ("", "id", false),
            ("", "mode = 'local'", true),
            ("", "mode = 'other'", false),
        ] {
            let found = differs_in_bookkeeping(old.as_bytes(), new.as_bytes(), "mode=local");
            assert_eq!(found, is_free, "{new}");
        }
    }
}
