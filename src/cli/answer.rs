//! `guard answer`.

use std::process::ExitCode;

// SKELETON: the whole file.

#[derive(clap::Args)]
pub struct ApproveArgs {}

pub fn approve(_args: ApproveArgs) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}

#[derive(clap::Args)]
pub struct DenyArgs {}

pub fn deny(_args: DenyArgs) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}
