//! A turn's commands, denials and lasting effects, from the audit log. The log is read once, as it
//! grows; only positions are held, and a record is read again to be shown.

use std::ffi::OsString;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use memchr::memmem;
use rustc_hash::FxHashMap;

use super::text_view::{DIM, GREEN, Line, PLAIN, RED, YELLOW};
use crate::audit::{self, Entry, Reader, Run, Wording};
use crate::command::catalogue::kinds;
use crate::inspect::AgentWrapper;
use crate::policy::Profile;
use crate::request::Request;
use crate::text::{self, clip};
use crate::undo::Checkpoint;

/// The most records of one turn, the most lines of one command, and the most characters of a line.
const MOST_RECORDS: usize = 1000;
const MOST_LINES: usize = 8;
const LONGEST: usize = 1000;
const LONGEST_OF_HELPER: usize = 50;

pub struct Commands {
    log: Reader,
    /// Reads records again, while `log` stays at the end.
    again: Reader,
    /// Words a record as `guard log` does.
    wording: Wording,
    /// The time in milliseconds and the offset of each record that is shown.
    records: Vec<(i64, u64)>,
    processes: FxHashMap<u32, Process>,
    /// The wrapping of the agent, if it is a known one.
    wrapper: Option<AgentWrapper>,
}

#[derive(Clone, Copy)]
struct Process {
    parent: Option<u32>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The run's first process, if it is no known agent. Each program that it starts is a command.
    Launched,
    /// A known agent or one of its helpers. Its model's commands are those that it gives to a shell.
    KnownAgent,
    /// A command, or a part of one.
    Command,
}

impl Commands {
    pub fn open(run: &Run, wording: Wording) -> anyhow::Result<Self> {
        Ok(Self {
            log: Reader::of(run)?,
            again: Reader::of(run)?,
            wording,
            records: Vec::new(),
            processes: FxHashMap::default(),
            wrapper: None,
        })
    }

    pub fn of(&mut self, turn: Option<&Checkpoint>) -> anyhow::Result<Vec<Line>> {
        self.read_on()?;
        let from = turn.map_or(i64::MIN, |turn| turn.time.as_millisecond());
        let until = turn.and_then(|turn| turn.until);
        let times = from..until.map_or(i64::MAX, |until| until.as_millisecond());
        let mut records = self.records.iter().filter(|(time, _)| times.contains(time));
        let mut described = Vec::new();
        let mut has_wrapped = false;
        for (_, offset) in records.by_ref().take(MOST_RECORDS) {
            let entry = self.again.entry_at(*offset)?;
            let is_wrapped = self.is_wrapped(&entry);
            has_wrapped |= is_wrapped;
            described.push((self.describe(&entry)?, !is_wrapped && entry.is_quiet()));
        }
        let mut lines = Vec::new();
        for (mut own, is_bare) in described {
            // An agent that wraps its model's commands runs the bare ones for itself. That is only
            // a guess, so they are shortened and not hidden.
            if has_wrapped && is_bare {
                own.truncate(1);
                own[0].text = clip(&own[0].text, LONGEST_OF_HELPER);
                own[0].style = DIM;
            }
            lines.append(&mut own);
        }
        if let more @ 1.. = records.count() {
            lines.push(Line::new(
                format!("and {more} more; `guard log` has all"),
                YELLOW,
            ));
        }
        Ok(lines)
    }

