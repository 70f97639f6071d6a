//! `guard checkpoint` and `guard checkpoints`.

use std::io::Write;

use anyhow::Context;
use jiff::tz::TimeZone;

use super::output::Output;
use super::run_selection::{connect_to_live_run, find_run};
use super::workspace_option::WorkspaceOption;
use crate::approval::control::protocol::Call;
use crate::text::{self, counted};
use crate::undo::{Checkpoint, Timeline};

/// Mark the present state of a live run's files, to compare with or to go back to
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard checkpoint
  guard checkpoint before-refactoring

Each Enter on the agent's terminal takes a checkpoint too.")]
pub struct TakeArgs {
    /// A name for `guard diff --since` and `guard undo --to`
    name: Option<String>,
    /// The run's id, or its start [default: the latest live run in this workspace]
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

/// List a run's checkpoints: one for each turn that changed a file
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  guard checkpoints\n  guard checkpoints 3f9a --json")]
pub struct ListArgs {
    /// A run's id from `guard runs`, or its start [default: the latest run in this workspace that is live or changed a file]
    run: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

pub fn take(args: TakeArgs) -> anyhow::Result<()> {
    let workspace = args.workspace.find()?;
    let (run, mut client) = connect_to_live_run(&workspace, args.run.as_deref())?;
    let (_, reply) = client
        .call(&Call::Checkpoint {
            name: args.name.clone(),
        })
        .with_context(|| format!("run {}", run.id))?;
    let name = args
        .name
        .unwrap_or_else(|| reply.checkpoint.unwrap_or_default().to_string());
    Ok(writeln!(
        std::io::stdout(),
        "Run {} is at checkpoint {}.",
        run.id,
        text::show(name)
    )?)
}

pub fn list(args: ListArgs) -> anyhow::Result<()> {
    let workspace = args.workspace.find()?;
    let run = find_run(&workspace, args.run.as_deref())?;
    let checkpoints: Vec<Checkpoint> = Timeline::of(&run).checkpoints()?;
    if checkpoints.is_empty() && !args.json {
        text::tell(format_args!("no turn of run {} has changed a file", run.id));
    }
    let mut out = Output::open(!args.json);
    let zone = TimeZone::system();
    for checkpoint in &checkpoints {
        if args.json {
            let object = serde_json::json!({
                "run": run.id,
                "number": checkpoint.number,
                "name": checkpoint.names.last(),
                "time": checkpoint.time.to_string(),
                "files": checkpoint.files,
                "undone": checkpoint.is_undone,
            });
            out.write_all(text::json_line(&object).as_bytes())?;
            continue;
        }
        let time = checkpoint
            .time
            .to_zoned_datetime(zone.clone())
            .strftime("%Y-%m-%d %H:%M:%S")
            .to_string();
        let undone = if checkpoint.is_undone { ", undone" } else { "" };
        let files = counted(checkpoint.files, "file") + undone;
        let line = format!(
            "{:>3}  {time}  {files:18}{}",
            checkpoint.number,
            text::show(checkpoint.names.join(", "))
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(out.flush()?)
}
