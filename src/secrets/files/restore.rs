//! Puts secrets back where a text has their stand-ins.
//!
//! Every stand-in is replaced on trial, and the result is read as any file would be. A replacement
//! stays only if that finds it again, as a secret under its own key. So no text can bring a secret
//! to a place where the next reader would see it, or where it would be bound to another host.

use std::ops::Range;

use super::field::{Field, is_quote, quote_around};
use super::find::{Format, find};

/// Taking one replacement back can change how another is read. After this many rounds none stays.
const MOST_ROUNDS: usize = 8;

/// A secret that has been given a stand-in. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Withheld {
    /// See [`Field::key`].
    pub key: String,
    pub value: Vec<u8>,
    pub stand_in: String,
    /// The quote that was around it.
    pub quote: Option<u8>,
}

impl Withheld {
    pub fn new(text: &[u8], field: &Field, stand_in: String) -> Self {
        Self {
            key: field.key.clone(),
            value: text[field.range.clone()].to_vec(),
            stand_in,
            quote: quote_around(text, &field.range),
        }
    }
}

pub struct Restored<'a> {
    pub text: Vec<u8>,
    /// The secrets that are back under their keys.
    pub returned: Vec<&'a Withheld>,
    /// Secrets whose stand-in is somewhere else.
    pub misplaced: Vec<&'a Withheld>,
}

/// A stand-in in the text, and what would take its place.
struct Replacement<'a> {
    range: Range<usize>,
    bytes: Vec<u8>,
    /// How many of those at either end are quotes.
    margin: usize,
    /// This secret, under each key that it has had.
    secrets: &'a [&'a Withheld],
}

/// `text` with each of `secrets` in the place of its stand-in, if that is under the secret's key.
/// Those that `may_move` are put back wherever their stand-in is.
pub fn restore<'a>(
    format: Format,
    text: &[u8],
    secrets: &[&'a Withheld],
    may_move: &[&Withheld],
) -> Restored<'a> {
    let mut secrets = secrets.to_vec();
    secrets.sort_by_key(|secret| &secret.stand_in);
    let mut replacements = replacements(text, &secrets);
    let mut misplaced = Vec::new();
    for round in 0.. {
        let (restored, ranges) = replaced(text, &replacements);
        let fields = match replacements.is_empty() {
            true => Vec::new(),
            false => find(format, &restored),
        };
        let (mut returned, count) = (Vec::new(), replacements.len());
        let mut ranges = ranges.iter();
        replacements.retain(|replacement| {
            let key = ranges.next().and_then(|range| key_at(&fields, range));
            let own = replacement
                .secrets
                .iter()
                .filter(|it| Some(&*it.key) == key);
            let before = returned.len();
            returned.extend(own.map(|secret| secret.stand_in.as_str()).zip(key));
            let moves = replacement.secrets.iter().any(|it| may_move.contains(it));
            let stays = (returned.len() > before || moves) && round < MOST_ROUNDS;
            if !stays {
                misplaced.push(replacement.secrets[0].stand_in.as_str());
            }
            stays
        });
        if replacements.len() == count {
            returned.sort_unstable();
            misplaced.sort_unstable();
            let (returned, others): (Vec<_>, Vec<_>) = secrets
                .iter()
                .partition(|it| returned.binary_search(&(&*it.stand_in, &*it.key)).is_ok());
            let is_misplaced = |it: &&Withheld| misplaced.binary_search(&&*it.stand_in).is_ok();
            let strays = returned.iter().chain(&others).copied().filter(is_misplaced);
            return Restored {
                text: restored,
                misplaced: strays.collect(),
                returned,
            };
        }
    }
    unreachable!("no replacement is left after the last round")
}

/// The key of the field that holds all of `range`.
fn key_at<'a>(fields: &'a [Field], range: &Range<usize>) -> Option<&'a str> {
    let field = fields.get(fields.partition_point(|field| field.range.end < range.end))?;
    (field.range.start <= range.start).then_some(&field.key)
}

