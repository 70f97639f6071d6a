//! Wildcards within one name or word. Nothing is compiled and matching allocates nothing, so that ten thousand
//! rules load in milliseconds.

use std::ops::RangeInclusive;

/// One element of a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Byte(u8),
    /// `*`.
    Star,
    /// `?` or `[...]`: one character that is, or is not, in these ranges.
    Class {
        ranges: Vec<RangeInclusive<char>>,
        negated: bool,
    },
}

/// A pattern for one path component, word or label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wild {
    Literal(Vec<u8>),
    Pattern(Vec<Piece>),
    /// Any number of whole components or words.
    Many,
}

impl Wild {
    pub fn new(pieces: Vec<Piece>) -> Self {
        let bytes = leading_bytes(pieces.iter());
        if bytes.len() == pieces.len() {
            Self::Literal(bytes)
        } else {
            Self::Pattern(pieces)
        }
    }

    pub fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The bytes that every match starts with, and those that it ends with.
    pub fn affixes(&self) -> (Vec<u8>, Vec<u8>) {
        let Self::Pattern(pieces) = self else {
            return Default::default();
        };
        let mut suffix = leading_bytes(pieces.iter().rev());
        suffix.reverse();
        (leading_bytes(pieces.iter()), suffix)
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        match self {
            Self::Literal(bytes) => bytes == text,
            Self::Many => true,
            Self::Pattern(pieces) => {
                let skip = |rest: &mut &[u8]| rest.split_off_first().is_some();
                backtrack(
                    pieces,
                    text,
                    |piece| *piece == Piece::Star,
                    take_piece,
                    skip,
                )
            }
        }
    }
}

/// Whether `patterns` match all of `items`, in order.
pub fn matches_all<'a, I: Iterator<Item = &'a [u8]> + Clone>(patterns: &[Wild], items: I) -> bool {
    let take = |pattern: &Wild, rest: &mut I| rest.next().is_some_and(|item| pattern.matches(item));
    backtrack(
        patterns,
        items,
        |pattern| *pattern == Wild::Many,
        take,
        |rest| rest.next().is_some(),
    )
}

/// Only the latest star is ever retried, so the time is at most the product of the two lengths.
fn backtrack<P, I: Clone>(
    mut pattern: &[P],
    mut input: I,
    is_star: impl Fn(&P) -> bool,
    take: impl Fn(&P, &mut I) -> bool,
    skip: impl Fn(&mut I) -> bool,
) -> bool {
    let mut retry = None;
    loop {
        match pattern.split_first() {
            Some((star, [])) if is_star(star) => return true,
            Some((star, rest)) if is_star(star) => {
                (pattern, retry) = (rest, Some((rest, input.clone())))
            }
            Some((element, rest)) if take(element, &mut input) => pattern = rest,
            None if !skip(&mut input) => return true,
            _ => {
                let Some((after_star, from)) = &mut retry else {
                    return false;
                };
                if !skip(from) {
                    return false;
                }
                (pattern, input) = (after_star, from.clone());
            }
        }
    }
}

fn take_piece(piece: &Piece, rest: &mut &[u8]) -> bool {
    let Piece::Class { ranges, negated } = piece else {
        return rest
            .split_off_first()
            .is_some_and(|byte| *piece == Piece::Byte(*byte));
    };
    let Some(chunk) = rest[..rest.len().min(4)].utf8_chunks().next() else {
        return false;
    };
    let character = chunk.valid().chars().next();
    *rest = &rest[character.map_or(1, char::len_utf8)..];
    character.is_some_and(|character| ranges.iter().any(|range| range.contains(&character)))
        != *negated
}

fn leading_bytes<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Vec<u8> {
    pieces
        .map_while(|piece| {
            if let Piece::Byte(byte) = piece {
                Some(*byte)
            } else {
                None
            }
        })
        .collect()
}

/// Appends `character` as itself.
pub fn push_char(pieces: &mut Vec<Piece>, character: char) {
    pieces.extend(character.encode_utf8(&mut [0; 4]).bytes().map(Piece::Byte));
}

/// Appends what follows a backslash: the byte `xNN`, or the next character as itself.
pub fn push_escaped(pieces: &mut Vec<Piece>, rest: &mut std::str::Chars) -> Result<(), String> {
    let digits = rest
        .as_str()
        .strip_prefix('x')
        .and_then(|text| text.get(..2));
    match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
        Some(byte) => {
            rest.nth(2);
            pieces.push(Piece::Byte(byte));
        }
        None => push_char(
            pieces,
            rest.next()
                .ok_or("it ends in a backslash; write `\\\\` for the character")?,
        ),
    }
    Ok(())
}

/// Writes `bytes` so that they match only themselves, and are safe to show. `special` needs a backslash.
pub fn escape(bytes: &[u8], special: &str) -> String {
    let mut text = String::new();
    let spell = |bytes: &[u8]| {
        bytes
            .iter()
            .map(|byte| format!("\\x{byte:02x}"))
            .collect::<String>()
    };
    // A rule is trimmed when it is read.
    let (bytes, last_space) = bytes.split_at(bytes.len() - usize::from(bytes.ends_with(b" ")));
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut buffer = [0; 4];
            let encoded = &*character.encode_utf8(&mut buffer);
            if crate::text::escape(encoded) != encoded
                || (character.is_whitespace() && character != ' ')
            {
                text += &spell(encoded.as_bytes());
                continue;
            }
            if character == '\\' || special.contains(character) {
                text.push('\\');
            }
            text.push(character);
        }
        text += &spell(chunk.invalid());
    }
    text + &spell(last_space)
}
