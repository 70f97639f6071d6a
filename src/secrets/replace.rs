//! Replaces secrets with their stand-ins in a text that comes in pieces, however it is cut, and
//! also where JSON or a URL has escaped them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError, MatchKind, packed};

use super::escapes::Unescaped;

/// What to look for, and what to put in its place.
pub type Pair = (Vec<u8>, Vec<u8>);

/// Where in a text something was found, and what takes its place.
type Match<'a> = (Range<usize>, &'a [u8]);

/// What becomes of the text's length where a secret was escaped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    MayChange,
    /// The stand-in is padded, for a text whose length has been announced.
    Fixed,
}

pub struct Replacer {
    unescaped: Patterns,
    /// For a secret that reads as the end of an escape, as `n...` does after a backslash.
    plain: Patterns,
}

impl Replacer {
    pub fn new(pairs: &[Pair]) -> Result<Self, BuildError> {
        let mut unescaped = Vec::new();
        for (secret, stand_in) in pairs {
            let stand_in = Unescaped::of(stand_in, true).text;
            unescaped.push((Unescaped::of(secret, true).text, stand_in.clone()));
            // Its own `\n` or `%41` is no escape where the `\` or the `%` is written as one.
            let literal = secret.iter().filter(|&&byte| byte != b'\\');
            unescaped.push((literal.copied().collect(), stand_in));
        }
        // What is left of a secret that is mostly backslashes would match ordinary text.
        unescaped.retain(|(secret, _)| secret.len() >= 6);
        Ok(Self {
            unescaped: Patterns::new(unescaped)?,
            plain: Patterns::new(pairs.to_vec())?,
        })
    }

    /// For a text that is whole. It is borrowed if it holds no secret.
    pub fn replace<'a>(&self, text: &'a [u8], length: Length) -> Cow<'a, [u8]> {
        let first = self.pass_over_unescaped(text, true).apply(text, length);
        match self.pass_over_plain(&first, true).apply(&first, length) {
            Cow::Borrowed(_) => first,
            Cow::Owned(second) => second.into(),
        }
    }

    fn pass_over_plain(&self, text: &[u8], is_whole: bool) -> Pass {
        let (found, settled) = self.plain.find(text, is_whole);
        let edits = found.into_iter().map(|(place, new)| (place, new.to_vec()));
        Pass {
            edits: edits.collect(),
            settled,
        }
    }

    fn pass_over_unescaped(&self, source: &[u8], is_whole: bool) -> Pass {
        let view = Unescaped::of(source, is_whole);
        let (found, settled) = self.unescaped.find(&view.text, is_whole);
        let mut edits = Vec::new();
        for (place, stand_in) in found {
            let mut new = Vec::new();
            for &byte in stand_in {
                // A key's line ends stay written as they were.
                let same = place.clone().filter(|_| byte.is_ascii_control());
                match same.into_iter().find(|&at| view.text[at] == byte) {
                    Some(at) => new.extend_from_slice(&source[view.source_of(at)]),
                    None => new.push(byte),
                }
            }
            let (first, last) = (view.source_of(place.start), view.source_of(place.end - 1));
            edits.push((first.start..last.end, new));
        }
        let settled = if settled < view.text.len() {
            view.source_of(settled).start
        } else {
            view.consumed
        };
        Pass { edits, settled }
    }
}

/// What one search has found.
struct Pass {
    edits: Vec<(Range<usize>, Vec<u8>)>,
    /// From here on the text may be the start of a secret.
    settled: usize,
}

impl Pass {
    /// The settled part of `text`, edited.
    fn apply<'a>(self, text: &'a [u8], length: Length) -> Cow<'a, [u8]> {
        if self.edits.is_empty() {
            return text[..self.settled].into();
        }
        let (mut edited, mut done) = (Vec::with_capacity(self.settled), 0);
        for (place, mut new) in self.edits {
            // Two places overlap only if both reach into one escaped character.
            let place = place.start.max(done)..place.end.min(self.settled);
            if length == Length::Fixed {
                new.resize(place.len(), b'x');
            }
            edited.extend_from_slice(&text[done..place.start]);
            edited.append(&mut new);
            done = place.end;
        }
        edited.extend_from_slice(&text[done..self.settled]);
        edited.into()
    }
}