/// In order and apart. `secrets` are sorted by their stand-ins.
fn replacements<'a>(text: &[u8], secrets: &'a [&'a Withheld]) -> Vec<Replacement<'a>> {
    let mut found = Vec::new();
    for same in secrets.chunk_by(|left, right| left.stand_in == right.stand_in) {
        let lines = lines_of(same[0]);
        let Some(first) = lines.first() else { continue };
        let mut next = 0;
        for start in memchr::memmem::find_iter(text, &same[0].stand_in.as_bytes()[first.clone()]) {
            if start >= next
                && let Some((end, bytes)) = match_lines(text, start, same[0], &lines)
            {
                next = end;
                found.push(requoted(text, start..end, bytes, same));
            }
        }
    }
    found.sort_by_key(|it| (it.range.start, std::cmp::Reverse(it.range.end)));
    found.dedup_by(|next, kept| next.range.start < kept.range.end);
    found
}

/// The lines of a stand-in, which has line ends where its secret has them.
fn lines_of(secret: &Withheld) -> Vec<Range<usize>> {
    let stand_in = secret.stand_in.as_bytes();
    let (mut lines, mut at) = (Vec::new(), 0);
    while at < stand_in.len() && stand_in.len() == secret.value.len() {
        let rest = &stand_in[at..];
        let length = rest.iter().take_while(|it| !b"\r\n\\".contains(it)).count();
        lines.extend((length > 0).then_some(at..at + length));
        at += (length + length_of_line_end(&rest[length..])).max(1);
    }
    lines
}

/// A formatter may have changed the line ends, or may have written them as `\n`.
fn length_of_line_end(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        length += match text[length..] {
            [b'\\', b'n' | b'r', ..] => 2,
            [b'\r' | b'\n' | b'\\', ..] => 1,
            _ => return length,
        };
    }
}

/// If the stand-in is at `start`: where it ends, and the secret with the line ends that it has there.
fn match_lines(
    text: &[u8],
    start: usize,
    secret: &Withheld,
    lines: &[Range<usize>],
) -> Option<(usize, Vec<u8>)> {
    let (mut at, mut bytes) = (start, Vec::new());
    for line in lines {
        if at > start {
            let length = length_of_line_end(&text[at..]);
            bytes.extend_from_slice(&text[at..at + length]);
            at += length;
        }
        text[at..].strip_prefix(&secret.stand_in.as_bytes()[line.clone()])?;
        bytes.extend_from_slice(&secret.value[line.clone()]);
        at += line.len();
    }
    Some((at, bytes))
}

/// A stand-in needs no quotes, so a formatter may drop or change those that its secret needs.
fn requoted<'a>(
    text: &[u8],
    range: Range<usize>,
    bytes: Vec<u8>,
    secrets: &'a [&'a Withheld],
) -> Replacement<'a> {
    let now = quote_around(text, &range);
    let is_special = |byte: &u8| is_quote(*byte) || b" \t\\$#;&|<>()".contains(byte);
    let is_whole_value = now.is_some()
        || text[..range.start].trim_ascii_end().ends_with(b"=")
            && text.get(range.end).is_none_or(u8::is_ascii_whitespace);
    let needs_own_quotes = is_whole_value
        && secrets.iter().all(|secret| secret.quote != now)
        && secrets[0].value.iter().any(is_special);
    if !needs_own_quotes {
        return Replacement {
            range,
            bytes,
            margin: 0,
            secrets,
        };
    }
    let (present, quote) = (usize::from(now.is_some()), secrets[0].quote.as_slice());
    Replacement {
        range: range.start - present..range.end + present,
        bytes: [quote, &bytes, quote].concat(),
        margin: quote.len(),
        secrets,
    }
}

/// The new text, and where each secret is in it.
fn replaced(text: &[u8], replacements: &[Replacement]) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut result, mut ranges, mut done) = (Vec::with_capacity(text.len()), Vec::new(), 0);
    for replacement in replacements {
        result.extend_from_slice(&text[done..replacement.range.start]);
        let start = result.len() + replacement.margin;
        result.extend_from_slice(&replacement.bytes);
        ranges.push(start..result.len() - replacement.margin);
        done = replacement.range.end;
    }
    result.extend_from_slice(&text[done..]);
    (result, ranges)
}
