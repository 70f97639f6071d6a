//! A run's turns and checkpoints, from the heads of its segments.

use std::ops::Range;

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::changes::Selection;
use super::comparison::Comparison;
use super::span::Span;
use crate::audit::Run;
use crate::undo::format::journal_file::Reader;
use crate::undo::format::{Record, Store, missing};

/// The start of a turn, and what the run did from there to the next one.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// From 1. It never changes.
    pub number: u32,
    /// What `guard checkpoint` has called it.
    pub names: Vec<String>,
    pub time: Timestamp,
    /// When the next turn or a rewind began.
    pub until: Option<Timestamp>,
    /// How many files the turn changed.
    pub files: u64,
    /// A rewind has taken the whole turn back.
    pub is_undone: bool,
    segments: Range<u32>,
    /// All that follows it has changed nothing, or has been taken back.
    is_latest: bool,
}

impl Checkpoint {
    /// Its own turn, whatever came later.
    pub fn turn(&self) -> Span {
        Span {
            start: self.segments.start,
            end: self.until.map(|_| self.segments.end),
        }
    }

    /// Its turn and all after it.
    pub fn since(&self) -> Span {
        Span {
            start: self.segments.start,
            end: None,
        }
    }

    /// What to undo in order to revert this turn and no other.
    pub fn to_revert(&self) -> Span {
        if self.is_latest {
            self.since()
        } else {
            self.turn()
        }
    }
}

/// Goes through a run's turns from the latest to the first, so that the latest cost the least.
pub struct Timeline<'a> {
    run: &'a Run,
    /// The segments that have not been read.
    unread: u32,
    /// The one before those that have been, if it was looked at already.
    peeked: Option<Head>,
    /// The segments that rewinds have taken back.
    undone: Vec<Range<u32>>,
    until: Option<Timestamp>,
    /// The earliest segment that a later turn or rewind has a lasting effect on. 0 after a turn
    /// that stands.
    reach: u32,
}

/// What a segment's first record and its seal say.
struct Head {
    what: What,
    time: Timestamp,
    files: Option<u64>,
}

enum What {
    Turn(u32, String),
    Rewind(Range<u32>, bool),
}

impl<'a> Timeline<'a> {
    pub fn of(run: &'a Run) -> Self {
        Self {
            run,
            unread: Store::count(run),
            peeked: None,
            undone: Vec::new(),
            until: None,
            reach: u32::MAX,
        }
    }

    /// The turns that changed a file, from the first to the latest.
    pub fn checkpoints(mut self) -> anyhow::Result<Vec<Checkpoint>> {
        let mut all = Vec::new();
        while let Some(checkpoint) = self.previous()? {
            all.extend((checkpoint.files > 0).then_some(checkpoint));
        }
        all.reverse();
        Ok(all)
    }

    /// The latest turn that changed a file and has not been taken back.
    pub fn last(self) -> anyhow::Result<Option<Checkpoint>> {
        self.latest_where(|checkpoint| checkpoint.files > 0 && !checkpoint.is_undone)
    }

    /// The latest checkpoint with this name or number.
    pub fn named(self, name: &str) -> anyhow::Result<Option<Checkpoint>> {
        self.latest_where(|checkpoint| {
            name.parse() == Ok(checkpoint.number) || checkpoint.names.iter().any(|own| own == name)
        })
    }

    /// All from the turn that was going on at `time`, unless that had made its last change by then.
    pub fn since_time(mut self, time: Timestamp) -> anyhow::Result<Span> {
        let mut start = self.unread;
        while let Some(checkpoint) = self.previous()? {
            if checkpoint.time > time {
                start = checkpoint.segments.start;
                continue;
            }
            for segment in checkpoint.segments.rev() {
                let path = Store::journal_path(self.run, segment);
                let extent = Reader::open(&path, false)?.map(|reader| reader.extent);
                if extent
                    .is_some_and(|extent| i128::from(extent.last_change) >= time.as_nanosecond())
                {
                    start = segment;
                }
            }
            break;
        }
        Ok(Span { start, end: None })
    }

