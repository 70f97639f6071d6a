//! The allow, ask and deny rules of a run, which the user can replace while it goes on.

use std::sync::OnceLock;

use super::RuleSet;
use super::load::file::List;

/// The rules of all layers.
#[derive(Debug, Default)]
pub struct RuleLists {
    pub allow: RuleSet,
    pub ask: RuleSet,
    pub deny: RuleSet,
}

impl RuleLists {
    pub(super) fn list(&mut self, list: List) -> &mut RuleSet {
        match list {
            List::Allow => &mut self.allow,
            List::Ask => &mut self.ask,
            List::Deny => &mut self.deny,
        }
    }
}

/// Each version of the rules points to the one that replaced it. So a request takes no lock to find
/// the present rules, and may go on using those that it found.
#[derive(Debug, Default)]
pub(super) struct LiveRules {
    pub lists: RuleLists,
    next: OnceLock<Box<LiveRules>>,
}

impl LiveRules {
    pub fn latest(&self) -> &Self {
        let mut version = self;
        while let Some(next) = version.next.get() {
            version = next;
        }
        version
    }

    pub fn replace(&self, new: Self) {
        let mut new = Box::new(new);
        while let Err(refused) = self.latest().next.set(new) {
            new = refused;
        }
    }
}
