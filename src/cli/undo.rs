//! `guard undo`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::bail;
use nix::sys::signal::Signal;

use super::diff::tell_what_is_out_of_reach;
use super::output::{Output, short};
use super::progress::Progress;
use super::run_selection::{RunSelection, span_since};
use crate::sys::signals::{self, Inbox};
use crate::text::{self, counted};
use crate::undo::{Action, Obstacle, Plan, Report, Span, Timeline, Undo, is_bookkeeping};
use crate::workspace::Workspace;

/// How many steps, and how many problems, are listed.
const LISTED: usize = 40;

/// Put back the files that a run changed, and remove those that it made
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard undo
  guard undo --last
  guard undo --to before-refactoring
  guard undo --dry-run
  guard undo 3f9a --path src/main.rs --yes

What others wrote stays. The run may be live: its changes wait meanwhile.
An undo keeps what it replaces, and is listed by `guard runs`; give its id to take it back.
Exit status: 0 if all the run's changes are taken back, 1 if some are not.")]
pub struct Args {
    #[command(flatten)]
    selection: RunSelection,
    /// Only what the run did from this checkpoint on
    #[arg(long, value_name = "CHECKPOINT")]
    to: Option<String>,
    /// Only the latest turn that changed a file
    #[arg(long, conflicts_with = "to")]
    last: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Also revert what others wrote to the run's files
    #[arg(long)]
    force: bool,
    /// List every step, and take none
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (workspace, run, selection) = args.selection.find()?;
    // An undo that is a part of a run's history is taken back there.
    let (run, place) =
        Timeline::place_of(&run, &workspace)?.map_or((run, None), |(run, span)| (run, Some(span)));
    let begin = if args.dry_run {
        Undo::preview
    } else {
        Undo::begin
    };
    let undo = begin(run.clone(), selection, args.force)?;
    let (span, what) = match (place, &args.to) {
        (Some(span), _) => (span, format!("an undo of run {}", run.id)),
        (_, Some(point)) => (
            span_since(&run, point, false)?,
            format!("run {} from checkpoint {}", run.id, text::show(point)),
        ),
        _ if !args.last => (Span::default(), format!("run {}", run.id)),
        _ => match Timeline::of(&run).last()? {
            Some(turn) => (
                turn.to_revert(),
                format!("turn {} of run {}", turn.number, run.id),
            ),
            None => {
                text::tell(format_args!(
                    "nothing to undo: no turn of run {} has changes left",
                    run.id
                ));
                return Ok(ExitCode::SUCCESS);
            }
        },
    };
    let mut plan = undo.plan(span)?;
    let has_work = !plan.is_empty() || plan.comparison().unreadable_directories().next().is_some();
    if has_work {
        // A reader that has gone must not pass for an undo that was made.
        let shown = preview(&plan, &what, &workspace, args.dry_run);
        if !args.yes {
            shown?;
        }
    }
    tell_what_is_out_of_reach(&run, span, plan.comparison());
    if !has_work || !args.yes {
        let obstacles = plan.obstacles();
        tell_obstacles(&obstacles, &workspace, args.force);
        if !has_work && obstacles.is_empty() {
            text::tell(format_args!(
                "nothing to undo{} in {what}",
                args.selection.limit()
            ));
        }
        if !has_work || args.dry_run {
            return Ok(u8::from(!obstacles.is_empty()).into());
        }
        if !confirm()? {
            bail!("nothing was changed");
        }
        // The answer may have taken a while.
        let shown = plan.steps();
        plan = undo.plan(span)?;
        if plan.steps() != shown {
            bail!(
                "the files have changed since that list was made, so nothing was undone; try again"
            );
        }
    }
    let (report, signal) = perform(&undo, plan, &workspace)?;
    if args.yes {
        tell_obstacles(&report.obstacles, &workspace, args.force);
    }
    tell_some(&report.failures, |(path, error)| {
        format!("cannot restore {}: {error}", short(path, &workspace))
    });
    let files = counted(report.files_changed as u64, "file");
    let way_back = match report.run.as_ref().filter(|_| !report.is_final) {
        Some(own) => format!("to take that back: guard undo {}", own.id),
        None => "the disk was full, so that cannot be taken back".into(),
    };
    if report.was_interrupted {
        text::tell(format_args!(
            "stopped after {files}; to go on, run the same command again; {way_back}"
        ));
    } else if report.files_changed > 0 {
        text::tell(format_args!("reverted {files}; {way_back}"));
    }
    signal.into_iter().for_each(signals::die_by);
    Ok(u8::from(!report.is_complete()).into())
}

