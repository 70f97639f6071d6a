//! Splits code into names, strings and signs, in a way that fits most languages well enough.

use memchr::memmem;

use super::language::{Backquotes, Language};
use crate::command::shell::syntax::unescape;
use crate::command::shell::value::Value;

#[derive(Debug)]
pub enum Token<'a> {
    /// With the dots in it, as in `os.path.join`.
    Name(&'a [u8]),
    Text(Value),
    /// A command between backquotes.
    Command(Value),
    Sign(u8),
}

impl Token<'_> {
    pub fn is(&self, sign: u8) -> bool {
        matches!(self, Self::Sign(own) if *own == sign)
    }
}

pub fn split<'a>(language: &Language, mut code: &'a [u8]) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    while let Some(&first) = code.first() {
        let name = &code[..name_length(code)];
        let is_prefix = name.len() <= 2 && name.iter().all(|letter| b"rbfuRBFU".contains(letter));
        let is_quote = |byte: &u8| {
            b"'\"".contains(byte) || (*byte == b'`' && language.backquotes != Backquotes::Nothing)
        };
        let length = if code.starts_with(language.comment.as_bytes()) {
            memchr::memchr(b'\n', code).unwrap_or(code.len())
        } else if let Some((token, length)) = quoted_command(language, code) {
            tokens.push(token);
            length
        } else if is_prefix && code.get(name.len()).is_some_and(is_quote) {
            let (token, length) = string(language, name, &code[name.len()..]);
            tokens.push(token);
            name.len() + length
        } else if !name.is_empty() {
            tokens.push(Token::Name(name));
            name.len()
        } else {
            tokens.extend((!b" \t\r".contains(&first)).then_some(Token::Sign(first)));
            1
        };
        code = &code[length..];
    }
    tokens
}

fn name_length(code: &[u8]) -> usize {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
    let goes_on = |at: &usize| {
        is_letter(&code[*at])
            || (*at > 0 && code[*at] == b'.' && code.get(at + 1).is_some_and(is_letter))
    };
    (0..code.len()).take_while(goes_on).count()
}

/// `qx{..}` or `%x(..)`, and its length.
fn quoted_command<'a>(language: &Language, code: &[u8]) -> Option<(Token<'a>, usize)> {
    let (open, inside) = code
        .strip_prefix(language.command_quote.as_ref()?.as_bytes())?
        .split_first()?;
    let close = b")}]/"[memchr::memchr(*open, b"({[/")?];
    let length = memchr::memchr(close, inside).unwrap_or(inside.len());
    Some((
        Token::Command(Value::literal(&inside[..length])),
        code.len() - inside.len() + length,
    ))
}

/// The string that `code` starts with, and its length there. `prefix` is as in Python.
fn string<'a>(language: &Language, prefix: &[u8], code: &[u8]) -> (Token<'a>, usize) {
    let quote = &code[..if code.starts_with(&[code[0]; 3]) {
        3
    } else {
        1
    }];
    let mut end = quote.len();
    while end < code.len() && !code[end..].starts_with(quote) {
        end = code.len().min(end + if code[end] == b'\\' { 2 } else { 1 });
    }
    let written = &code[quote.len()..end];
    let has = |letter: u8| prefix.iter().any(|own| own.eq_ignore_ascii_case(&letter));
    let expression = match quote[0] {
        _ if has(b'f') => Some("{"),
        b'`' if language.backquotes == Backquotes::Text => Some("${"),
        b'\'' => None,
        _ => language.interpolates.as_deref(),
    };
    let is_computed =
        expression.is_some_and(|start| memmem::find(written, start.as_bytes()).is_some());
    let value = Value {
        is_computed,
        ..Value::literal(if has(b'r') {
            written.to_vec()
        } else {
            unescape(written)
        })
    };
    let is_command = quote == b"`" && language.backquotes == Backquotes::Command;
    (
        if is_command {
            Token::Command(value)
        } else {
            Token::Text(value)
        },
        code.len().min(end + quote.len()),
    )
}
