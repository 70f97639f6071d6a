//! Brace expansion: `a{b,c}` and `{1..3}`.

use std::borrow::Cow;

use crate::command::shell::syntax::{Part, Word};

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

impl Piece<'_> {
    fn is(&self, byte: u8) -> bool {
        matches!(self, Self::Bare(text) if **text == [byte])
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
    combinations(&pieces)
}

fn combinations<'a>(pieces: &[Piece<'a>]) -> Option<Vec<Vec<Piece<'a>>>> {
    // Bash leaves a leading `{}` alone, for the sake of `find`.
    let start = usize::from(matches!(pieces, [open, close, ..] if open.is(b'{') && close.is(b'}')));
    let first = (start..pieces.len()).find_map(|open| Some((open, group_at(&pieces[open..])?)));
    let Some((open, (length, choices))) = first else {
        return Some(vec![pieces.to_vec()]);
    };
    let (ends, mut words) = (combinations(&pieces[open + length..])?, Vec::new());
    for choice in &choices {
        for middle in combinations(choice)? {
            words.extend(
                ends.iter()
                    .map(|end| [&pieces[..open], &middle, end].concat()),
            );
            if words.len() > MOST_WORDS {
                return None;
            }
        }
    }
    Some(words)
}

/// If `pieces` start with a group, its length and its choices.
fn group_at<'a>(pieces: &[Piece<'a>]) -> Option<(usize, Vec<Vec<Piece<'a>>>)> {
    pieces.first().filter(|first| first.is(b'{'))?;
    if let [_, Piece::Bare(range), close, ..] = pieces
        && close.is(b'}')
        && let Some(items) = sequence(range)
    {
        return Some((
            3,
            items
                .into_iter()
                .map(|item| vec![Piece::Bare(item.into_bytes().into())])
                .collect(),
        ));
    }
    let (mut depth, mut cuts) = (0, vec![0]);
    for (position, piece) in pieces.iter().enumerate().skip(1) {
        if depth == 0 && piece.is(b',') {
            cuts.push(position);
        } else if depth == 0 && piece.is(b'}') && cuts.len() > 1 {
            cuts.push(position);
            return Some((
                position + 1,
                cuts.windows(2)
                    .map(|cut| pieces[cut[0] + 1..cut[1]].to_vec())
                    .collect(),
            ));
        } else if piece.is(b'{') {
            depth += 1;
        } else if piece.is(b'}') && depth > 0 {
            depth -= 1;
        }
    }
    None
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
