//! Keeps the agent's text from acting on a terminal or a CI runner.

use std::borrow::Cow;
use std::ffi::OsStr;

use crate::secrets;

/// A CI runner takes this for the start of a command, anywhere in a line.
pub(super) const RUNNER_COMMAND: &str = "##[";

/// The agent's text, fit for a terminal or a report: secrets masked, control characters escaped.
pub fn show(text: impl ToString) -> String {
    escape(&secrets::mask(&text.to_string())).into_owned()
}

/// Escapes control, bidirectional and invisible characters.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_active) && !text.contains(RUNNER_COMMAND) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if is_active(c) {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    escaped.replace(RUNNER_COMMAND, "#\\u{23}[").into()
}

pub(super) fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// A name as text, with each byte that is not UTF-8 written as `\xNN`.
pub fn escape_non_utf8(name: &OsStr) -> Cow<'_, str> {
    if let Some(text) = name.to_str() {
        return text.into();
    }
    let chunks = name.as_encoded_bytes().utf8_chunks();
    chunks
        .map(|chunk| chunk.valid().to_owned() + &hex_escaped(chunk.invalid()))
        .collect()
}

pub(super) fn hex_escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}
