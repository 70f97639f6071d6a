//! Finds entries by name. The build script made the index, and an entry is parsed when it is first
//! needed.

use super::effects::Effect;
use super::entry::Entry;

use crate::command::data::Index;

include!(concat!(env!("OUT_DIR"), "/words.rs"));

pub static ENTRIES: Index<Entry> = include!(concat!(env!("OUT_DIR"), "/Entry.rs"));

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
    ENTRIES.get(name)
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
        .filter(|entry| !entry.name.starts_with('_'))
}

/// Whether this option takes no value in nearly every program.
pub fn is_common_switch(option: &[u8]) -> bool {
    option.starts_with(b"--no-") || SWITCHES.0.split(' ').any(|name| name.as_bytes() == option)
}
