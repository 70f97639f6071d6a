//! One line of an ignore file, as `gitignore(5)` describes it. Braces mean nothing to git.

use std::borrow::Cow;
use std::str::Chars;

use crate::text::wildcard::{Glob, Piece, matches_all, push_char};

#[derive(Debug)]
pub struct IgnorePattern {
    pub is_negated: bool,
    is_for_directories: bool,
    /// It is matched against the whole path, and not just the last name.
    is_anchored: bool,
    names: Vec<Glob>,
    /// What every match ends in, which rules most names out at once.
    suffix: Vec<u8>,
}

/// To git, `?` is one byte, and to guard's matcher one character. So each byte of a pattern or a
/// path becomes a character of its own.
pub fn widen(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if text.is_ascii() => text.into(),
        _ => bytes.iter().copied().map(char::from).collect(),
    }
}

impl IgnorePattern {
    /// `line` has been through [`widen`]. A comment or a malformed pattern matches nothing. One
    /// that `folds` letter case is for paths in lower case.
    pub fn parse(line: &str, folds: bool) -> Option<Self> {
        let line = line.strip_suffix('\r').unwrap_or(line);
        let line = without_final_spaces(line.split('\0').next()?);
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        let positive = line.strip_prefix('!').unwrap_or(line);
        let pattern = positive.strip_suffix('/').unwrap_or(positive);
        let names = parse_names(pattern.strip_prefix('/').unwrap_or(pattern), folds)?;
        Some(Self {
            is_negated: positive.len() < line.len(),
            is_for_directories: pattern.len() < positive.len(),
            is_anchored: pattern.contains('/'),
            suffix: names.last()?.affixes().1,
            names,
        })
    }

    /// `name` is the last of `path`. Both have been through [`widen`].
    pub fn matches(&self, path: &str, name: &str, is_directory: bool) -> bool {
        let subject = if self.is_anchored { path } else { name };
        (is_directory || !self.is_for_directories)
            && name.as_bytes().ends_with(&self.suffix)
            && matches_all(&self.names, subject.split('/').map(str::as_bytes))
    }
}

fn without_final_spaces(line: &str) -> &str {
    let trimmed = line.trim_end_matches(' ');
    let backslashes = trimmed.len() - trimmed.trim_end_matches('\\').len();
    &line[..line.len().min(trimmed.len() + backslashes % 2)]
}

fn parse_names(pattern: &str, folds: bool) -> Option<Vec<Glob>> {
    let mut names = Vec::new();
    let mut pieces = Vec::new();
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match character {
            '/' => end_name(&mut names, &mut pieces, true),
            '*' => pieces.push(Piece::Star),
            '?' => pieces.push(class_of(&[true; 256])),
            '[' => pieces.push(parse_class(&mut rest, folds)?),
            '\\' => match rest.next()? {
                '/' => end_name(&mut names, &mut pieces, false),
                escaped => push_char(&mut pieces, escaped),
            },
            _ if folds => push_char(&mut pieces, character.to_ascii_lowercase()),
            _ => push_char(&mut pieces, character),
        }
    }
    end_name(&mut names, &mut pieces, false);
    Some(names)
}

/// `**` stands for any number of names, and only `**/` for none.
fn end_name(names: &mut Vec<Glob>, pieces: &mut Vec<Piece>, may_be_none: bool) {
    let pieces = std::mem::take(pieces);
    if pieces.len() < 2 || pieces.iter().any(|piece| *piece != Piece::Star) {
        return names.push(Glob::new(pieces));
    }
    if !may_be_none {
        names.push(Glob::new(vec![Piece::Star]));
    }
    names.push(Glob::Many);
}

/// From after the `[` to its `]`. Git folds ranges and named classes, but not single members.
fn parse_class(rest: &mut Chars, folds: bool) -> Option<Piece> {
    let is_negated = rest.as_str().starts_with(['!', '^']) && rest.next().is_some();
    let mut members = [false; 256];
    // The character before, if a range can start with it.
    let mut previous = None;
    let mut is_first = true;
    loop {
        let character = rest.next()?;
        if character == ']' && !is_first {
            return Some(class_of(&members.map(|member| member != is_negated)));
        }
        is_first = false;
        if let Some(first) = previous.take()
            && character == '-'
            && !rest.as_str().starts_with(']')
        {
            let last = unescape(rest.next()?, rest)?;
            (first..=last).for_each(|member| include(&mut members, member as u8, folds));
        } else if character == '['
            && let Some(name) = take_class_name(rest)
        {
            for byte in 0..=u8::MAX {
                if is_in_named_class(byte, name)? {
                    include(&mut members, byte, folds);
                }
            }
        } else {
            let member = unescape(character, rest)?;
            members[member] = true;
            previous = Some(member);
        }
    }
}

fn include(members: &mut [bool; 256], byte: u8, folds: bool) {
    members[usize::from(byte)] = true;
    members[usize::from(byte.to_ascii_lowercase())] |= folds;
}

fn unescape(character: char, rest: &mut Chars) -> Option<usize> {
    match character {
        '\\' => rest.next().map(|escaped| escaped as usize),
        _ => Some(character as usize),
    }
}

/// Takes `:name:]`.
fn take_class_name<'a>(rest: &mut Chars<'a>) -> Option<&'a str> {
    let (inside, after) = rest.as_str().strip_prefix(':')?.split_once(']')?;
    let name = inside.strip_suffix(':')?;
    *rest = after.chars();
    Some(name)
}

fn is_in_named_class(byte: u8, name: &str) -> Option<bool> {
    Some(match name {
        "alnum" => byte.is_ascii_alphanumeric(),
        "alpha" => byte.is_ascii_alphabetic(),
        "blank" => byte == b' ' || byte == b'\t',
        "cntrl" => byte.is_ascii_control(),
        "digit" => byte.is_ascii_digit(),
        "graph" => byte.is_ascii_graphic(),
        "lower" => byte.is_ascii_lowercase(),
        "print" => byte.is_ascii_graphic() || byte == b' ',
        "punct" => byte.is_ascii_punctuation(),
        "space" => b" \t\n\r".contains(&byte),
        "upper" => byte.is_ascii_uppercase(),
        "xdigit" => byte.is_ascii_hexdigit(),
        _ => return None,
    })
}

/// It lists its members, since a negated class would also match half of a widened byte.
fn class_of(members: &[bool; 256]) -> Piece {
    let bytes: Vec<_> = (0..=u8::MAX)
        .filter(|byte| members[usize::from(*byte)])
        .collect();
    let ranges = bytes
        .chunk_by(|one, next| next - one == 1)
        .map(|run| char::from(run[0])..=char::from(run[run.len() - 1]));
    Piece::Class {
        ranges: ranges.collect(),
        negated: false,
    }
}
