//! `guard manual`.

use std::process::ExitCode;

// SKELETON: the whole file.

#[derive(clap::Args)]
pub struct CompletionsArgs {}

pub fn completions(_args: CompletionsArgs) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}

#[derive(clap::Args)]
pub struct ManArgs {}

pub fn man(_args: ManArgs) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}
