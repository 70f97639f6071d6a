//! `guard log`.

mod filter;
pub(super) mod timeline;
mod tree;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};

use self::filter::Filter;
use self::timeline::Timeline;
use super::output::Output;
use super::workspace_option::WorkspaceOption;
use crate::audit::{self, Reader, Run};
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
  guard log --verify audit.jsonl")]
pub struct Args {
    /// A run's id from `guard runs`, or a file from `--audit` [default: the latest run in this
    /// workspace]
    #[arg(value_name = "RUN|FILE")]
    source: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
    /// Print the records as they are stored, one JSON object a line
    #[arg(long)]
    json: bool,
    /// Go on printing new records until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Show the commands as a tree of processes, with what was asked or denied
    #[arg(long, conflicts_with_all = ["json", "follow", "Filter"])]
    tree: bool,
    /// Check the hash chain, and exit 1 at a changed, missing or cut-off record
    #[arg(long, conflicts_with_all = ["json", "follow", "tree", "Filter"])]
    verify: bool,
    /// List every allowed change on a terminal too, where long rows of them are otherwise counted
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    workspace: WorkspaceOption,
    /// Print straight to the terminal
    #[arg(long)]
    no_pager: bool,
}

pub fn main(mut args: Args) -> anyhow::Result<()> {
    let workspace = args.workspace.find()?;
    let mut log = Reader::find(&workspace, args.source.as_deref())?;
    if args.verify {
        return verify(&mut log, &workspace);
    }
    args.filter.resolve(&workspace);
    let mut out = Output::open(!(args.no_pager || args.json || args.follow));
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
            if args.json && args.filter.is_empty() && log.is_plain_decision() {
                out.write_all(log.line())
                    .and_then(|()| out.write_all(b"\n"))?;
                continue;
            }
            let entry = log.entry()?;
            if entry.is_event("start") {
                timeline.begin(&entry);
                open_run = Some(entry.run.clone());
            }
            open_run.take_if(|run| entry.is_event("end") && *run == entry.run);
            if !args.filter.passes(&entry, log.line()) {
                continue;
            }
            if args.json {
                writeln!(
                    out,
                    "{}",
                    text::inert_json(&String::from_utf8_lossy(log.line()))
                )
            } else {
                timeline.write(out, &entry)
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

fn verify(log: &mut Reader, workspace: &Workspace) -> anyhow::Result<()> {
    let is_live = log.run.as_ref().is_some_and(Run::is_live);
    let chains = audit::verify(log)?;
    let name = log.path.display();
    ensure!(
        is_live || log.line().is_empty(),
        "{name}: its last line is cut off, or has lost its line break"
    );
    ensure!(!chains.is_empty(), "{name} holds no record");
    for chain in chains {
        let run = text::show(&chain.run);
        let records = counted(chain.records, "record");
        // Anyone can compute a new chain, but the run's own log is out of the agent's reach.
        let own = Run::find(workspace, Some(&chain.run))
            .ok()
            .filter(|_| log.run.is_none());
        let known = own.and_then(|own| own.last_record()?.seal);
        match chain.seal {
            Some(seal) if known.is_some_and(|known| known != seal) => {
                bail!("{name}: run {run} differs from guard's own log of it")
            }
            Some(seal) => writeln!(io::stdout(), "run {run}: {records}, intact; seal {seal}")?,
            None if is_live => writeln!(
                io::stdout(),
                "run {run}: {records} so far, intact; it is still going on"
            )?,
            None => bail!(
                "{name}: run {run} is cut off after {records}: guard was killed or still runs, or the rest was removed"
            ),
        }
    }
    Ok(())
}
