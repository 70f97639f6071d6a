//! The merged policy as a policy file, with the origin of each rule.

use std::fmt::{self, Display, Formatter};

use super::{Entry, List, Policy};
use crate::secrets;
use crate::text::{self, toml_string};

/// A TOML array with one text a line, each with an optional comment. Nothing if it is empty.
pub fn array(key: &str, items: impl Iterator<Item = (String, Option<String>)>) -> String {
    let line = |(item, comment): (String, Option<String>)| {
        let comment = comment.map(|comment| format!("  # {}", text::escape(&comment)));
        format!(
            "    {},{}\n",
            toml_string(&item),
            comment.unwrap_or_default()
        )
    };
    let lines: String = items.map(line).collect();
    if lines.is_empty() {
        lines
    } else {
        format!("{key} = [\n{lines}]\n")
    }
}

impl Display for Policy {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for layer in &self.layers {
            writeln!(out, "# layer: {}", text::escape(layer))?;
        }
        writeln!(out, "mode = \"{}\"", self.mode)?;
        out.write_str(&array(
            "hooks",
            self.hook_files
                .iter()
                .map(|path| (path.display().to_string(), None)),
        ))?;
        writeln!(out, "\n[rules]")?;
        for list in List::ALL {
            let (written, saved) = match list {
                List::Allow => (
                    [self.needs.entries(), self.allow.entries()].concat(),
                    self.answers.saved(true),
                ),
                List::Ask => (self.ask.entries().to_vec(), Vec::new()),
                List::Deny => (self.deny.entries().to_vec(), self.answers.saved(false)),
            };
            let answer = |entry: &Entry| match list {
                List::Allow => entry
                    .rule
                    .hosts
                    .iter()
                    .fold("remembered: always".into(), |all, host| {
                        format!("{all}, with {host}")
                    }),
                _ => "remembered: never".to_owned(),
            };
            let item = |entry: &Entry, origin: String| {
                (
                    secrets::mask(&entry.rule.to_string()).into_owned(),
                    Some(origin),
                )
            };
            let written = written.iter().map(|entry| item(entry, entry.origin()));
            out.write_str(&array(
                list.name(),
                written.chain(saved.iter().map(|entry| item(entry, answer(entry)))),
            ))?;
        }
        for resolver in &self.resolvers {
            writeln!(
                out,
                "\n[[resolver]]  # {}\nid = {}",
                text::escape(&resolver.origin),
                toml_string(&resolver.id)
            )?;
            writeln!(
                out,
                "tool = \"{}\"\nwhen = {}",
                resolver.tool.name(),
                resolver.conditions()
            )?;
            writeln!(
                out,
                "then = \"{}\"\nreason = {}",
                format!("{:?}", resolver.then).to_lowercase(),
                toml_string(&resolver.reason)
            )?;
        }
        writeln!(out, "\n[reads]\nwatch = {}", self.watch_reads)?;
        let removed = self
            .removed_variables
            .iter()
            .map(|name| (name.to_string(), None));
        let note = || Some("not trusted: spares those in `guard policy show variables`".into());
        let variables = array(
            "remove",
            removed.chain(
                self.unwanted_variables
                    .iter()
                    .map(|name| (name.to_string(), note())),
            ),
        );
        if !variables.is_empty() {
            write!(out, "\n[env]\n{variables}")?;
        }
        if let Some(model) = &self.model {
            write!(
                out,
                "\n[model]\n{}",
                secrets::mask(&toml::to_string(model).map_err(|_| fmt::Error)?)
            )?;
        }
        write!(
            out,
            "\n[records]\n{}",
            toml::to_string(&self.records).map_err(|_| fmt::Error)?
        )
    }
}
