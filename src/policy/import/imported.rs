//! The rules that an import has gathered, and its notes.

use super::entry::Conversion;
use crate::policy::{List, Mode, show};

/// A policy made from another tool's file.
#[derive(Debug, Default)]
pub struct Imported {
    pub(super) mode: Option<Mode>,
    rules: Vec<(List, String)>,
    /// What has become stricter, and what has no equivalent.
    pub notes: Vec<String>,
}

impl Imported {
    /// Adds the rules for `entry`, or the reason why it has none.
    pub(super) fn add(&mut self, list: List, entry: &str, conversion: Result<Conversion, String>) {
        let entry = format!("{} `{entry}`", list.name());
        let conversion = match conversion {
            Ok(conversion) => conversion,
            Err(why) if list == List::Allow => {
                return self.stricter(&entry, &format!("it was left out: {why}"));
            }
            Err(why) => return self.no_equivalent(&entry, &why),
        };
        if let Some(how) = conversion.stricter {
            self.stricter(&entry, how);
        }
        if let Some(gap) = conversion.gap {
            self.no_equivalent(&format!("all of {entry}"), gap);
        }
        for rule in conversion.rules {
            self.add_rule(list, rule);
        }
    }

    pub(super) fn add_rule(&mut self, list: List, rule: String) {
        self.rules.push((list, rule));
    }

    pub(super) fn stricter(&mut self, what: &str, how: &str) {
        self.notes.push(format!("stricter: {what}: {how}"));
    }

    /// For a restriction that only the other tool can enforce.
    pub(super) fn no_equivalent(&mut self, what: &str, why: &str) {
        self.notes.push(format!("no equivalent for {what}: {why}"));
    }

    /// The text of the policy file.
    pub fn to_toml(&self) -> String {
        let mut text = self
            .mode
            .map(|mode| format!("mode = \"{mode}\"\n\n"))
            .unwrap_or_default()
            + "[rules]\n";
        for list in List::ALL {
            let mut seen = rustc_hash::FxHashSet::default();
            let rules = self
                .rules
                .iter()
                .filter(|(own, rule)| *own == list && seen.insert(rule));
            text += &show::array(list.name(), rules.map(|(_, rule)| (rule.clone(), None)));
        }
        text
    }
}
