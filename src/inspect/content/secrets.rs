//! Recognises a secret in a file that may or may not hold one, such as `.npmrc`.

use std::borrow::Cow;

use crate::debug::OrLog;
use crate::request::File;
use crate::workspace::read_unmoved;

/// A larger file counts as holding a secret, unread.
const LARGEST: u64 = 16 << 20;

/// A file that cannot be read counts as holding one.
pub fn holds_secret(file: &File, words: &[Cow<str>]) -> bool {
    let content = read_unmoved(file, LARGEST).or_log();
    content.is_none_or(|content| gives_a_value(&content, words))
}

/// Whether a line gives one of `words` a value, or has a URL with a password.
pub fn gives_a_value(content: &[u8], words: &[Cow<str>]) -> bool {
    let text = encoding_rs::UTF_8.decode(content).0.to_ascii_lowercase();
    let after = |line: &str, word: &str, test: fn(&str) -> bool| line.split(word).skip(1).any(test);
    text.lines().any(|line| {
        after(line, "://", has_password)
            || words
                .iter()
                .any(|word| after(line, &word.to_ascii_lowercase(), has_value))
    })
}

/// `rest` follows a word such as `token`.
fn has_value(rest: &str) -> bool {
    if rest.starts_with("-----") {
        return true;
    }
    let rest =
        rest.trim_start_matches(|character: char| character.is_alphanumeric() || character == '_');
    let rest = rest.trim_start_matches(['"', '\'', ' ', '\t']);
    let value = rest
        .strip_prefix(['=', ':', '>'])
        .or_else(|| rest.strip_prefix("value="));
    value.is_some_and(|value| is_literal(value.trim_matches(['"', '\'', ' ', '\t', ','])))
}

/// `rest` follows a URL's scheme.
fn has_password(rest: &str) -> bool {
    let authority = rest.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
    authority
        .rsplit_once('@')
        .and_then(|(user, _)| user.split_once(':'))
        .is_some_and(|(_, password)| is_literal(password))
}

/// Not a switch, a structure, or a reference to a variable or a command.
fn is_literal(value: &str) -> bool {
    !(matches!(
        value,
        "" | "true" | "false" | "null" | "{" | "[" | "{}" | "[]"
    ) || ["$", "{{", "<", "`"]
        .iter()
        .any(|start| value.starts_with(start)))
}