    /// If `undo` has become a part of another run's history: that run, and the part.
    pub fn place_of(
        undo: &Run,
        workspace: &crate::workspace::Workspace,
    ) -> anyhow::Result<Option<(Run, Span)>> {
        let Ok(note) = std::fs::read_to_string(Store::rewound_path(undo)) else {
            return Ok(None);
        };
        let Some((id, Ok(start))) = note
            .trim()
            .split_once(' ')
            .map(|(id, start)| (id, start.parse::<u32>()))
        else {
            bail!("the undo data of run {} is damaged", undo.id)
        };
        let run = Run::all(workspace)?.into_iter().find(|run| run.id == id);
        Ok(run.map(|run| {
            (
                run,
                Span {
                    start,
                    end: Some(start.saturating_add(1)),
                },
            )
        }))
    }

    fn latest_where(
        mut self,
        is_it: impl Fn(&Checkpoint) -> bool,
    ) -> anyhow::Result<Option<Checkpoint>> {
        while let Some(checkpoint) = self.previous()? {
            if is_it(&checkpoint) {
                return Ok(Some(checkpoint));
            }
        }
        Ok(None)
    }

    /// The turn before those that have been read, even if it changed nothing.
    fn previous(&mut self) -> anyhow::Result<Option<Checkpoint>> {
        let mut found: Option<Checkpoint> = None;
        let mut counts = Vec::new();
        while self.unread > 0 {
            let segment = self.unread - 1;
            let head = match self.peeked.take() {
                Some(head) => head,
                None => self.head(segment)?,
            };
            let is_undone = self.undone.iter().any(|range| range.contains(&segment));
            match (&head.what, &mut found) {
                (What::Turn(number, names), None) => {
                    found = Some(Checkpoint {
                        number: *number,
                        names: names.lines().map(String::from).collect(),
                        time: head.time,
                        until: self.until,
                        files: 0,
                        is_undone,
                        segments: segment..segment + 1,
                        is_latest: false,
                    });
                }
                (What::Turn(number, _), Some(turn)) if *number == turn.number => {
                    turn.segments.start = segment
                }
                (What::Rewind(range, is_whole), None) => {
                    self.until = Some(head.time);
                    if !is_undone {
                        self.reach = self.reach.min(range.start);
                        self.undone.extend(is_whole.then(|| range.clone()));
                    }
                }
                _ => {
                    self.peeked = Some(head);
                    break;
                }
            }
            counts.extend(
                found
                    .as_ref()
                    .map(|_| head.files)
                    .filter(|&files| files != Some(0)),
            );
            self.unread = segment;
        }
        let Some(mut turn) = found else {
            return Ok(None);
        };
        turn.files = match counts[..] {
            [] => 0,
            [Some(files)] => files,
            _ => Comparison::of(self.run, turn.turn())?.count_changed(&Selection::default()),
        };
        turn.is_latest =
            self.reach >= turn.segments.start && self.reach != 0 || self.until.is_none();
        if turn.files > 0 && !turn.is_undone {
            self.reach = 0;
        }
        self.until = Some(turn.time);
        Ok(Some(turn))
    }

    fn head(&self, segment: u32) -> anyhow::Result<Head> {
        let path = Store::journal_path(self.run, segment);
        let mut head = Head {
            what: What::Turn(1, String::new()),
            time: self.run.started,
            files: None,
        };
        let Some(mut reader) = Reader::open(&path, false)? else {
            missing(self.run, segment)?;
            return Ok(Head {
                what: What::Rewind(segment..segment, false),
                ..head
            });
        };
        head.files = reader.extent.seal.map(|seal| seal.files);
        let (what, time) = match reader.next()? {
            Some((
                _,
                Record::Began {
                    turn,
                    turn_began,
                    names,
                    ..
                },
            )) => (What::Turn(turn, names.into()), turn_began),
            // An undo's own run has one turn, like any run of version 1.
            Some((_, Record::Rewinding(rewind))) if segment > 0 => (
                What::Rewind(rewind.start..rewind.end, rewind.is_whole),
                rewind.time,
            ),
            _ => return Ok(head),
        };
        let time = Timestamp::from_nanosecond(time.into()).context("the undo data is damaged")?;
        Ok(Head { what, time, ..head })
    }
}
