//! Turns the permission files of Claude Code, Axon and Goose into a policy.

mod goose;
mod imported;
mod patterns;
mod settings;

use std::path::Path;

use anyhow::Context;

use self::imported::Imported;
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
        settings::read(&source.text, workspace)
    } else {
        goose::read(&source.text)
    };
    imported.with_context(|| source.name.to_string())
}
