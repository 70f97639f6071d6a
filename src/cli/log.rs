//! `guard log`.

use std::process::ExitCode;

// SKELETON: the whole file.

#[derive(clap::Args)]
pub struct Args {}

pub fn main(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}
