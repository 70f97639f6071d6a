//! The rules that an import has gathered, and its notes.

use crate::policy::{List, Mode, Rule, show};
use crate::request::Tool;
use crate::workspace::Workspace;

/// A policy made from another tool's file.
#[derive(Debug, Default)]
pub struct Imported {
    pub(super) mode: Option<Mode>,
    rules: Vec<(List, String)>,
    /// What has no equivalent, or only a rough one.
    pub notes: Vec<String>,
}

impl Imported {
    /// Adds the rules for `entry`: all of them, or none if one is no valid rule.
    pub(super) fn add(
        &mut self,
        list: List,
        entry: &str,
        rules: Vec<String>,
        workspace: &Workspace,
    ) {
        match rules
            .iter()
            .find_map(|rule| Rule::parse(rule, workspace).err())
        {
            Some(error) => self.skip(list, entry, &error.to_string()),
            None => self
                .rules
                .extend(rules.into_iter().map(|rule| (list, rule))),
        }
    }

    /// A whole tool of the agent's. A rule on all files would also stop the agent's own, or open
    /// them to every program.
    pub(super) fn add_whole(&mut self, list: List, entry: &str, tool: Tool) {
        let rule = match (list, tool) {
            (_, Tool::Shell) => "shell(*)".into(),
            _ => {
                self.notes.push(format!(
                    "{} `{entry}` now applies to the workspace only",
                    list.name()
                ));
                format!("{}(./**)", tool.name())
            }
        };
        self.rules.push((list, rule));
    }

    pub(super) fn skip(&mut self, list: List, entry: &str, why: &str) {
        self.notes.push(format!(
            "no equivalent for {} `{entry}`: {why}",
            list.name()
        ));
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