    fn read_on(&mut self) -> anyhow::Result<()> {
        let marks = [r#""shell""#, r#""deny""#, r#""asked":true"#].map(memmem::Finder::new);
        while self.log.advance()? {
            if marks
                .iter()
                .all(|mark| mark.find(self.log.line()).is_none())
            {
                continue;
            }
            let entry = self.log.entry()?;
            let is_command = entry.tool == "shell" && self.is_the_models(&entry);
            if is_command || entry.asked || entry.is_denied() && !entry.silent {
                let time: Timestamp = entry.ts.parse()?;
                self.records.push((time.as_millisecond(), self.log.offset));
            }
        }
        Ok(())
    }

    /// Notes the program that `entry` starts, and says whether it is a command of the agent's.
    fn is_the_models(&mut self, entry: &Entry) -> bool {
        let argv: Vec<OsString> = entry.input.argv.iter().map(Into::into).collect();
        let own = self.processes.get(&entry.pid);
        // Under another parent, it is a new process with a used id.
        let own = own.filter(|own| own.parent == entry.parent);
        let starter = own.or_else(|| self.processes.get(&entry.parent?));
        let starter = starter.map(|starter| starter.kind);
        let is_launched =
            self.processes.is_empty() || own.is_some_and(|own| own.kind == Kind::Launched);
        let profile = self.wrapper.is_none().then(|| Profile::of(&argv)).flatten();
        let kind = if let Some(profile) = &profile {
            self.wrapper = Some(AgentWrapper::new(Some(profile)));
            Kind::KnownAgent
        } else if starter == Some(Kind::KnownAgent) && !is_shell_line(&entry.input.argv) {
            Kind::KnownAgent
        } else if is_launched {
            Kind::Launched
        } else {
            Kind::Command
        };
        if !entry.is_denied() && entry.count.is_none() {
            let parent = entry.parent;
            self.processes.insert(entry.pid, Process { parent, kind });
        }
        starter == Some(Kind::Launched)
            || starter == Some(Kind::KnownAgent) && kind == Kind::Command
    }

    fn is_wrapped(&self, entry: &Entry) -> bool {
        let (Some(wrapper), Some(Request::Shell(mut command))) = (&self.wrapper, entry.request())
        else {
            return false;
        };
        let script = command.argv.last().cloned();
        wrapper.strip(&mut command);
        command.argv.last() != script.as_ref()
    }

    fn describe(&self, entry: &Entry) -> anyhow::Result<Vec<Line>> {
        let (mark, style) = match (entry.is_denied(), entry.asked) {
            (true, _) => ("✗ denied: ", RED),
            (_, true) => ("✓ approved: ", GREEN),
            _ => ("", PLAIN),
        };
        let what = match entry.request() {
            Some(Request::Shell(mut command)) => {
                command.program = entry.input.argv.first().cloned().unwrap_or_default();
                let line = match &self.wrapper {
                    Some(wrapper) => wrapper.of(&command),
                    None => AgentWrapper::new(None).of(&command),
                };
                format!("{mark}$ {}{}", line.trim(), text::times(entry.times()))
            }
            _ => format!("{mark}{}", self.wording.what(entry)),
        };
        // Masking comes first, since a secret can span lines.
        let what = crate::secrets::mask(&what);
        let mut parts = what.split('\n');
        let mut lines: Vec<_> = parts
            .by_ref()
            .take(MOST_LINES)
            .map(|part| {
                Line::new(
                    text::escape(&clip(part, LONGEST).replace('\t', "    ")),
                    style,
                )
            })
            .collect();
        if let more @ 1.. = parts.count() {
            lines.push(Line::new(text::counted(more as u64, "more line"), DIM));
        }
        if entry.is_denied() {
            let why = self.wording.why(entry);
            lines.extend(why.iter().map(|why| Line::new(clip(why, LONGEST), DIM)));
        }
        // Further lines are indented, so that none can pass for a record.
        lines
            .iter_mut()
            .for_each(|line| line.margin = " ".repeat(11));
        lines[0].margin = clock(entry.ts.parse()?) + " ";
        Ok(lines)
    }
}

fn is_shell_line(argv: &[String]) -> bool {
    let takes_line =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    argv.split_first()
        .is_some_and(|(name, rest)| kinds::is_a("shell", name) && rest.iter().any(takes_line))
}

pub fn clock(time: Timestamp) -> String {
    TimeZone::system()
        .to_datetime(time)
        .strftime("%H:%M:%S")
        .to_string()
}

/// What the turn did that no undo takes back: all since its start, less all since its end.
pub fn effects(run: &Run, turn: Option<&Checkpoint>) -> Vec<Line> {
    let all = audit::unreachable_effects(run, turn.map(|turn| turn.time));
    let later = match turn.and_then(|turn| turn.until) {
        Some(until) if !all.is_empty() => audit::unreachable_effects(run, Some(until)),
        _ => Vec::new(),
    };
    let mut lines = Vec::new();
    for (what, count) in all.iter().map(|effect| split_count(effect)) {
        let again = later
            .iter()
            .map(|effect| split_count(effect))
            .find(|it| it.0 == what);
        if let own @ 1.. = count.saturating_sub(again.map_or(0, |(_, count)| count)) {
            let text = format!("cannot be undone: {what}{}", text::times(own));
            lines.push(Line::new(text, YELLOW));
        }
    }
    lines
}

/// Takes off what [`text::times`] has added.
fn split_count(effect: &str) -> (&str, u64) {
    let split = effect
        .strip_suffix(" times)")
        .and_then(|rest| rest.rsplit_once(" ("));
    split
        .and_then(|(what, count)| Some((what, count.replace(',', "").parse().ok()?)))
        .unwrap_or((effect, 1))
}