fn preview(plan: &Plan, what: &str, workspace: &Workspace, is_whole: bool) -> io::Result<()> {
    let (hidden, steps): (Vec<_>, Vec<_>) = plan
        .steps()
        .into_iter()
        .partition(|(_, path, _)| !is_whole && is_bookkeeping(path, workspace));
    let mut out = Output::open(is_whole);
    let listed = if is_whole { steps.len() } else { LISTED };
    writeln!(out, "To undo {what}:")?;
    for (action, path, to) in steps.iter().take(listed) {
        let (word, colour) = match action {
            Action::Remove => ("remove", AnsiColor::Red),
            Action::Recreate => ("restore", AnsiColor::Green),
            Action::MoveBack => ("move", AnsiColor::Cyan),
            Action::Revert => ("revert", AnsiColor::Yellow),
            Action::Merge => ("merge", AnsiColor::Magenta),
        };
        let style = out.colours.paint(colour.on_default());
        let to = to
            .as_ref()
            .map(|to| format!(" back to {}", short(to, workspace)));
        writeln!(
            out,
            "  {style}{word:8}{style:#}{}{}",
            short(path, workspace),
            to.unwrap_or_default()
        )?;
    }
    if let Some(rest @ [_, ..]) = steps.get(listed..) {
        let removals = rest
            .iter()
            .filter(|(action, ..)| *action == Action::Remove)
            .count();
        writeln!(
            out,
            "  and {} more, {removals} of them to remove; --dry-run lists all",
            rest.len()
        )?;
    }
    if !hidden.is_empty() {
        writeln!(
            out,
            "  and {} of git's own: its objects, references and index",
            counted(hidden.len() as u64, "file")
        )?;
    }
    for (path, _) in plan.comparison().unreadable_directories() {
        writeln!(
            out,
            "  and the run's changes in {}, which has to be opened first",
            short(&path, workspace)
        )?;
    }
    out.flush()
}

fn confirm() -> anyhow::Result<bool> {
    if !io::stdin().is_terminal() {
        bail!("nothing was changed, since there is no terminal to ask on; add --yes to go ahead");
    }
    write!(io::stderr(), "Undo this? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Also returns the signal that stopped it.
fn perform(
    undo: &Undo,
    plan: Plan,
    workspace: &Workspace,
) -> anyhow::Result<(Report, Option<i32>)> {
    let inbox = Inbox::catch(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
    let mut progress = Progress::start();
    let mut signal = None;
    let report = undo.perform(plan, workspace, &mut |done, all| {
        progress.show(done, all);
        signal = inbox.next().map(|received| received.signal);
        signal.is_none()
    });
    Ok((report?, signal))
}

fn tell_obstacles(obstacles: &[(PathBuf, Obstacle)], workspace: &Workspace, is_forced: bool) {
    tell_some(obstacles, |(path, obstacle)| {
        format!("leaving {}: {}", short(path, workspace), obstacle.reason())
    });
    if !is_forced
        && obstacles
            .iter()
            .any(|(_, obstacle)| obstacle.yields_to_force())
    {
        text::tell("--force reverts others' changes too, and keeps what it replaces");
    }
}

fn tell_some<T>(items: &[T], describe: impl Fn(&T) -> String) {
    items.iter().take(LISTED).map(describe).for_each(text::tell);
    if items.len() > LISTED {
        text::tell(format_args!("and {} more", items.len() - LISTED));
    }
}
