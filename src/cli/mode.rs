//! `guard mode`.

use std::io::Write;

use anyhow::Context;

use super::run_selection::connect_to_live_run;
use crate::approval::control::protocol::Call;

use crate::policy::Mode;
use crate::workspace::Workspace;

/// Switch the mode of a live run
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  guard mode plan\n  guard mode accept-edits 5d1c09e2")]
pub struct Args {
    /// The mode from now on; it also decides the questions that wait
    mode: Mode,
    /// The run's id, or its beginning [default: the latest live run in this workspace]
    run: Option<String>,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    let workspace = Workspace::find(None)?;
    let (run, mut client) = connect_to_live_run(&workspace, args.run.as_deref())?;
    client
        .call(&Call::Mode {
            mode: Some(args.mode.to_string()),
        })
        .with_context(|| format!("run {}", run.id))?;
    writeln!(
        std::io::stdout(),
        "Run {} is in mode {}.",
        run.id,
        args.mode
    )?;
    Ok(())
}
