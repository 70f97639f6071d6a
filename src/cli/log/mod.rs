//! `guard log`.

mod filter;
mod timeline;
mod tree;
mod verify;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use self::filter::Filter;
use self::timeline::Timeline;
use super::output::Output;
use super::workspace_option::WorkspaceOption;
use crate::audit::export::{Event, Sender};
use crate::audit::{Reader, Run};
use crate::policy::collector::Collector;
use crate::text::{self, counted};
use crate::workspace::Workspace;

/// How often `--follow` looks for more.
const PAUSE: Duration = Duration::from_millis(50);

/// Show a run's audit log: each command, change to a file and connection, and what was decided
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard log
  guard log --denied
  guard log 3f9a --tree
  guard log --tool edit --path src --follow
  guard log --format ocsf
  guard log --verify audit.jsonl --signers allowed_signers")]
pub struct Args {
    /// A run's id from `guard runs`, or a file from `--audit` [default: the latest run in this
    /// workspace]
    #[arg(value_name = "RUN|FILE")]
    source: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
    /// How to print each record
    #[arg(long, ignore_case = true, default_value = "text")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Go on printing new records until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Show the commands as a tree of processes, with what was asked or denied
    #[arg(long, conflicts_with_all = ["json", "format", "follow", "Filter"])]
    tree: bool,
    /// Check the hash chain, and exit 1 at a changed, missing or cut-off record
    #[arg(long, conflicts_with_all = ["json", "format", "follow", "tree", "Filter"])]
    verify: bool,
    /// With --verify, require a signature by a key in this file, which is in ssh's allowed_signers
    /// format
    #[arg(long, value_name = "FILE", requires = "verify")]
    signers: Option<PathBuf>,
    /// Send all records to a collector, named as in `[records] export`
    #[arg(long, value_name = "URL", value_parser = collector)]
    #[arg(conflicts_with_all = ["json", "format", "follow", "tree", "verify", "Filter"])]
    export: Option<Collector>,
    /// List every allowed change on a terminal too, where long rows of them are otherwise counted
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    workspace: WorkspaceOption,
    /// Print straight to the terminal
    #[arg(long)]
    no_pager: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Lines for people
    Text,
    /// As it is stored, one JSON object a line
    Json,
    /// As an event of the Open Cybersecurity Schema Framework, one a line
    Ocsf,
}

pub fn main(mut args: Args) -> anyhow::Result<()> {
    let workspace = args.workspace.find()?;
    let mut log = Reader::find(&workspace, args.source.as_deref())?;
    if args.verify {
        return verify::verify(&mut log, args.signers.as_deref(), &workspace);
    }
    if let Some(collector) = &args.export {
        return export(log, collector);
    }
    if args.json {
        args.format = Format::Json;
    }
    args.filter.resolve(&workspace);
    let mut out = Output::open(args.format == Format::Text && !args.no_pager && !args.follow);
    let folds = !args.all && io::stdout().is_terminal() && args.filter.is_empty();
    let mut timeline = Timeline::new(&workspace, out.colours, folds);
    if args.tree {
        tree::write(&mut log, &mut timeline, &mut out)
    } else {
        list(&mut log, &mut args, &mut timeline, &mut out, &workspace)
    }?;
    out.flush()?;
    Ok(())
}

fn list(
    log: &mut Reader,
    args: &mut Args,
    timeline: &mut Timeline,
    out: &mut Output,
    workspace: &Workspace,
) -> anyhow::Result<()> {
    // The latest run in the log, until its last record.
    let mut open_run = None;
    let mut is_last_round = !args.follow;
    loop {
        while log.advance()? {
            if log.number > 1 && !args.filter.may_pass(log.line()) {
                continue;
            }
            if args.format == Format::Json && args.filter.is_empty() && log.is_plain_decision() {
                out.write_all(log.line())
                    .and_then(|()| out.write_all(b"\n"))?;
                continue;
            }
            let entry = log.entry()?;
            if entry.is_event("start") {
                timeline.wording.begin(&entry);
                open_run = Some(entry.run.clone());
            }
            open_run.take_if(|run| entry.is_event("end") && *run == entry.run);
            if !args.filter.passes(&entry, log.line()) {
                continue;
            }
            match args.format {
                Format::Text => timeline.write(out, &entry),
                Format::Json => {
                    let line = String::from_utf8_lossy(log.line());
                    writeln!(out, "{}", text::inert_json(&line))
                }
                Format::Ocsf => {
                    writeln!(out, "{}", Event::of(&entry, log.line()).within(usize::MAX))
                }
            }?;
        }
        timeline.unfold(out)?;
        out.flush()?;
        if is_last_round || log.number > 0 && open_run.is_none() {
            break;
        }
        // What a run wrote just before it ended is read in one more round.
        let run = log
            .run
            .clone()
            .or_else(|| Run::find(workspace, Some(open_run.as_ref()?)).ok());
        is_last_round = run.as_ref().is_some_and(|run| !run.is_live());
        log.run = log.run.take().or(run);
        std::thread::sleep(PAUSE);
    }
    ensure!(
        log.number > 0 || log.line().is_empty(),
        "{} is not an audit log",
        log.path.display()
    );
    if let Some(run) =
        open_run.filter(|id| !Run::find(workspace, Some(id)).is_ok_and(|run| run.is_live()))
    {
        text::tell(format_args!(
            "run {run} has no last record: guard was killed, or the log is cut off"
        ));
    }
    Ok(())
}

fn export(log: Reader, collector: &Collector) -> anyhow::Result<()> {
    let mut sender = Sender::new(log, collector);
    while sender.send_batch().with_context(|| collector.to_string())? {}
    sender.close()?;
    let rejected = counted(sender.rejected, "record");
    ensure!(sender.rejected == 0, "{collector} has rejected {rejected}");
    writeln!(
        io::stdout(),
        "sent {} to {collector}",
        counted(sender.sent, "record")
    )?;
    Ok(())
}

fn collector(text: &str) -> Result<Collector, String> {
    text.to_owned().try_into()
}
