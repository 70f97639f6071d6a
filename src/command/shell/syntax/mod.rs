//! The grammar of POSIX shells, with bash's additions.
//!
//! The parser takes any bytes, never backtracks and never fails: it steps over what it cannot read,
//! and says so.

mod cursor;
mod escapes;
mod statements;
mod tree;
mod words;

use cursor::Parser;
pub use escapes::unescape;
pub use tree::{Body, Expansion, Gate, Heredoc, Part, Redirect, Statement, Step, Target, Word};

/// A parsed script.
pub struct Script<'a> {
    pub steps: Vec<Step<'a>>,
    /// It has no syntax error, and is not nested too deeply.
    pub is_sound: bool,
    pub is_too_deep: bool,
}

impl Script<'_> {
    pub fn is_one_word(&self) -> bool {
        let [Step { pipeline, .. }] = &self.steps[..] else {
            return false;
        };
        matches!(&pipeline[..], [Statement { body: Body::Simple { words, .. }, redirects }] if words.len() == 1 && redirects.is_empty())
    }
}

/// Parses a script that may nest `depth` levels.
pub fn script(text: &[u8], depth: usize) -> Script<'_> {
    let mut parser = Parser::new(text, depth);
    Script {
        steps: parser.script(),
        is_sound: parser.is_sound,
        is_too_deep: parser.is_too_deep,
    }
}

/// Parses the body of a heredoc whose delimiter was not quoted.
pub fn document(text: &[u8], depth: usize) -> Word<'_> {
    let mut parts = Vec::new();
    Parser::new(text, depth).interpolated(&mut parts, None);
    parts
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &[u8]) -> usize {
    if text.first().is_some_and(u8::is_ascii_digit) {
        return 0;
    }
    text.iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
        .count()
}

/// The length of the `name=`, `name+=` or `name[index]=` that `text` starts with.
pub fn assignment_length(text: &[u8]) -> Option<usize> {
    let mut length = Some(name_length(text)).filter(|length| *length > 0)?;
    if text.get(length) == Some(&b'[') {
        length += text[length..]
            .iter()
            .take(64)
            .position(|byte| *byte == b']')?
            + 1;
    }
    length += usize::from(text.get(length) == Some(&b'+'));
    (text.get(length) == Some(&b'=')).then_some(length + 1)
}
