//! A log's commands as a tree of processes. Only positions are held in memory; each record is read
//! again to be shown.

use std::io::Write;

use anyhow::ensure;
use rustc_hash::FxHashMap;

use super::timeline::Timeline;
use crate::audit::Reader;
use crate::cli::output::Output;
use crate::text::counted;

/// Deeper branches are indented no further.
const DEEPEST: usize = 40;

/// A record that is shown. Links are positions in the list of branches, and 0 is none.
#[derive(Default)]
struct Branch {
    offset: u64,
    /// The quietly allowed changes to files that its process made.
    changes: u64,
    first: u32,
    last: u32,
    next: u32,
}

pub fn write(log: &mut Reader, timeline: &mut Timeline, out: &mut Output) -> anyhow::Result<()> {
    ensure!(log.can_go_back(), "--tree needs a file, not a pipe");
    let branches = gather(log)?;
    let dim = out.colours.dim();
    // Each branch on the way down, which has been printed, and what goes before the lines under it.
    let mut ancestors = Vec::<(u32, &str)>::new();
    let mut next = branches[0].first;
    while next != 0 || !ancestors.is_empty() {
        if next == 0 {
            next = ancestors
                .pop()
                .map_or(0, |(done, _)| branches[done as usize].next);
            continue;
        }
        let branch = &branches[next as usize];
        let margin = ancestors
            .iter()
            .take(DEEPEST)
            .map(|(_, margin)| *margin)
            .collect::<String>();
        let (connector, below) = match (ancestors.is_empty(), branch.next) {
            (true, _) => ("", ""),
            (_, 0) => ("└─ ", "   "),
            _ => ("├─ ", "│  "),
        };
        let entry = log.entry_at(branch.offset)?;
        if entry.is_event("start") {
            timeline.wording.begin(&entry);
        }
        let (word, style) = timeline.outcome(&entry);
        write!(out, "{margin}{connector}")?;
        if !entry.is_quiet() || entry.event.is_some() {
            write!(out, "{style}{word}{style:#} ")?;
        }
        write!(
            out,
            "{}  {dim}(pid {}",
            timeline.wording.what(&entry),
            entry.pid
        )?;
        if branch.changes > 0 {
            write!(out, ", {}", counted(branch.changes, "change"))?;
        }
        writeln!(out, "){dim:#}")?;
        for line in timeline.wording.why(&entry) {
            writeln!(
                out,
                "{margin}{below}{}{style}{line}{style:#}",
                if branch.first == 0 { "   " } else { "│  " }
            )?;
        }
        ancestors.push((next, below));
        next = branch.first;
    }
    Ok(())
}

/// The first branch stands for the log, and has one child for each run.
fn gather(log: &mut Reader) -> anyhow::Result<Vec<Branch>> {
    let mut branches = vec![Branch::default()];
    let mut runs = FxHashMap::<String, u32>::default();
    // For each process, its latest program and its parent.
    let mut programs = FxHashMap::<(u32, u32), (u32, Option<u32>)>::default();
    while log.advance()? {
        let entry = log.entry()?;
        let new = branches.len() as u32;
        let run = runs.get(&entry.run).copied().unwrap_or(0);
        let own = programs.get(&(run, entry.pid)).copied();
        let above = match own {
            // Under another parent, it is a new process with a used id.
            Some((program, parent)) if entry.tool != "shell" || parent == entry.parent => program,
            _ => entry
                .parent
                .and_then(|parent| programs.get(&(run, parent)))
                .map_or(run, |&(program, _)| program),
        } as usize;
        if entry.tool == "edit" && entry.is_quiet() {
            branches[above].changes = branches[above].changes.saturating_add(entry.times());
            continue;
        }
        if entry.is_event("start") {
            runs.insert(entry.run, new);
        } else if entry.tool == "shell" && !entry.is_denied() && entry.count.is_none() {
            programs.insert((run, entry.pid), (new, entry.parent));
        }
        match std::mem::replace(&mut branches[above].last, new) {
            0 => branches[above].first = new,
            previous => branches[previous as usize].next = new,
        }
        branches.push(Branch {
            offset: log.offset,
            ..Branch::default()
        });
    }
    Ok(branches)
}
