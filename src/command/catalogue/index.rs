//! Finds entries by name. The build script made the index, and an entry is parsed when it is first needed.

use std::sync::OnceLock;

use super::effects::Effect;
use super::entry::Entry;

include!(concat!(env!("OUT_DIR"), "/commands.rs"));

static TEXT: &str = include_str!(concat!(env!("OUT_DIR"), "/commands.txt"));
static PARSED: [OnceLock<Box<Entry>>; ENTRIES.len()] = [const { OnceLock::new() }; ENTRIES.len()];

/// A list of `words.toml` that code asks about.
pub struct List(&'static str);

impl List {
    pub fn holds(&self, word: &[u8]) -> bool {
        self.0.split(' ').any(|glob| crate::text::fits(glob, word))
    }
}

impl Entry {
    /// This entry, then those that it uses.
    pub fn with_shared(&'static self) -> impl Iterator<Item = &'static Self> + Clone {
        std::iter::once(self).chain(self.uses.iter().filter_map(|name| entry(name)))
    }

    pub fn may_name_destinations(&'static self) -> bool {
        self.subcommands
            || self
                .with_shared()
                .flat_map(|entry| &entry.effects)
                .any(Effect::may_name_destination)
    }
}

/// The entry with exactly this name, such as `git push` or `_verbs`.
pub fn entry(name: &str) -> Option<&'static Entry> {
    let position = NAMES
        .binary_search_by(|(span, _)| {
            TEXT.as_bytes()[span.0 as usize..span.1 as usize].cmp(name.as_bytes())
        })
        .ok()?;
    let number = usize::from(NAMES[position].1);
    let parse = || serde_json::from_str(text(ENTRIES[number])).expect("a test parses every entry");
    Some(PARSED[number].get_or_init(parse))
}

/// An entry of `grammar.toml` that code relies on.
pub fn shared(name: &str) -> &'static Entry {
    entry(name).expect("grammar.toml has it")
}

/// The entry for a program: by its name, or by a name such as `mkfs.*` or `llvm-*`.
pub fn program(name: &str) -> Option<&'static Entry> {
    let by_prefix = || {
        name.match_indices(['-', '.', '_'])
            .take(3)
            .find_map(|(at, _)| entry(&format!("{}*", &name[..=at])))
    };
    entry(name)
        .or_else(by_prefix)
        .filter(|entry| !entry.is_shared)
}

/// Whether this option takes no value in nearly every program.
pub fn is_common_switch(option: &[u8]) -> bool {
    let list = SWITCHES.0.as_bytes();
    let is_edge = |at: Option<usize>| {
        at.and_then(|at| list.get(at))
            .is_none_or(|byte| *byte == b' ')
    };
    let is_whole =
        |start: usize| is_edge(start.checked_sub(1)) && is_edge(Some(start + option.len()));
    option.starts_with(b"--no-") || memchr::memmem::find_iter(list, option).any(is_whole)
}

fn text((start, end): (u32, u32)) -> &'static str {
    &TEXT[start as usize..end as usize]
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(|(span, _)| text(*span))
}
