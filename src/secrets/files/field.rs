//! What the readers of the formats find in a text.

use std::ops::Range;

use crate::secrets::binding::Host;

/// A name's value, whether or not it is secret.
#[derive(Default)]
pub struct Assignment {
    pub name: String,
    /// Without its quotes.
    pub value: Range<usize>,
    /// The secret parts of the value, by their places in the whole text.
    pub secrets: Vec<Range<usize>>,
}

/// A secret in a text.
#[derive(Clone)]
pub struct Field {
    pub range: Range<usize>,
    /// The variable or the setting. Empty in free text.
    pub name: String,
    /// The host that the text gives it for.
    pub host: Option<Host>,
    /// Its host, or else its name, or else what precedes it on its line. It goes back under this
    /// key alone.
    pub key: String,
}

/// The range of each line, without its end.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split(|&byte| byte == b'\n').map(move |line| {
        let range = start..start + line.strip_suffix(b"\r").unwrap_or(line).len();
        start += line.len() + 1;
        range
    })
}

pub fn trimmed(text: &[u8], range: Range<usize>) -> Range<usize> {
    let rest = text[range.clone()].trim_ascii_start();
    let start = range.end - rest.len();
    start..start + rest.trim_ascii_end().len()
}

pub fn shifted(parts: Vec<Range<usize>>, by: usize) -> Vec<Range<usize>> {
    let parts = parts.into_iter();
    parts.map(|part| part.start + by..part.end + by).collect()
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

/// The quote that is on both sides of `range`.
pub fn quote_around(text: &[u8], range: &Range<usize>) -> Option<u8> {
    let before = *text.get(range.start.checked_sub(1)?)?;
    (is_quote(before) && text.get(range.end) == Some(&before)).then_some(before)
}
