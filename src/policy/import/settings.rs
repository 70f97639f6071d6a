//! The `settings.json` of Claude Code and of Axon. Their tools have different names, so one reader
//! serves both.

use anyhow::{Context, bail};
use serde_json::Value;

use super::{Imported, patterns};
use crate::policy::{List, Mode};
use crate::request::Tool;
use crate::workspace::Workspace;

pub fn read(text: &str, workspace: &Workspace) -> anyhow::Result<Imported> {
    let settings: Value = serde_json::from_str(text)
        .context("not valid JSON, which has no comments or trailing commas")?;
    let sections = settings.as_object().into_iter().flatten();
    let (permissions, others): (Vec<_>, Vec<_>) =
        sections.partition(|(key, _)| key.trim().eq_ignore_ascii_case("permissions"));
    if permissions.is_empty() {
        bail!("it has no `permissions`, so there is nothing to import");
    }
    let mut imported = Imported::default();
    for (_, section) in permissions {
        for (key, value) in section.as_object().context("`permissions` is no object")? {
            let name = key.trim().replace(['_', '-'], "").to_lowercase();
            match (
                List::ALL.into_iter().find(|list| list.name() == name),
                &*name,
            ) {
                (Some(list), _) => texts(key, value)?
                    .into_iter()
                    .for_each(|entry| add_entry(&mut imported, list, entry, workspace)),
                (_, "additionaldirectories") => {
                    for entry in texts(key, value)? {
                        imported.add(
                            List::Allow,
                            entry,
                            vec![format!("edit({})", patterns::directory(entry))],
                            workspace,
                        );
                    }
                }
                (_, "defaultmode") if let Some(mode) = value.as_str().and_then(mode_of) => {
                    imported.mode = Some(mode)
                }
                _ => imported
                    .notes
                    .push(format!("no equivalent for `{key}`: {value}")),
            }
        }
    }
    let others = others.into_iter().filter(|(key, _)| *key != "$schema");
    imported
        .notes
        .extend(others.map(|(key, _)| format!("`{key}` is no permission, and was left out")));
    Ok(imported)
}

fn texts<'a>(key: &str, value: &'a Value) -> anyhow::Result<Vec<&'a str>> {
    let entries = if value.is_null() {
        &[][..]
    } else {
        value
            .as_array()
            .with_context(|| format!("`{key}` is no list"))?
    };
    entries
        .iter()
        .map(|entry| {
            entry
                .as_str()
                .map(str::trim)
                .with_context(|| format!("`{key}` holds {entry}, which is no text"))
        })
        .collect()
}

fn mode_of(name: &str) -> Option<Mode> {
    match &*name.trim().to_lowercase() {
        "bypasspermissions" => Some(Mode::AutoRun),
        "auto" => Some(Mode::Smart),
        name => Mode::named(name).ok(),
    }
}

fn add_entry(imported: &mut Imported, list: List, entry: &str, workspace: &Workspace) {
    // Text that was copied from a web page has no-break spaces.
    let entry = &entry.replace(char::is_whitespace, " ");
    let (name, argument) = entry.split_once('(').unwrap_or((entry, ")"));
    let Some(argument) = argument.strip_suffix(')').map(str::trim) else {
        return imported.skip(list, entry, "it does not end with `)`");
    };
    let tightens = list != List::Allow;
    let (tool, arguments) = match &*name.trim().to_lowercase() {
        "bash" | "background_run" => (Tool::Shell, patterns::command(argument)),
        "edit" | "write" | "multiedit" | "notebookedit" => {
            (Tool::Edit, patterns::gitignore(argument, tightens))
        }
        "read" | "grep" | "glob" | "ls" | "notebookread" => {
            (Tool::Read, patterns::gitignore(argument, tightens))
        }
        "write_file" | "edit_file" => (Tool::Edit, patterns::fnmatch(argument, tightens)),
        "read_file" => (Tool::Read, patterns::fnmatch(argument, tightens)),
        "webfetch" => match argument
            .strip_prefix("domain:")
            .map(str::trim)
            .filter(|domain| *domain != "*")
        {
            Some(domain) => (Tool::Egress, vec![domain.into()]),
            None => {
                return imported.skip(
                    list,
                    entry,
                    "a rule on all hosts would apply to every program, the agent too",
                );
            }
        },
        _ => return imported.skip(list, entry, "guard has no such tool"),
    };
    if matches!(argument, "" | "*") {
        return imported.add_whole(list, entry, tool);
    }
    imported.add(
        list,
        entry,
        arguments
            .iter()
            .map(|argument| format!("{}({argument})", tool.name()))
            .collect(),
        workspace,
    );
}
