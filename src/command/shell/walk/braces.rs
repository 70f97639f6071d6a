//! Cuts a word into the pieces that [`braces`] expands, and counts out sequences such as `{1..3}`.

use std::borrow::Cow;

use crate::command::shell::syntax::{Part, Word};
use crate::text::braces;

/// Past these, a word counts as computed.
const MOST_WORDS: usize = 64;
const MOST_PIECES: usize = 128;

#[derive(Clone)]
pub enum Piece<'a> {
    Bare(Cow<'a, [u8]>),
    Other(&'a Part<'a>),
}

impl<'a> From<&'a Part<'a>> for Piece<'a> {
    fn from(part: &'a Part<'a>) -> Self {
        if let Part::Bare(text) = part {
            Self::Bare(Cow::Borrowed(text))
        } else {
            Self::Other(part)
        }
    }
}

impl braces::Piece for Piece<'_> {
    fn is(&self, byte: u8) -> bool {
        matches!(self, Self::Bare(text) if **text == [byte])
    }

    fn sequence(&self) -> Option<Vec<Self>> {
        let Self::Bare(range) = self else { return None };
        let items = sequence(range)?.into_iter();
        Some(
            items
                .map(|item| Self::Bare(item.into_bytes().into()))
                .collect(),
        )
    }
}

pub fn are_in(word: &Word) -> bool {
    word.iter()
        .any(|part| matches!(part, Part::Bare(text) if text.contains(&b'{')))
}

/// The words that `word` turns into; `None` if they are too many.
pub fn expand<'a>(word: &'a Word<'a>) -> Option<Vec<Vec<Piece<'a>>>> {
    let is_syntax = |byte: &u8| b"{,}".contains(byte);
    let mut pieces = Vec::new();
    for part in word {
        match part {
            Part::Bare(text) => {
                let runs = text.chunk_by(|one, next| !is_syntax(one) && !is_syntax(next));
                pieces.extend(
                    runs.take(MOST_PIECES + 1)
                        .map(|run| Piece::Bare(run.into())),
                );
            }
            other => pieces.push(Piece::Other(other)),
        }
        if pieces.len() > MOST_PIECES {
            return None;
        }
    }
    braces::expand(&pieces, MOST_WORDS)
}

/// The items of `1..5`, `01..10..3` or `a..e`, up to one too many.
fn sequence(range: &[u8]) -> Option<Vec<String>> {
    let mut ends = str::from_utf8(range)
        .ok()
        .filter(|range| range.len() < 64)?
        .splitn(3, "..");
    let (first, last) = (ends.next()?, ends.next()?);
    let step = ends
        .next()
        .map_or(Some(1), |step| step.parse::<i32>().ok())?
        .unsigned_abs()
        .max(1);
    let count = |first: i64, last: i64| {
        let stride = i64::from(step) * if last < first { -1 } else { 1 };
        (0..=(last - first) / stride)
            .take(MOST_WORDS + 1)
            .map(move |round| first + round * stride)
    };
    if let ([first], [last]) = (first.as_bytes(), last.as_bytes())
        && first.is_ascii_alphabetic()
        && last.is_ascii_alphabetic()
    {
        return Some(
            count(i64::from(*first), i64::from(*last))
                .map(|code| char::from(code as u8).into())
                .collect(),
        );
    }
    let is_padded = |end: &str| matches!(end.trim_start_matches('-').as_bytes(), [b'0', _, ..]);
    let width = if is_padded(first) || is_padded(last) {
        first.len().max(last.len())
    } else {
        0
    };
    let numbers = count(
        first.parse::<i32>().ok()?.into(),
        last.parse::<i32>().ok()?.into(),
    );
    Some(numbers.map(|number| format!("{number:0width$}")).collect())
}
