//! The values of simple expressions: strings, lists, paths and variables that hold one.

use rustc_hash::FxHashMap;

use super::language::Language;
use super::tokens::Token;
use crate::command::data::Words;
use crate::command::shell::value::Value;

/// Past these, an expression counts as computed.
const MOST_LEVELS: usize = 8;
pub const LONGEST_VALUE: usize = 1024;

pub struct Evaluator<'a> {
    pub language: &'static Language,
    pub home: &'a Value,
    pub variables: FxHashMap<&'a [u8], Vec<Value>>,
}

/// Whether a dotted name ends with one of `names`.
pub fn is_one_of(name: &[u8], names: &Words) -> bool {
    names.has(name)
        || memchr::memrchr_iter(b'.', name)
            .take(2)
            .any(|dot| names.has(&name[dot + 1..]))
}

/// The comma-separated expressions that `tokens` start with, up to the bracket or the end of
/// statement that closes them.
pub fn expressions<'t, 'a>(tokens: &'t [Token<'a>], is_enclosed: bool) -> Vec<&'t [Token<'a>]> {
    let (mut found, mut start, mut depth, mut end) = (Vec::new(), 0, 0, tokens.len());
    for (position, token) in tokens.iter().enumerate() {
        match token {
            Token::Sign(b'(' | b'[' | b'{') => depth += 1,
            Token::Sign(b')' | b']' | b'}') if depth > 0 => depth -= 1,
            Token::Sign(b',') if depth == 0 => {
                found.push(&tokens[std::mem::replace(&mut start, position + 1)..position])
            }
            Token::Sign(b'\n') if is_enclosed => {}
            Token::Sign(b')' | b']' | b'}' | b';' | b'\n') if depth == 0 => {
                end = position;
                break;
            }
            _ => {}
        }
    }
    found.push(&tokens[start..end]);
    found.retain(|tokens| !tokens.iter().all(|token| token.is(b'\n')));
    found
}

impl Evaluator<'_> {
    /// One value, or the items of a list.
    pub fn values(&self, tokens: &[Token], level: usize) -> Vec<Value> {
        match &tokens[tokens.iter().take_while(|token| token.is(b'\n')).count()..] {
            [Token::Name(_), Token::Sign(b'='), value @ ..] if level == 0 => self.values(value, 1),
            [Token::Sign(b'[' | b'('), items @ ..] => expressions(items, true)
                .iter()
                .map(|item| self.value(item, level + 1))
                .collect(),
            [Token::Name(name)] if let Some(values) = self.variables.get(name) => values.clone(),
            tokens => vec![self.value(tokens, level)],
        }
    }

    /// Terms are taken to be joined as text, or after `/` as paths.
    fn value(&self, mut tokens: &[Token], level: usize) -> Value {
        let mut value = Value::default();
        while let Some((first, rest)) = tokens.split_first() {
            tokens = rest;
            match first {
                Token::Text(text) => value.append(text),
                Token::Sign(b'/') => value.text.push(b'/'),
                Token::Sign(b'+' | b'.' | b'\n') => {}
                Token::Name(name) if level < MOST_LEVELS && value.text.len() <= LONGEST_VALUE => {
                    let arguments =
                        take_brackets(&mut tokens).map(|inside| expressions(inside, true));
                    value.append(&self.term(name, arguments.as_deref(), level + 1));
                }
                _ => value.is_computed = true,
            }
        }
        value
    }

    fn term(&self, name: &[u8], arguments: Option<&[&[Token]]>, level: usize) -> Value {
        let language = self.language;
        let values: Vec<_> = arguments
            .unwrap_or_default()
            .iter()
            .map(|tokens| self.value(tokens, level))
            .collect();
        let mut value = match &values[..] {
            [] if let Some([value]) = self.variables.get(name).map(Vec::as_slice) => value.clone(),
            [] if is_one_of(name, &language.here) => Value::literal("."),
            [] if is_one_of(name, &language.home) => self.home.clone(),
            [variable]
                if name
                    .to_ascii_lowercase()
                    .windows(3)
                    .any(|part| part == b"env")
                    && language.home.has(&variable.text) =>
            {
                self.home.clone()
            }
            // What follows, as in `require('os').homedir()`, says what it is.
            [_] if matches!(name, b"require" | b"__import__") => Value::default(),
            [] | [_] if is_one_of(name, &language.same) && arguments.is_some() => {
                Value::joined(&values, b"")
            }
            [_, ..] if is_one_of(name, &language.joins) => Value::joined(&values, b"/"),
            _ => Value::computed(name),
        };
        if !values.is_empty() && (value.text == b"~" || value.text.starts_with(b"~/")) {
            value = Value::joined([self.home, &value.with_text(&value.text[1..])], b"");
        }
        if value.text.len() > LONGEST_VALUE {
            Value::computed(name)
        } else {
            value
        }
    }
}

/// If `tokens` start with a bracket, takes it off with its content, and returns that.
fn take_brackets<'t, 'a>(tokens: &mut &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let step = |token: &Token| match token {
        Token::Sign(b'(' | b'[' | b'{') => 1,
        Token::Sign(b')' | b']' | b'}') => -1,
        _ => 0,
    };
    tokens.first().filter(|first| step(first) == 1)?;
    let mut depth = 0;
    let close = tokens.iter().position(|token| {
        depth += step(token);
        depth == 0
    });
    let inside = &tokens[1..close.unwrap_or(tokens.len())];
    *tokens = close.map_or(&[], |close| &tokens[close + 1..]);
    Some(inside)
}
