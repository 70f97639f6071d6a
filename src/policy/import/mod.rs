//! Turns the permission files of Claude Code, Axon and Goose into a policy.

mod entry;
mod goose;
mod imported;
mod location;
mod patterns;
mod settings;

use std::path::Path;

use anyhow::Context;

use self::entry::Converter;
use self::imported::Imported;
use self::location::Location;
use super::Rule;
use super::load::file::Source;
use crate::workspace::Workspace;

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
        settings::read(&source.text, &Location::of(path, workspace), workspace)
    } else {
        goose::read(&source.text)
    };
    imported.with_context(|| source.name.to_string())
}

/// Rules that together match all that `entry`, such as `Bash(git *)`, matches in the settings at
/// `path`.
pub fn rules_matching(
    entry: &str,
    path: &Path,
    workspace: &Workspace,
) -> Result<Vec<Rule>, String> {
    let converter = Converter {
        anchors: Location::of(path, workspace).anchors(workspace),
        workspace,
    };
    let texts = converter.convert(entry, true)?.rules;
    let rules = texts.iter().map(|text| Rule::parse(text, workspace));
    rules
        .map(|rule| rule.map(Rule::widened).map_err(|error| error.to_string()))
        .collect()
}
