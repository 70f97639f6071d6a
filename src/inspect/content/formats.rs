//! Reads a file of settings as keys and values. Where this and the file's own program could
//! disagree, it gives up.

use serde_json::Value;

use crate::inspect::patterns::data::Format;
use crate::workspace::read_git_settings;

/// Takes each key with its value. `None` stops the reading.
pub type Sink<'a> = &'a mut dyn FnMut(&str, &str) -> Option<()>;

/// `None` for content that is not in this format.
pub fn read(format: Format, content: &[u8], sink: Sink) -> Option<()> {
    let content = content
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(content);
    if content.trim_ascii().is_empty() {
        return Some(());
    }
    let text = || str::from_utf8(content).ok();
    let value = match format {
        Format::Git => return read_git_settings(content, sink),
        Format::Lines => return read_lines(&String::from_utf8_lossy(content), sink),
        Format::Markdown => return read_markdown(text()?, sink),
        Format::Json => serde_json::from_str(&without_comments(text()?)?).ok()?,
        Format::Toml => toml::from_slice(content).ok()?,
    };
    flatten(&value, &mut String::new(), sink)
}

/// Both parsers limit the depth.
fn flatten(value: &Value, key: &mut String, sink: Sink) -> Option<()> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(name, inner)| flatten_under(name, inner, key, sink)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, inner)| flatten_under(&index.to_string(), inner, key, sink)),
        Value::String(text) => sink(key, text),
        Value::Null => Some(()),
        plain => sink(key, &plain.to_string()),
    }
}

fn flatten_under(name: &str, value: &Value, key: &mut String, sink: Sink) -> Option<()> {
    let length = key.len();
    key.extend([if length == 0 { "" } else { "." }, name]);
    let done = flatten(value, key, sink);
    key.truncate(length);
    done
}

/// Editors allow comments in JSON, and a comma before a closing bracket.
fn without_comments(mut rest: &str) -> Option<String> {
    let mut plain = String::with_capacity(rest.len());
    while let Some(first) = rest.chars().next() {
        let length = if rest.starts_with("//") {
            // Some readers end a line at the last two as well.
            rest = &rest[rest
                .find(['\n', '\r', '\u{2028}', '\u{2029}'])
                .unwrap_or(rest.len())..];
            continue;
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/")?.1;
            plain.push(' ');
            continue;
        } else if first == '"' {
            length_of_string(rest)?
        } else {
            first.len_utf8()
        };
        if matches!(first, ']' | '}') {
            let before = plain.trim_end();
            plain.truncate(before.strip_suffix(',').unwrap_or(before).len());
        }
        plain.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    Some(plain)
}

/// Of the JSON string that `text` starts with, with its quotes.
fn length_of_string(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (position, b'"') => return Some(position + 1),
            (_, b'\\') => _ = bytes.next(),
            _ => {}
        }
    }
}

/// Each line's first word is its key. Git lets the user choose the sign that starts a comment, and
/// no instruction starts with a sign.
fn read_lines(text: &str, sink: Sink) -> Option<()> {
    let lines = text.split('\n').map(str::trim_start);
    for line in lines.filter(|line| line.starts_with(char::is_alphanumeric)) {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        sink(word, rest)?;
    }
    Some(())
}

/// An agent's skill, command or subagent. The keys are those of its YAML front matter, and `!` for
/// each piece of text that the agent would run as a command.
fn read_markdown(text: &str, sink: Sink) -> Option<()> {
    for (start, end) in [("!`", "`"), ("```!", "```"), ("!{", "\n\n")] {
        for piece in text.split(start).skip(1) {
            sink("!", piece.split(end).next()?)?;
        }
    }
    let Some(rest) = text.trim_start().strip_prefix("---") else {
        return Some(());
    };
    let mut lines = rest.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
    // A word after the dashes selects another language, such as JavaScript.
    lines.next().filter(|rest| rest.trim().is_empty())?;
    let mut key = None;
    for line in lines.take_while(|line| line.trim_end() != "---") {
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        let mut value = line;
        if !line.starts_with([' ', '\t', '-']) {
            let (name, rest) = line.split_once(':')?;
            (key, value) = (Some(name), rest);
        }
        sink(key?, value)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded(300))]

        #[test]
        fn comments_and_last_commas_change_no_value(
            pairs in prop::collection::btree_map(r#"[a/*"\\,}é]{0,5}"#, r#"[a/*"\\,\] ]{0,6}"#, 1..4),
            gap in r#"( |\r\n|//[a"/*]{0,4}\n|/\*[a"\n]{0,4}\*/){0,2}"#,
        ) {
            let quoted = |text: &String| Value::from(&**text).to_string();
            let fields: String = pairs.iter().map(|(key, value)| format!("{}{gap}:{gap}[{},{gap}],{gap}", quoted(key), quoted(value))).collect();
            let plain = without_comments(&format!("{gap}{{{fields}}}{gap}")).unwrap();
            let expected = Value::from_iter(pairs.into_iter().map(|(key, value)| (key, vec![value])));
            prop_assert_eq!(serde_json::from_str::<Value>(&plain).unwrap(), expected);
        }

        #[test]
        fn no_markdown_hides_a_hook(before in "(name: a|---a|  - b|#|é|\r|: ){0,3}", indent in " ?") {
            let text = format!("---\nname: a\n{before}\nhooks:\n{indent}- x\n---\n");
            let mut has_hooks = false;
            let is_read = read_markdown(&text, &mut |key, _| {
                has_hooks |= key == "hooks";
                Some(())
            });
            prop_assert!(has_hooks || is_read.is_none());
        }
    }
}
