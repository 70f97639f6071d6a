//! `guard diff`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use unicode_width::UnicodeWidthStr;

use super::output::{Output, short};
use super::run_selection::{RunSelection, span_since};
use crate::audit::{self, Run};
use crate::inspect::Context;
use crate::policy::Policy;
use crate::text::{self, counted};
use crate::undo::{Change, Comparison, Patch, Span, in_git_directory, is_bookkeeping};
use crate::workspace::Workspace;

/// The widest column of names, and the longest bar, of `--stat`.
const NAME_COLUMNS: usize = 60;
const BAR_COLUMNS: usize = 30;
/// More older files than this in caches and build output are the work of a build, and only counted.
const MOST_SCRATCH: usize = 20;

/// Show what a run did to files, without what others did to them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  guard diff
  guard diff --stat
  guard diff --since 3
  guard diff 3f9a --path src
  guard diff --raw >agent.patch")]
pub struct Args {
    #[command(flatten)]
    selection: RunSelection,
    /// Only from this checkpoint on, or from the turn at this time (14:30, 10m)
    #[arg(long, value_name = "CHECKPOINT|TIME")]
    since: Option<String>,
    /// List the files, with the number of changed lines in each
    #[arg(long)]
    stat: bool,
    /// Print lines as they are, with secrets and control characters, so that `git apply` can use
    /// them
    #[arg(long)]
    raw: bool,
    /// Print straight to the terminal
    #[arg(long)]
    no_pager: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (workspace, run, selection) = args.selection.find()?;
    let Context {
        workspace, places, ..
    } = Context::new(workspace, Policy::default());
    let span = args
        .since
        .as_ref()
        .map_or(Ok(Span::default()), |point| span_since(&run, point, true))?;
    let comparison = Comparison::of(&run, span)?;
    let is_asked_for = |change: &Change| {
        selection.0.iter().any(|top| {
            in_git_directory(top, &workspace).is_some() && change.path().starts_with(top)
        })
    };
    let mut changes = comparison.changes(&selection);
    let hidden = changes
        .extract_if(.., |change| {
            is_bookkeeping(change.path(), &workspace) && !is_asked_for(change)
        })
        .count();
    let is_noise = selection.0.is_empty()
        && changes.iter().filter(|change| change.is_scratch).count() > MOST_SCRATCH;
    let unlisted = changes
        .extract_if(.., |change| {
            let is_scratch = || change.is_scratch || places.at(change.path()).is_scratch();
            change.is_agent_state && selection.0.is_empty() || is_noise && is_scratch()
        })
        .count();
    let is_secret = |change: &Change| change.paths().any(|path| places.is_credential(path));
    let mut patches = changes
        .iter()
        .filter_map(|change| {
            Some((
                change,
                comparison.patch(change, args.raw, is_secret(change))?,
            ))
        })
        .peekable();
    if patches.peek().is_some() {
        let mut out = Output::open(!args.no_pager);
        let colours = out.colours;
        if args.stat {
            write_stat(&mut out, patches, &workspace)?;
        } else {
            patches.try_for_each(|(_, patch)| {
                patch.write(&mut out, &workspace.root, &|style| colours.paint(style))
            })?;
        }
        out.flush()?;
    } else if hidden == 0 && unlisted == 0 && comparison.unrecorded() == 0 {
        let since = args.since.as_ref().map_or(String::new(), |point| {
            format!(" since {}", text::show(point))
        });
        text::tell(format_args!(
            "no file{} differs by the work of run {}{since}",
            args.selection.limit(),
            run.id
        ));
    }
    if unlisted > 0 {
        let files = counted(unlisted as u64, "file");
        text::tell(format_args!(
            "not shown: {files} in caches, build output or the agent's state; --path shows them"
        ));
    }
    tell_what_is_out_of_reach(&run, span, &comparison);
    if hidden > 0 {
        let files = counted(hidden as u64, "file");
        text::tell(format_args!(
            "not shown: {files} of git's own; to see: guard diff {} --path .git",
            run.id
        ));
    }
    let mut status = ExitCode::SUCCESS;
    for (path, errno) in comparison.unreadable_directories() {
        text::tell(format_args!(
            "cannot look into {}: {}",
            short(&path, &workspace),
            errno.desc()
        ));
        status = ExitCode::FAILURE;
    }
    Ok(status)
}

/// Says what the run did that is in no diff, and that no undo takes back.
pub fn tell_what_is_out_of_reach(run: &Run, span: Span, comparison: &Comparison) {
    let since =
        (span != Span::default()).then(|| comparison.began().unwrap_or_else(jiff::Timestamp::now));
    for effect in audit::unreachable_effects(run, since) {
        text::tell(format_args!("cannot be undone: {effect}"));
    }
    if let files @ 1.. = comparison.unrecorded() {
        let files = counted(files, "new file");
        text::tell(format_args!(
            "not kept: {files} in temporary directories, caches or build output"
        ));
    }
}

fn write_stat<'a>(
    out: &mut Output,
    patches: impl Iterator<Item = (&'a Change, Patch<'a>)>,
    workspace: &Workspace,
) -> io::Result<()> {
    let rows: Vec<_> = patches
        .map(|(change, patch)| (stat_name(change, workspace), patch.counts()))
        .collect();
    let counts = || rows.iter().filter_map(|(_, counts)| *counts);
    let columns = rows
        .iter()
        .map(|(name, _)| name.width())
        .max()
        .unwrap_or(0)
        .min(NAME_COLUMNS);
    let most = counts()
        .map(|(added, removed)| added + removed)
        .max()
        .unwrap_or(0);
    let [green, red] =
        [AnsiColor::Green, AnsiColor::Red].map(|colour| out.colours.paint(colour.on_default()));
    let digits = most.to_string().len();
    let bar = |lines: usize| (lines * BAR_COLUMNS).div_ceil(most.max(BAR_COLUMNS));
    for (name, counts) in &rows {
        // The name does not start the line, where a CI runner would look for a command.
        write!(
            out,
            "- {name}{:1$} | ",
            "",
            columns.saturating_sub(name.width())
        )?;
        match *counts {
            Some((0, 0)) => writeln!(out, "{:digits$}", 0)?,
            Some((added, removed)) => {
                let plus = "+".repeat(bar(added));
                let minus = "-".repeat(bar(removed));
                writeln!(
                    out,
                    "{:digits$} {green}{plus}{green:#}{red}{minus}{red:#}",
                    added + removed
                )?;
            }
            None => writeln!(out, "not shown by line")?,
        }
    }
    let (added, removed) = counts().fold((0, 0), |sum, (added, removed)| {
        (sum.0 + added, sum.1 + removed)
    });
    writeln!(
        out,
        "{} changed, {} added, {removed} removed",
        counted(rows.len() as u64, "file"),
        counted(added as u64, "line")
    )
}

fn stat_name(change: &Change, workspace: &Workspace) -> String {
    let name = short(change.path(), workspace);
    match (&change.old, &change.new) {
        (Some(old), _) if change.is_renamed => format!("{} => {name}", short(&old.path, workspace)),
        (None, _) => name + " (new)",
        (_, None) => name + " (gone)",
        _ => name,
    }
}
