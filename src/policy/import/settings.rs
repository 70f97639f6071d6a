//! The `settings.json` of Claude Code and of Axon. Their tools have different names, so one reader
//! serves both.

use anyhow::{Context, bail};
use serde_json::Value;

use super::entry::Converter;
use super::location::Location;
use super::{Imported, patterns};
use crate::policy::{List, Mode};
use crate::workspace::Workspace;

/// Commands that Claude Code runs in every mode without asking.
const READ_ONLY: &str =
    "cat,cd,diff,du,echo,grep,head,ls,pwd,stat,tail,wc,which,git diff,git log,git show,git status";
/// Those that it adds where it accepts edits. Guard still judges each file that they change.
const EDITING: &str = "cp,mkdir,mv,touch";

/// The keys of `permissions` whose meanings depend on each other.
#[derive(Default)]
struct Defaults<'a> {
    mode: Option<&'a str>,
    denies_questions: bool,
    directories: Vec<&'a str>,
}

pub fn read(text: &str, location: &Location, workspace: &Workspace) -> anyhow::Result<Imported> {
    let settings: Value = serde_json::from_str(text)
        .context("not valid JSON, which has no comments or trailing commas")?;
    let sections = settings.as_object().into_iter().flatten();
    let (permissions, others): (Vec<_>, Vec<_>) =
        sections.partition(|(key, _)| key.trim().eq_ignore_ascii_case("permissions"));
    if permissions.is_empty() {
        bail!("it has no `permissions`, so there is nothing to import");
    }
    let converter = Converter {
        anchors: location.anchors(workspace),
        workspace,
    };
    let (mut imported, mut defaults) = (Imported::default(), Defaults::default());
    for (_, section) in permissions {
        for (key, value) in section.as_object().context("`permissions` is no object")? {
            let name = plain(key);
            if let Some(list) = List::ALL.into_iter().find(|list| list.name() == name) {
                for entry in texts(key, value)? {
                    add_entry(&mut imported, list, entry, &converter);
                }
                continue;
            }
            match &*name {
                "additionaldirectories" => defaults.directories.extend(texts(key, value)?),
                "defaultmode" if !value.is_null() => {
                    defaults.mode = Some(value.as_str().unwrap_or_default());
                }
                "denyinsteadofprompting" => defaults.denies_questions = *value == true,
                "disablebypasspermissionsmode" | "disableautomode" => imported.no_equivalent(
                    &format!("`{key}`"),
                    "list the modes to keep under [lock] in /etc/guard/policy.toml",
                ),
                _ => imported.no_equivalent(&format!("`{key}`"), &value.to_string()),
            }
        }
    }
    add_defaults(&mut imported, &defaults, location);
    for (key, _) in others.into_iter().filter(|(key, _)| *key != "$schema") {
        imported.notes.push(match key.as_str() {
            "hooks" => {
                "`hooks` was left out; to have guard run them, name this file in a policy's `hooks`"
                    .into()
            }
            _ => format!("`{key}` is no permission, and was left out"),
        });
    }
    Ok(imported)
}

/// A key or a mode's name, however it is spelled.
fn plain(name: &str) -> String {
    name.trim().replace(['_', '-'], "").to_lowercase()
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

fn add_entry(imported: &mut Imported, list: List, entry: &str, converter: &Converter) {
    let mut conversion = converter.convert(entry, list != List::Allow);
    // What Claude Code may not read, it may not write either.
    if let (List::Deny, Ok(conversion)) = (list, &mut conversion)
        && plain(entry).starts_with("read(")
    {
        let reads = conversion.rules.iter();
        let edits: Vec<_> = reads.map(|rule| rule.replacen("read", "edit", 1)).collect();
        conversion.rules.extend(edits);
    }
    imported.add(list, entry, conversion);
}

fn add_defaults(imported: &mut Imported, defaults: &Defaults, location: &Location) {
    let (mode, accepts_edits) = mode_for(imported, defaults.mode, location);
    imported.mode = match mode {
        None | Some(Mode::AllowList | Mode::Smart) if defaults.denies_questions => {
            Some(Mode::AllowOnly)
        }
        Some(Mode::AutoRun) if defaults.denies_questions => Some(Mode::Headless),
        mode => mode,
    };
    if let Some(mode @ (Mode::AllowList | Mode::AllowOnly)) = imported.mode {
        let editing = EDITING.split(',').filter(|_| accepts_edits);
        for command in READ_ONLY.split(',').chain(editing) {
            imported.add_rule(List::Allow, format!("shell({command} *)"));
        }
        if accepts_edits {
            imported.add_rule(List::Allow, "edit(./**)".into());
        }
        imported.stricter(
            "the mode",
            &format!("{mode} also judges the programs that an allowed command starts, and the files that they change"),
        );
    }
    for directory in &defaults.directories {
        if accepts_edits {
            let rule = format!("edit({})", patterns::directory(directory));
            imported.add_rule(List::Allow, rule);
        } else {
            let what = format!("the additional directory `{directory}`");
            imported.stricter(
                &what,
                "`defaultMode` does not accept edits, so no rule allows them",
            );
        }
    }
}

/// Guard's mode for the `defaultMode` of this name, and whether that one accepts edits unasked.
fn mode_for(
    imported: &mut Imported,
    name: Option<&str>,
    location: &Location,
) -> (Option<Mode>, bool) {
    let Some(name) = name else {
        imported.notes.push(
            "it sets no `defaultMode`, so guard's own mode applies; `--mode allow-list` asks before each edit and command".into(),
        );
        return (None, false);
    };
    let what = format!("`defaultMode` {name}");
    match (&*plain(name), location) {
        ("plan", _) => (Some(Mode::Plan), false),
        ("default" | "manual", _) => (Some(Mode::AllowList), false),
        ("acceptedits", _) => (Some(Mode::AllowList), true),
        ("dontask", _) => (Some(Mode::AllowOnly), false),
        ("auto" | "bypasspermissions", Location::Project(_)) => {
            imported.stricter(&what, "a project's settings cannot choose it");
            (Some(Mode::AllowList), false)
        }
        ("auto", _) => {
            imported.stricter(
                &what,
                "guard asks where Claude Code's classifier would decide",
            );
            (Some(Mode::AllowList), true)
        }
        ("bypasspermissions", _) => {
            imported.stricter(&what, "guard still asks about what needs confirmation");
            (Some(Mode::AutoRun), true)
        }
        _ => {
            imported.stricter(&what, "guard does not know it, and asks instead");
            (Some(Mode::AllowList), false)
        }
    }
}
