//! `guard undo`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::bail;
use nix::sys::signal::Signal;

use super::diff::is_bookkeeping;
use super::output::{Output, short};
use super::progress::Progress;
use super::run_selection::RunSelection;
use crate::sys::signals::{self, Inbox};
use crate::text::{self, counted};
use crate::undo::{Action, Obstacle, Plan, Report, Undo};
use crate::workspace::Workspace;

/// How many steps, and how many problems, are listed.
const LISTED: usize = 40;

/// Put back the files that a run changed, and remove those that it made
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard undo
  guard undo --dry-run
  guard undo 3f9a --path src/main.rs --yes

An undo keeps what it replaces, and is listed by `guard runs`; give its id to take it back.
Exit status: 0 if all is as before the run, 1 if something is not.")]
pub struct Args {
    #[command(flatten)]
    selection: RunSelection,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Also revert files that were changed after the run
    #[arg(long)]
    force: bool,
    /// List every step, and take none
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (workspace, run, selection) = args.selection.find()?;
    let undo = Undo::begin(run.clone(), selection, args.force)?;
    let mut plan = undo.plan()?;
    let has_work = !plan.is_empty() || plan.comparison().unreadable_directories().next().is_some();
    if has_work {
        // A reader that has gone must not pass for an undo that was made.
        let shown = preview(&plan, &run.id, &workspace, args.dry_run);
        if !args.yes {
            shown?;
        }
    }
    if !has_work || !args.yes {
        let obstacles = plan.obstacles();
        tell_obstacles(&obstacles, &workspace, args.force);
        if !has_work && obstacles.is_empty() {
            text::tell(format_args!(
                "nothing to undo: no file{} differs from what it was before run {}",
                args.selection.limit(),
                run.id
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
        plan = undo.plan()?;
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
    let own = &report.run.id;
    if report.was_interrupted {
        text::tell(format_args!(
            "stopped after {files}; to go on: guard undo {}; to take it back: guard undo {own}",
            run.id
        ));
    } else if report.files_changed > 0 {
        text::tell(format_args!(
            "reverted {files}; to take that back: guard undo {own}"
        ));
    }
    signal.into_iter().for_each(signals::die_by);
    Ok(u8::from(!report.is_complete()).into())
}

fn preview(plan: &Plan, run: &str, workspace: &Workspace, is_whole: bool) -> io::Result<()> {
    let (hidden, steps): (Vec<_>, Vec<_>) = plan
        .steps()
        .into_iter()
        .partition(|(_, path, _)| !is_whole && is_bookkeeping(path, workspace));
    let mut out = Output::open(is_whole);
    let listed = if is_whole { steps.len() } else { LISTED };
    writeln!(out, "To undo run {run}:")?;
    for (action, path, to) in steps.iter().take(listed) {
        let (word, colour) = match action {
            Action::Remove => ("remove", AnsiColor::Red),
            Action::Recreate => ("restore", AnsiColor::Green),
            Action::MoveBack => ("move", AnsiColor::Cyan),
            Action::Revert => ("revert", AnsiColor::Yellow),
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
        && obstacles.iter().any(|(_, obstacle)| {
            matches!(
                obstacle,
                Obstacle::ChangedLater | Obstacle::RemovedLater | Obstacle::RepositoryMovedOn
            )
        })
    {
        text::tell("--force reverts later changes too, and keeps what it replaces");
    }
}

fn tell_some<T>(items: &[T], describe: impl Fn(&T) -> String) {
    items.iter().take(LISTED).map(describe).for_each(text::tell);
    if items.len() > LISTED {
        text::tell(format_args!("and {} more", items.len() - LISTED));
    }
}
