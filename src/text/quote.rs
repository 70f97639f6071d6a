//! JSON and TOML that keep their meaning, and in which nothing acts on a terminal or a CI runner.

use serde::Serialize;

use super::escape::{RUNNER_COMMAND, is_active};

/// `value` as one line of JSON, with its line break.
pub fn json_line(value: &impl Serialize) -> String {
    inert_json(&serde_json::to_string(value).unwrap_or_default()) + "\n"
}

/// The same JSON, with more escaped than the format asks for.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c {
            // In valid JSON these stand only between tokens.
            '\t' | '\r' | '\n' => inert.push(' '),
            _ if is_active(c) => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    inert += &format!("\\u{unit:04x}");
                }
            }
            _ => inert.push(c),
        }
    }
    inert.replace(RUNNER_COMMAND, r"##\u005b")
}

/// A TOML string on one line, with its quotes.
pub fn toml_string(text: &str) -> String {
    let quoted = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_active(c) => format!("\\U{:08X}", c as u32),
        _ => c.into(),
    };
    format!(
        "\"{}\"",
        text.chars()
            .map(quoted)
            .collect::<String>()
            .replace(RUNNER_COMMAND, r"##\u005b")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::escape;

    #[test]
    fn both_keep_the_text_and_leave_nothing_to_escape() {
        let text = "\"\\\n\t\u{7f}\u{9b}\u{202e}\u{e0041}###[é";
        let (json, toml) = (json_line(&text), toml_string(text));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        assert_eq!(toml.parse::<toml::Value>().unwrap().as_str(), Some(text));
        assert!(
            [json.trim_end(), &toml]
                .iter()
                .all(|quoted| escape(quoted) == *quoted)
        );
    }
}
