//! `guard policy suggest`.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::audit::Reader;

use super::workspace_option::WorkspaceOption;
use crate::audit::suggest::Suggestion;
use crate::text;

/// Print the narrowest policy under which a run would need no question
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard policy suggest >.guard/policy.toml
  guard policy suggest audit.jsonl --denied")]
pub struct Args {
    /// A run's id from `guard runs`, or a file from `--audit` [default: the latest run in this
    /// workspace]
    #[arg(value_name = "RUN|FILE")]
    source: Option<PathBuf>,
    /// Also allow what was denied because nobody answered
    #[arg(long)]
    denied: bool,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    let workspace = args.workspace.find()?;
    let suggestion = Suggestion::from_log(
        &mut Reader::find(&workspace, args.source.as_deref())?,
        &workspace,
        args.denied,
    )?;
    io::stdout().write_all(suggestion.policy.as_bytes())?;
    suggestion.remarks.iter().for_each(text::tell);
    Ok(())
}
