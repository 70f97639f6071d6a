//! Many rules, indexed so that a request is compared with only a few.
//!
//! Each pattern is filed under one thing that every match must contain: a whole path component,
//! word or label, or the start or end of one. Of the keys that it could have, it takes the least
//! used.

use std::hash::BuildHasher;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::peer::Host;
use super::{Pattern, Rule, Strictness, command, letter_case, makes_a_link, path, path_of};
use crate::request::{Destination, Edit, Program, Request, Tool};
use crate::text::wildcard::Glob;
use crate::workspace::spelling;

/// Longer starts and ends are cut to this, which bounds the lookups for one component.
const LONGEST_AFFIX: usize = 31;

/// A rule, and where it was written.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The rule.
    pub rule: Rule,
    /// A file, a built-in policy or a flag.
    pub source: Arc<str>,
    /// Its line in that file.
    pub line: Option<usize>,
}

impl Entry {
    /// A rule from a source that has no lines.
    pub fn new(rule: Rule, source: impl Into<Arc<str>>) -> Self {
        Self {
            rule,
            source: source.into(),
            line: None,
        }
    }

    /// `FILE:LINE`, or the source alone.
    pub fn origin(&self) -> String {
        self.line.map_or_else(
            || self.source.to_string(),
            |line| format!("{}:{line}", self.source),
        )
    }
}

/// The rules of one list.
#[derive(Debug, Default)]
pub struct RuleSet {
    entries: Vec<Entry>,
    by_tool: [Index; Tool::ALL.len()],
    /// Where the rules are that end in `by PROGRAM`.
    by_program: Vec<u32>,
    /// Where the `secret` rules are.
    on_secrets: Vec<u32>,
    /// The directories on the way to what an `edit` rule holds back. Made when the first link is
    /// judged.
    ways: OnceLock<FxHashMap<PathBuf, u32>>,
    /// The rules that restrict paths, for folded ones, each with its position among `entries`.
    folded: OnceLock<Box<(RuleSet, Vec<usize>)>>,
}

#[derive(Debug, Default)]
struct Index {
    keyed: FxHashMap<u64, Vec<u32>>,
    unkeyed: Vec<u32>,
    /// One bit for each length of start, and of end, that is a key.
    start_lengths: u32,
    end_lengths: u32,
}

