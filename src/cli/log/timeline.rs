//! Records as lines for people.

use std::io::{self, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use jiff::tz::TimeZone;

use crate::audit::{Entry, command_line};
use crate::cli::output::Colours;
use crate::gateway::By;

use crate::request::Request;
use crate::text::{self, clip, counted};
use crate::workspace::{self, Workspace};

/// Allowed changes in a row, beyond which they are only counted.
const UNFOLDED: u64 = 12;
/// The most characters of a command, unless `--all` is given or a filter is.
const LONGEST: usize = 400;
/// The columns before a record's text.
const MARGIN: usize = 30;

pub struct Timeline {
    colours: Colours,
    zone: TimeZone,
    /// Paths are shown from here.
    workspace: PathBuf,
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
            zone: TimeZone::system(),
            workspace: workspace.root.clone(),
            folds,
            row: 0,
            folded: 0,
            second: Default::default(),
        }
    }

    /// Takes in a run's first record.
    pub fn begin(&mut self, first: &Entry) {
        self.workspace = first.workspace.clone().unwrap_or_default().into();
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
            self.second = (second.into(), self.local(entry, "%H:%M:%S"));
        }
        let dim = self.colours.dim();
        let milliseconds = fraction.trim_end_matches('Z').parse().unwrap_or(0u32);
        let (word, style) = self.outcome(entry);
        writeln!(
            out,
            "{dim}{}.{milliseconds:03} {:>7}{dim:#}  {style}{word:8}{style:#}{}",
            self.second.1,
            entry.pid,
            self.what(entry)
        )?;
        self.why(entry)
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
        let (word, style) = match (entry.event.as_deref(), entry.is_denied(), entry.asked) {
            (Some("start"), ..) => ("start", Style::new().bold()),
            (Some("end"), ..) => ("end", Style::new().bold()),
            (Some(_), ..) => ("note", AnsiColor::Yellow.on_default()),
            (_, true, _) if entry.silent => ("deny", Style::new().dimmed()),
            (_, true, _) => ("deny", AnsiColor::Red.on_default()),
            (_, _, true) => ("approve", AnsiColor::Green.on_default()),
            _ => ("allow", Style::new()),
        };
        (word, self.colours.paint(style))
    }

    /// The request, or what happened to the run, with the number of its repeats.
    pub fn what(&self, entry: &Entry) -> String {
        let what = self.subject(entry);
        match entry.count {
            Some(count) => format!("{what}  [{} like this]", counted(count, "repeat")),
            None => what,
        }
    }

    fn subject(&self, entry: &Entry) -> String {
        let what = match (entry.request(), entry.event.as_deref()) {
            (Some(request), _) => return self.describe(request),
            (_, Some("start")) => {
                let mode = entry.mode.as_deref().unwrap_or_default();
                let day = self.local(entry, "%Y-%m-%d");
                format!(
                    "run {} on {day} in {}, mode {mode}: {}",
                    entry.run,
                    self.workspace.display(),
                    command_line(&entry.input.argv)
                )
            }
            (_, Some("end")) => {
                let ending = entry
                    .status
                    .map(|status| format!("status {status}"))
                    .or(entry.signal.map(|signal| format!("signal {signal}")));
                let questions = entry.questions.unwrap_or(0);
                let denials = entry.denials.unwrap_or(0);
                format!(
                    "{}; {}, {}",
                    ending.as_deref().unwrap_or("guard failed"),
                    counted(questions, "question"),
                    counted(denials, "denial")
                )
            }
            _ => format!("{}: {}", entry.input.id, entry.input.text),
        };
        text::show(what)
    }

    /// The lines that explain a record that is not quietly allowed.
    pub fn why(&self, entry: &Entry) -> Vec<String> {
        let parts = entry
            .subjects
            .iter()
            .filter(|_| entry.tool == "shell")
            .filter_map(|part| part.input.request(&part.tool));
        let mut lines: Vec<_> = parts
            .map(|part| format!("part: {}", self.describe(part)))
            .collect();
        let found = entry
            .serious_findings()
            .next()
            .map(|found| found.reason.as_str());
        let reason = match (entry.reason.as_str(), found) {
            ("", Some(found)) => format!("{found}; the mode does not ask about it"),
            (reason, Some(found)) if !entry.is_denied() && !entry.asked => {
                format!("{found}; {reason}")
            }
            (reason, _) if entry.by == By::User && !entry.is_denied() => {
                format!("{reason}; the user said yes")
            }
            (reason, _) => reason.into(),
        };
        lines.extend((!reason.is_empty()).then(|| format!("why: {}", text::show(reason))));
        lines
    }

    /// The log's text is masked already, so it only has to be escaped.
    fn describe(&self, mut request: Request) -> String {
        let files = match &mut request {
            Request::Edit(edit) => [Some(&mut edit.file), edit.source.as_mut()],
            Request::Read(file) => [Some(file), None],
            _ => [None, None],
        };
        for file in files.into_iter().flatten() {
            if let Some(inner) = workspace::below(&file.path, &self.workspace)
                .filter(|inner| !inner.as_os_str().is_empty())
            {
                file.path = inner.to_owned();
            }
        }
        let sign = if let Request::Shell(_) = request {
            "$ "
        } else {
            ""
        };
        let line = format!("{sign}{request}");
        let line = text::escape(&line);
        if self.folds {
            clip(&line, LONGEST)
        } else {
            line.into_owned()
        }
    }

    fn local(&self, entry: &Entry, format: &str) -> String {
        entry.ts.parse().map_or_else(
            |_| "?".into(),
            |time| self.zone.to_datetime(time).strftime(format).to_string(),
        )
    }
}
