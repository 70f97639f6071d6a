//! The merged policy as a policy file, with the origin of each rule.

use std::fmt::{self, Display, Formatter};

use super::{Entry, Policy};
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

fn item(entry: &Entry, origin: String) -> (String, Option<String>) {
    (secrets::mask(&entry.rule.to_string()).into(), Some(origin))
}

impl Display for Policy {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for layer in &self.layers {
            writeln!(out, "# layer: {}", text::escape(layer))?;
        }
        self.locks.fmt(out)?;
        writeln!(out, "mode = \"{}\"", self.mode)?;
        out.write_str(&array(
            "hooks",
            self.hook_files
                .iter()
                .map(|path| (path.display().to_string(), None)),
        ))?;
        writeln!(out, "\n[rules]")?;
        let written = |entry: &Entry| item(entry, entry.origin());
        let allowed = self
            .needs
            .entries()
            .iter()
            .chain(self.rules().allow.entries());
        let always = self.answers.saved(true).into_iter().map(|entry| {
            let hosts: String = entry
                .rule
                .hosts
                .iter()
                .map(|host| format!(", with {host}"))
                .collect();
            item(&entry, format!("remembered: always{hosts}"))
        });
        let never = self
            .answers
            .saved(false)
            .into_iter()
            .map(|entry| item(&entry, "remembered: never".into()));
        out.write_str(&array("allow", allowed.map(written).chain(always)))?;
        out.write_str(&array(
            "ask",
            self.rules().ask.entries().iter().map(written),
        ))?;
        out.write_str(&array(
            "deny",
            self.rules().deny.entries().iter().map(written).chain(never),
        ))?;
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
        self.secrets.iter().try_for_each(|secret| secret.fmt(out))?;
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
        if !self.tls_pass.is_empty() {
            let hosts = self
                .tls_pass
                .iter()
                .map(|host| crate::text::toml_string(&host.to_string()));
            writeln!(
                out,
                "\n[tls]\npass = [{}]",
                Vec::from_iter(hosts).join(", ")
            )?;
        }
        if let Some(model) = &self.model {
            write!(
                out,
                "\n[model]\n{}",
                secrets::mask(&toml::to_string(model).map_err(|_| fmt::Error)?)
            )?;
        }
        let limits = toml::to_string(&self.limits.explicit()).map_err(|_| fmt::Error)?;
        write!(out, "\n[limits]\n{limits}")?;
        write!(
            out,
            "\n[records]\n{}",
            toml::to_string(&self.records).map_err(|_| fmt::Error)?
        )
    }
}