#[derive(Clone, Copy, Hash)]
enum Key<'a> {
    Whole(&'a [u8]),
    Start(&'a [u8]),
    End(&'a [u8]),
}

impl RuleSet {
    /// Adds a rule.
    pub fn push(&mut self, entry: Entry) {
        let position = self.entries.len() as u32;
        for tool in Tool::ALL
            .into_iter()
            .filter(|tool| entry.rule.tool.is_none_or(|own| own == *tool))
        {
            let index = &mut self.by_tool[tool as usize];
            match &entry.rule.pattern {
                Pattern::Paths(patterns) => patterns
                    .iter()
                    .for_each(|pattern| index.insert(&pattern.segments, position)),
                Pattern::Command(pattern) => {
                    // `-rf` also matches `-r -f`, so a short option is no key.
                    let words = pattern
                        .words
                        .iter()
                        .filter(|word| word.literal().and_then(command::short_options).is_none());
                    index.insert(
                        &Vec::from_iter(std::iter::once(&pattern.program).chain(words).cloned()),
                        position,
                    );
                }
                Pattern::Peer(pattern) => match &pattern.host {
                    Host::Name(name) | Host::Under(name) if name != "localhost" => {
                        index.insert(
                            &labels(name)
                                .map(|label| Glob::Literal(label.into()))
                                .collect::<Vec<_>>(),
                            position,
                        );
                    }
                    _ => index.unkeyed.push(position),
                },
                Pattern::Secret(_) => {}
                _ => index.unkeyed.push(position),
            }
        }
        if entry.rule.is_by_program() {
            self.by_program.push(position);
        }
        if entry.rule.is_on_secrets() {
            self.on_secrets.push(position);
        }
        self.entries.push(entry);
        self.ways.take();
        self.folded.take();
    }

    /// The rules, in the order that they were added.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The `secret` rules.
    pub fn on_secrets(&self) -> impl Iterator<Item = &Entry> {
        let positions = self.on_secrets.iter();
        positions.map(|position| &self.entries[*position as usize])
    }

    /// Whether a rule ends in `by` and the name of `program`.
    pub fn names(&self, program: &Program) -> bool {
        let rules = self.by_program.iter();
        let mut ends =
            rules.filter_map(|position| self.entries[*position as usize].rule.by.as_ref());
        ends.any(|by| by.names(program))
    }

    /// A rule that matches `request` and holds for `program`.
    pub fn find_for(&self, request: &Request, program: &Program) -> Option<&Entry> {
        self.find_where(request, |rule| rule.holds_for(program))
    }

    /// A rule that matches `request`, whomever it holds for.
    pub fn find(&self, request: &Request) -> Option<&Entry> {
        self.find_where(request, |_| true)
    }

    /// A rule that matches `request` and that `accept` takes.
    pub fn find_where(&self, request: &Request, accept: impl Fn(&Rule) -> bool) -> Option<&Entry> {
        self.find_as_spelled(request, &accept)
            .or_else(|| self.find_in_any_case(request, &accept))
    }

    fn find_in_any_case(
        &self,
        request: &Request,
        accept: &dyn Fn(&Rule) -> bool,
    ) -> Option<&Entry> {
        let index = &self.by_tool[request.tool() as usize];
        let path =
            path_of(request).filter(|_| !index.keyed.is_empty() || !index.unkeyed.is_empty())?;
        let (folded, positions) = &**self.folded.get_or_init(|| {
            let mut all = Box::<(Self, Vec<_>)>::default();
            for (position, entry) in self.entries.iter().enumerate() {
                if let Some(rule) = letter_case::folded_rule(&entry.rule) {
                    all.0.push(Entry::new(rule, entry.source.clone()));
                    all.1.push(position);
                }
            }
            all
        });
        positions.first()?;
        let found = folded.find_as_spelled(&letter_case::folded_request(request)?, accept)?;
        let position = positions[folded.entries.element_offset(found)?];
        // Few requests come this far, and only they cost a look at the file system.
        spelling::ignores_case(path).then(|| &self.entries[position])
    }

    fn find_as_spelled(&self, request: &Request, accept: &dyn Fn(&Rule) -> bool) -> Option<&Entry> {
        let index = &self.by_tool[request.tool() as usize];
        if index.keyed.is_empty() && index.unkeyed.is_empty() {
            return None;
        }
        let among = |positions: &[u32]| {
            let mut entries = positions
                .iter()
                .map(|position| &self.entries[*position as usize]);
            entries.find(|entry| entry.rule.matches(request) && accept(&entry.rule))
        };
        let under = |token: &[u8]| index.buckets(token).find_map(among);
        let keyed = match request {
            _ if index.keyed.is_empty() => None,
            Request::Shell(command) => {
                // Each word once: a command that repeats a key must not be matched again for each
                // repeat.
                let mut tokens: Vec<_> = command::names(command)
                    .chain(command::words_from(command, 1))
                    .collect();
                tokens.sort_unstable();
                tokens.dedup();
                let mut positions: Vec<_> = tokens
                    .iter()
                    .flat_map(|token| index.buckets(token))
                    .flatten()
                    .copied()
                    .collect();
                positions.sort_unstable();
                positions.dedup();
                among(&positions)
            }
            Request::Edit(Edit { file, .. }) | Request::Read(file) => {
                path::components(&file.path).find_map(under)
            }
            Request::Egress(Destination::Unix(path)) => path::components(path).find_map(under),
            Request::Egress(Destination::Internet(peer)) => peer
                .host
                .iter()
                .flat_map(|host| labels(host))
                .find_map(under),
            Request::Egress(Destination::Listen(_))
            | Request::Signal(_)
            | Request::Container(_) => None,
        };
        keyed
            .or_else(|| among(&index.unkeyed))
            .or_else(|| self.evaded_by(request).filter(|entry| accept(&entry.rule)))
    }

    /// With a link in the place of `conf`, `conf/prod.yaml` could be written under a name that its
    /// rule does not match.
    fn evaded_by(&self, request: &Request) -> Option<&Entry> {
        let link = path_of(request).filter(|_| makes_a_link(request))?;
        self.ways
            .get_or_init(|| self.find_ways())
            .get(link)
            .map(|position| &self.entries[*position as usize])
    }

    fn find_ways(&self) -> FxHashMap<PathBuf, u32> {
        let mut ways = FxHashMap::default();
        for (position, Entry { rule, .. }) in (0..).zip(&self.entries) {
            let (Pattern::Paths(patterns), Some(Tool::Edit), Strictness::Wide) =
                (&rule.pattern, rule.tool, rule.strictness)
            else {
                continue;
            };
            for (fixed, _) in patterns.iter().map(path::PathPattern::split) {
                ways.extend(fixed.ancestors().map(|way| (way.to_owned(), position)));
            }
        }
        ways
    }
}

/// From the top-level domain down, so that the most specific label comes last, as in a path.
fn labels(name: &str) -> impl Iterator<Item = &[u8]> {
    name.rsplit('.')
        .filter(|label| !label.is_empty())
        .map(str::as_bytes)
}

impl Index {
    fn insert(&mut self, tokens: &[Glob], position: u32) {
        let affixes: Vec<_> = tokens.iter().map(Glob::affixes).collect();
        let mut keys = Vec::new();
        for (token, (start, end)) in tokens.iter().zip(&affixes).rev() {
            keys.extend(token.literal().map(Key::Whole));
            if !start.is_empty() {
                keys.push(Key::Start(&start[..start.len().min(LONGEST_AFFIX)]));
            }
            if !end.is_empty() {
                keys.push(Key::End(&end[end.len().saturating_sub(LONGEST_AFFIX)..]));
            }
        }
        let Some(key) = keys.into_iter().min_by_key(|key| self.bucket(*key).len()) else {
            return self.unkeyed.push(position);
        };
        match key {
            Key::Whole(_) => {}
            Key::Start(start) => self.start_lengths |= 1 << start.len(),
            Key::End(end) => self.end_lengths |= 1 << end.len(),
        }
        self.keyed
            .entry(FxBuildHasher.hash_one(key))
            .or_default()
            .push(position);
    }

    /// Keys that collide share a bucket, which costs a comparison and changes no result.
    fn bucket(&self, key: Key) -> &[u32] {
        self.keyed
            .get(&FxBuildHasher.hash_one(key))
            .map_or(&[], Vec::as_slice)
    }

    fn buckets<'a>(&'a self, token: &'a [u8]) -> impl Iterator<Item = &'a [u32]> {
        let lengths = |mut bits: u32| {
            std::iter::from_fn(move || {
                let length = bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                (length <= token.len()).then_some(length)
            })
        };
        let starts = lengths(self.start_lengths).map(|length| Key::Start(&token[..length]));
        let ends = lengths(self.end_lengths).map(|length| Key::End(&token[token.len() - length..]));
        std::iter::once(Key::Whole(token))
            .chain(starts)
            .chain(ends)
            .map(|key| self.bucket(key))
    }
}
