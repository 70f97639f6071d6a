//! `guard policy suggest`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::audit::Reader;
use crate::scene::Scene;
use crate::suggest::Suggestion;
use crate::text;

/// Print the narrowest policy under which a run would need no question
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard policy suggest >.guard/policy.toml
  guard policy suggest audit.jsonl --denied")]
pub struct Args {
    /// A run's id from `guard runs`, or a file from `--audit` [default: the latest run in this workspace]
    #[arg(value_name = "RUN|FILE")]
    source: Option<PathBuf>,
    /// Also allow what was denied because nobody answered
    #[arg(long)]
    denied: bool,
    /// The workspace [default: the enclosing git work tree, or the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let scene = Scene::find(args.workspace.as_deref())?;
    let suggestion = Suggestion::from_log(&mut Reader::find(&scene, args.source.as_deref())?, &scene, args.denied)?;
    io::stdout().write_all(suggestion.policy.as_bytes())?;
    suggestion.remarks.iter().for_each(text::tell);
    Ok(ExitCode::SUCCESS)
}
