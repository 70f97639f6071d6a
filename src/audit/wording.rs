//! Records in words, for `guard log` and for reports.

use std::path::PathBuf;

use jiff::tz::TimeZone;

use super::entry::{Entry, command_line};
use crate::gateway::By;
use crate::request::Request;
use crate::text::{self, clip, counted};
use crate::workspace;

/// The most characters of a command that is clipped.
const LONGEST: usize = 400;

pub struct Wording {
    zone: TimeZone,
    /// Paths are shown from here.
    workspace: PathBuf,
    clips: bool,
}

impl Wording {
    pub fn new(workspace: PathBuf, clips: bool) -> Self {
        Self {
            zone: TimeZone::system(),
            workspace,
            clips,
        }
    }

    /// Takes in a run's first record.
    pub fn begin(&mut self, first: &Entry) {
        self.workspace = first.workspace.clone().unwrap_or_default().into();
    }

    /// What became of the request, or what the record is, in one word.
    pub fn outcome(entry: &Entry) -> &'static str {
        match (entry.event.as_deref(), entry.is_denied(), entry.asked) {
            (Some("start"), ..) => "start",
            (Some("end"), ..) => "end",
            (Some(_), ..) => "note",
            (_, true, _) => "deny",
            (_, _, true) => "approve",
            _ => "allow",
        }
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
        if self.clips {
            clip(&line, LONGEST)
        } else {
            line.into_owned()
        }
    }

    pub fn local(&self, entry: &Entry, format: &str) -> String {
        entry.ts.parse().map_or_else(
            |_| "?".into(),
            |time| self.zone.to_datetime(time).strftime(format).to_string(),
        )
    }
}
