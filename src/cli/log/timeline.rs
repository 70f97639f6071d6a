//! Records as lines for people.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::audit::{Entry, Wording};
use crate::cli::output::Colours;
use crate::text::counted;
use crate::workspace::Workspace;

/// Allowed changes in a row, beyond which they are only counted.
const UNFOLDED: u64 = 12;
/// The columns before a record's text.
const MARGIN: usize = 30;

pub struct Timeline {
    colours: Colours,
    pub wording: Wording,
    folds: bool,
    /// The allowed changes since any other record.
    row: u64,
    /// The changes that have been left out since the last line.
    folded: u64,
    /// The latest second, as records have it and in local time.
    second: (String, String),
}

impl Timeline {
    pub fn new(workspace: &Workspace, colours: Colours, folds: bool) -> Self {
        Self {
            colours,
            wording: Wording::new(workspace.root.clone(), folds),
            folds,
            row: 0,
            folded: 0,
            second: Default::default(),
        }
    }

    pub fn write(&mut self, out: &mut impl Write, entry: &Entry) -> io::Result<()> {
        if entry.tool == "edit" && entry.is_quiet() {
            self.row += 1;
            if self.folds && self.row > UNFOLDED {
                self.folded = self.folded.saturating_add(entry.times());
                return Ok(());
            }
        } else {
            self.unfold(out)?;
            self.row = 0;
        }
        let (second, fraction) = entry.ts.split_once('.').unwrap_or((&entry.ts, ""));
        if self.second.0 != second {
            self.second = (second.into(), self.wording.local(entry, "%H:%M:%S"));
        }
        let dim = self.colours.dim();
        let milliseconds = fraction.trim_end_matches('Z').parse().unwrap_or(0u32);
        let (word, style) = self.outcome(entry);
        writeln!(
            out,
            "{dim}{}.{milliseconds:03} {:>7}{dim:#}  {style}{word:8}{style:#}{}",
            self.second.1,
            entry.pid,
            self.wording.what(entry)
        )?;
        self.wording
            .why(entry)
            .iter()
            .try_for_each(|line| writeln!(out, "{:MARGIN$}{style}{line}{style:#}", ""))
    }

    /// Says how many changes have been left out since the last line.
    pub fn unfold(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.folded > 0 {
            let dim = self.colours.dim();
            let more = counted(std::mem::take(&mut self.folded), "more change");
            writeln!(
                out,
                "{:MARGIN$}{dim}and {more}; --all lists them{dim:#}",
                ""
            )?;
        }
        Ok(())
    }

    pub fn outcome(&self, entry: &Entry) -> (&'static str, Style) {
        let word = Wording::outcome(entry);
        let style = match word {
            "start" | "end" => Style::new().bold(),
            "note" => AnsiColor::Yellow.on_default(),
            "deny" if entry.silent => Style::new().dimmed(),
            "deny" => AnsiColor::Red.on_default(),
            "approve" => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        (word, self.colours.paint(style))
    }
}
