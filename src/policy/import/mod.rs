//! Turns the permission files of Claude Code, Axon and Goose into a policy.

mod goose;
mod patterns;
mod settings;

use std::path::Path;

use anyhow::Context;

use super::file::Source;
use super::{List, Mode, Rule};
use crate::request::Tool;
use crate::workspace::Workspace;

/// A policy made from another tool's file.
#[derive(Debug, Default)]
pub struct Imported {
    mode: Option<Mode>,
    rules: Vec<(List, String)>,
    /// What has no equivalent, or only a rough one.
    pub notes: Vec<String>,
}

/// Reads the file at `path`.
pub fn import(path: &Path, workspace: &Workspace) -> anyhow::Result<Imported> {
    let read =
        || Source::read(path)?.with_context(|| format!("there is no file {}", path.display()));
    let source = Source::read_stream(path).unwrap_or_else(read)?;
    anyhow::ensure!(!source.text.trim().is_empty(), "{} is empty", source.name);
    let is_json = path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || source.text.trim_start().starts_with('{');
    let imported = if is_json {
        settings::read(&source.text, workspace)
    } else {
        goose::read(&source.text)
    };
    imported.with_context(|| source.name.to_string())
}

impl Imported {
    /// Adds the rules for `entry`: all of them, or none if one is no valid rule.
    fn add(&mut self, list: List, entry: &str, rules: Vec<String>, workspace: &Workspace) {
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

    /// A whole tool of the agent's. A rule on all files would also stop the agent's own, or open them to every program.
    fn add_whole(&mut self, list: List, entry: &str, tool: Tool) {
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

    fn skip(&mut self, list: List, entry: &str, why: &str) {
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
            text += &super::show::array(list.name(), rules.map(|(_, rule)| (rule.clone(), None)));
        }
        text
    }
}
