//! The one wildcard matcher: for a name or word, and for a sequence of them such as a path.
//!
//! Nothing is compiled and matching allocates nothing, so ten thousand rules load in milliseconds.
//! A match takes at most the product of the two lengths.

use std::ops::RangeInclusive;

use super::escape::hex_escaped;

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

impl Piece {
    pub fn byte(&self) -> Option<u8> {
        match self {
            Self::Byte(byte) => Some(*byte),
            _ => None,
        }
    }
}

/// A pattern for one path component, word or label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Glob {
    Literal(Vec<u8>),
    Pattern(Vec<Piece>),
    /// Any number of whole components or words.
    Many,
}

impl Glob {
    /// Reads `*`, `?`, `[...]` and backslash escapes.
    pub fn parse(name: &str) -> Result<Self, String> {
        if !name.bytes().any(|byte| b"\\*?[".contains(&byte)) {
            return Ok(Self::Literal(name.into()));
        }
        let mut pieces = Vec::with_capacity(name.len());
        let mut rest = name.chars();
        while let Some(character) = rest.next() {
            match character {
                '\\' => push_escaped(&mut pieces, &mut rest)?,
                '*' => pieces.push(Piece::Star),
                '?' => pieces.push(Piece::Class {
                    ranges: Vec::new(),
                    negated: true,
                }),
                '[' => pieces.push(parse_class(&mut rest)?),
                _ => push_char(&mut pieces, character),
            }
        }
        Ok(Self::new(pieces))
    }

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

/// Whether `text` fits `pattern`, in which only `*` is special, as in guard's own data.
pub fn fits(pattern: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> bool {
    fits_by(pattern.as_ref(), text.as_ref(), <[u8]>::eq)
}

/// As [`fits`], with `is_same` comparing what is not a star.
pub fn fits_by(pattern: &[u8], text: &[u8], is_same: impl Fn(&[u8], &[u8]) -> bool) -> bool {
    let Some(star) = pattern.iter().rposition(|byte| *byte == b'*') else {
        return is_same(pattern, text);
    };
    // What follows the last star can only stand at the end, so `*.pem` needs no search.
    let (pattern, suffix) = pattern.split_at(star + 1);
    let Some(end) = text.len().checked_sub(suffix.len()) else {
        return false;
    };
    is_same(suffix, &text[end..])
        && backtrack(
            pattern,
            text[..end].iter(),
            |byte| *byte == b'*',
            |byte, rest| rest.next().is_some_and(|next| is_same(&[*byte], &[*next])),
            |rest| rest.next().is_some(),
        )
}

/// Whether `patterns` match all of `items`, in order.
pub fn matches_all<'a, I: Iterator<Item = &'a [u8]> + Clone>(patterns: &[Glob], items: I) -> bool {
    let take = |pattern: &Glob, rest: &mut I| rest.next().is_some_and(|item| pattern.matches(item));
    backtrack(
        patterns,
        items,
        |pattern| *pattern == Glob::Many,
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

fn parse_class(rest: &mut std::str::Chars) -> Result<Piece, String> {
    let negated = rest.as_str().starts_with(['!', '^']) && rest.next().is_some();
    let mut ranges = Vec::new();
    loop {
        let first = rest
            .next()
            .ok_or("a `[` is not closed; write `\\[` for the character")?;
        if first == ']' && !ranges.is_empty() {
            return Ok(Piece::Class { ranges, negated });
        }
        let is_range = rest.as_str().starts_with('-') && !rest.as_str().starts_with("-]");
        ranges.push(
            first..=if is_range {
                rest.nth(1).unwrap_or(first)
            } else {
                first
            },
        );
    }
}

fn leading_bytes<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Vec<u8> {
    pieces.map_while(Piece::byte).collect()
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

/// Writes `bytes` so that they match only themselves, and are safe to show. `special` needs a
/// backslash.
pub fn escape(bytes: &[u8], special: &str) -> String {
    let mut text = String::new();
    // A rule is trimmed when it is read.
    let (bytes, last_space) = bytes.split_at(bytes.len() - usize::from(bytes.ends_with(b" ")));
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut buffer = [0; 4];
            let encoded = &*character.encode_utf8(&mut buffer);
            if super::escape::escape(encoded) != encoded
                || (character.is_whitespace() && character != ' ')
            {
                text += &hex_escaped(encoded.as_bytes());
                continue;
            }
            if character == '\\' || special.contains(character) {
                text.push('\\');
            }
            text.push(character);
        }
        text += &hex_escaped(chunk.invalid());
    }
    text + &hex_escaped(last_space)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn both_forms_match_as_a_regex_does(
            pattern in r"([abé*?]|\[a-b\]|\[\^a\]){0,6}",
            text in "[abé]{0,6}",
        ) {
            let regex = pattern.replace('*', ".*").replace('?', ".");
            let expected = regex::Regex::new(&format!("^{regex}$")).unwrap().is_match(&text);
            prop_assert_eq!(Glob::parse(&pattern).unwrap().matches(text.as_bytes()), expected);
            if !pattern.contains(['?', '[']) {
                prop_assert_eq!(fits(&pattern, &text), expected);
                let upper = text.to_ascii_uppercase();
                let is_same = <[u8]>::eq_ignore_ascii_case;
                prop_assert_eq!(fits_by(pattern.as_bytes(), upper.as_bytes(), is_same), expected);
            }
        }

        #[test]
        fn escaped_bytes_match_only_themselves(bytes: Vec<u8>) {
            prop_assert_eq!(Glob::parse(&escape(&bytes, "*?[")), Ok(Glob::Literal(bytes)));
        }
    }

    #[test]
    fn many_stars_take_no_exponential_time() {
        assert!(!fits("*a".repeat(100) + "b*", "a".repeat(10_000)));
    }
}
