//! The commands of container clients, whose work a daemon does.

use super::effect::Need;
use crate::command::catalogue::Invocation;

impl Invocation<'_> {
    /// Whether it is a command of a client that can have a container daemon do its work.
    pub fn drives_a_daemon(&self) -> bool {
        let mut covers = self.entry.with_shared().flat_map(|entry| &entry.covers);
        covers.any(|cover| matches!(cover.need, Need::Containers))
    }

    /// The last value of an option that stands before the subcommand, or anywhere if there is none.
    pub fn global_value(&self, names: &[&str]) -> Option<String> {
        let globals = self.outer.first().map_or(&self.arguments, |(_, it)| it);
        let word = globals.values(names).last()?;
        Some(String::from_utf8_lossy(word.text).into_owned())
    }

    pub fn has_global_option(&self, names: &[&str]) -> bool {
        self.outer.iter().any(|(_, globals)| globals.has(names))
    }
}