struct Patterns {
    /// Sorted.
    pairs: Vec<Pair>,
    automaton: AhoCorasick,
    /// Many times faster, where there are few patterns and the processor has vector instructions.
    vectorised: Option<packed::Searcher>,
    longest: usize,
}

impl Patterns {
    fn new(mut pairs: Vec<Pair>) -> Result<Self, BuildError> {
        pairs.retain(|(secret, _)| !secret.is_empty());
        pairs.sort();
        pairs.dedup_by(|next, kept| next.0 == kept.0);
        let secrets = pairs.iter().map(|(secret, _)| secret);
        Ok(Self {
            automaton: AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                // It looks for bytes that are rare in text, and so crawls through an archive.
                .prefilter(false)
                .build(secrets.clone())?,
            vectorised: packed::Config::new()
                .match_kind(packed::MatchKind::LeftmostLongest)
                .builder()
                .extend(secrets.clone())
                .build(),
            longest: secrets.map(Vec::len).max().unwrap_or(0),
            pairs,
        })
    }

    /// The matches that no further text can change, and how far the text is settled.
    fn find(&self, text: &[u8], is_whole: bool) -> (Vec<Match<'_>>, usize) {
        let mut settled = if is_whole {
            text.len()
        } else {
            self.start_of_unfinished(text, 0)
        };
        let mut matches = Vec::new();
        let all: &mut dyn Iterator<Item = _> = match &self.vectorised {
            Some(searcher) => &mut searcher.find_iter(text),
            None => &mut self.automaton.find_iter(text),
        };
        for found in all {
            if found.start() >= settled {
                break;
            }
            if found.end() > settled {
                settled = self.start_of_unfinished(text, found.end());
            }
            matches.push((found.range(), &*self.pairs[found.pattern()].1));
        }
        (matches, settled)
    }

    /// Only what really starts a secret is held back, so an event of a stream goes on at once.
    fn start_of_unfinished(&self, text: &[u8], from: usize) -> usize {
        let mut starts = from.max(text.len().saturating_sub(self.longest))..text.len();
        let start = starts.find(|&start| {
            let tail = &text[start..];
            let next = self.pairs.partition_point(|(secret, _)| &**secret <= tail);
            let next = self.pairs.get(next);
            next.is_some_and(|(secret, _)| secret.starts_with(tail))
        });
        start.unwrap_or(text.len())
    }
}

/// One text on its way through a [`Replacer`].
pub struct Replacing {
    replacer: Arc<Replacer>,
    length: Length,
    held_unescaped: Vec<u8>,
    held_plain: Vec<u8>,
}

impl Replacing {
    pub fn new(replacer: Arc<Replacer>, length: Length) -> Self {
        Self {
            replacer,
            length,
            held_unescaped: Vec::new(),
            held_plain: Vec::new(),
        }
    }

    /// What can be passed on now that `piece` has come. After the last piece, a new text may start.
    pub fn push(&mut self, piece: &[u8], is_last: bool) -> Vec<u8> {
        let (replacer, first, second) = (
            &self.replacer,
            &mut self.held_unescaped,
            &mut self.held_plain,
        );
        first.extend_from_slice(piece);
        let pass = replacer.pass_over_unescaped(first, is_last);
        let settled = pass.settled;
        second.extend_from_slice(&pass.apply(first, self.length));
        *first = first[settled..].to_vec();

        let pass = replacer.pass_over_plain(second, is_last);
        let rest = second.split_off(pass.settled);
        let text = std::mem::replace(second, rest);
        match pass.apply(&text, self.length) {
            Cow::Borrowed(_) => text,
            Cow::Owned(edited) => edited,
        }
    }
}
