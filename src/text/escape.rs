//! Keeps the agent's text from acting on a terminal or a CI runner.

use std::borrow::Cow;

/// A CI runner takes this for the start of a command, anywhere in a line.
pub(super) const RUNNER_COMMAND: &str = "##[";

/// Spells out control, bidirectional and invisible characters.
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
