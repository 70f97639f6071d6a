//! What is selected and shown, and how keys and the worker's updates change that.

use std::sync::Arc;

use super::files::{File, Turn};
use super::keys::{HELP, Key, Motion};
use super::revert::{Proposal, Target};
use super::text_view::{DIM, Line, PLAIN, RED, TextView};
use super::worker::{Job, Update};
use crate::audit::{self, Run};
use crate::text;
use crate::undo::Checkpoint;
use crate::workspace::Workspace;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Turns,
    Files,
    Commands,
    Diff,
}

/// The selected row of a list, and the part of the list that shows.
#[derive(Default)]
pub struct Cursor {
    pub row: usize,
    pub top: usize,
    pub page: usize,
}

pub struct Dialog {
    pub title: String,
    pub body: TextView,
    pub stage: Stage,
}

pub enum Stage {
    Planning(Target),
    Asking(Proposal),
    Reverting,
    Telling,
}

pub struct State {
    pub workspace: Arc<Workspace>,
    pub id: String,
    pub program: String,
    pub is_live: bool,
    /// The latest first. Row 0 of their list is the whole run.
    pub turns: Vec<Checkpoint>,
    pub turn_cursor: Cursor,
    /// `None` until they are loaded.
    pub files: Option<Arc<Vec<File>>>,
    pub file_cursor: Cursor,
    pub commands: TextView,
    pub diff: TextView,
    pub counts: Option<(usize, usize)>,
    pub focus: Pane,
    pub dialog: Option<Dialog>,
    /// One line for each revert.
    pub results: Vec<String>,
    pub has_quit: bool,
    /// What the panes hold, or are waiting for.
    shown: Target,
    jobs: Vec<Job>,
}

impl State {
    pub fn new(run: &Run, mut turns: Vec<Checkpoint>, workspace: Arc<Workspace>) -> Self {
        turns.reverse();
        let shown = Target {
            turn: turns.first().map(|turn| turn.number),
            file: None,
        };
        let argv = run.first_record().map(|first| first.input.argv);
        Self {
            workspace,
            id: run.id.clone(),
            program: text::clip(&audit::command_line(&argv.unwrap_or_default()), 200),
            is_live: run.is_live(),
            turn_cursor: Cursor {
                row: turns.len().min(1),
                ..Cursor::default()
            },
            turns,
            files: None,
            file_cursor: Cursor::default(),
            commands: note("Loading…"),
            diff: note("Loading…"),
            counts: None,
            focus: Pane::Turns,
            dialog: None,
            results: Vec::new(),
            has_quit: false,
            jobs: vec![Job::Show(shown.clone())],
            shown,
        }
    }

    pub fn take_jobs(&mut self) -> impl Iterator<Item = Job> {
        self.jobs.drain(..)
    }

    pub fn turn(&self) -> Turn {
        Some(self.turns.get(self.turn_cursor.row.checked_sub(1)?)?.number)
    }

    pub fn file(&self) -> Option<&File> {
        self.files.as_ref()?.get(self.file_cursor.row)
    }

    pub fn is_reverting(&self) -> bool {
        matches!(self.stage(), Some(Stage::Reverting))
    }

    pub fn stage(&self) -> Option<&Stage> {
        self.dialog.as_ref().map(|dialog| &dialog.stage)
    }

    pub fn press(&mut self, key: Key) {
        if let Some(dialog) = self.dialog.take() {
            self.dialog = self.answer(dialog, key);
            return;
        }
        use Pane::{Commands, Diff, Files, Turns};
        let text_pane = if self.focus == Commands {
            Commands
        } else {
            Diff
        };
        match (key, self.focus) {
            (Key::Move(motion), pane) => self.move_in(pane, motion),
            (Key::Right | Key::Enter | Key::NextPane, Turns) => self.focus = Files,
            (Key::Right | Key::Enter, _) | (Key::NextPane, Commands) => self.focus = Diff,
            (Key::Left | Key::Back, Diff) | (Key::PreviousPane, Commands) => self.focus = Files,
            (Key::Left | Key::Back, _) | (Key::Letter('c'), Commands) => self.focus = Turns,
            (Key::NextPane, Diff) | (Key::PreviousPane, Files) => self.focus = Turns,
            (Key::NextPane, Files) | (Key::PreviousPane, Diff) => self.focus = Commands,
            (Key::PreviousPane, Turns) => self.focus = Diff,
            (Key::Letter('c'), _) => self.focus = Commands,
            (Key::Letter(' '), _) => self.move_in(text_pane, Motion::HalfPages(2)),
            (Key::Letter('b'), _) => self.move_in(text_pane, Motion::HalfPages(-2)),
            (Key::Letter('n'), _) => self.move_in(Files, Motion::Lines(1)),
            (Key::Letter('p'), _) => self.move_in(Files, Motion::Lines(-1)),
            (Key::Letter('['), _) => self.move_in(Turns, Motion::Lines(1)),
            (Key::Letter(']'), _) => self.move_in(Turns, Motion::Lines(-1)),
            (Key::Letter('u'), Files | Diff) if self.shown.file.is_none() => {}
            (Key::Letter('u'), Files | Diff) => self.propose(self.shown.clone()),
            (Key::Letter('u' | 'U'), _) => self.propose(Target {
                turn: self.turn(),
                file: None,
            }),
            (Key::Letter('?'), _) => self.tell("Keys", help()),
            (Key::Letter('q'), _) => self.has_quit = true,
            _ => {}
        }
    }

    /// Returns the dialog, unless the key closes it. Only `y` agrees, and only once the list shows.
    fn answer(&mut self, mut dialog: Dialog, key: Key) -> Option<Dialog> {
        match key {
            Key::Move(motion) => dialog.body.scroll(motion),
            Key::Letter(' ') => dialog.body.scroll(Motion::HalfPages(2)),
            Key::Letter('b') => dialog.body.scroll(Motion::HalfPages(-2)),
            _ => {}
        }
        dialog.stage = match (dialog.stage, key) {
            (Stage::Asking(proposal), Key::Letter('y' | 'Y')) => {
                self.jobs.push(Job::Revert(proposal));
                dialog.body = note("Reverting…");
                Stage::Reverting
            }
            (Stage::Reverting, _) => Stage::Reverting,
            (_, Key::Back | Key::Enter | Key::Letter('n' | 'N' | 'q' | '?')) => return None,
            (stage, _) => stage,
        };
        Some(dialog)
    }

    fn move_in(&mut self, pane: Pane, motion: Motion) {
        let files = self.files.as_ref().map_or(0, |files| files.len());
        let (cursor, last) = match pane {
            Pane::Turns => (&mut self.turn_cursor, self.turns.len()),
            Pane::Files => (&mut self.file_cursor, files.saturating_sub(1)),
            Pane::Commands => return self.commands.scroll(motion),
            Pane::Diff => return self.diff.scroll(motion),
        };
        cursor.row = motion.apply(cursor.row, cursor.page, last);
        self.load_selection();
    }

    /// Empties the panes that no longer go with the cursors, and asks for their content.
    fn load_selection(&mut self) {
        if self.shown.turn != self.turn() {
            self.files = None;
            self.file_cursor = Cursor::default();
            self.commands = note("Loading…");
        }
        let selected = Target {
            turn: self.turn(),
            file: self.file().map(File::key),
        };
        if self.shown != selected {
            self.diff = note("Loading…");
            self.counts = None;
            self.jobs.push(Job::Show(selected.clone()));
            self.shown = selected;
        }
    }

    fn propose(&mut self, target: Target) {
        let title = match (target.file.is_some(), target.turn) {
            (true, Some(number)) => format!("Revert what turn {number} did to this file?"),
            (true, None) => "Revert what the whole run did to this file?".into(),
            (false, Some(number)) => format!("Revert turn {number}?"),
            (false, None) => "Revert the whole run?".into(),
        };
        self.jobs.push(Job::Propose(target.clone()));
        self.dialog = Some(Dialog {
            title,
            body: note("Comparing…"),
            stage: Stage::Planning(target),
        });
    }

    fn tell(&mut self, title: &str, lines: Vec<Line>) {
        self.dialog = Some(Dialog {
            title: title.into(),
            body: TextView::new(lines),
            stage: Stage::Telling,
        });
    }

    fn tell_error(&mut self, error: &anyhow::Error) {
        let message = text::show(format_args!("{error:#}"));
        self.tell("Cannot revert", vec![Line::new(message, RED)]);
    }

    fn is_planning(&self, target: &Target) -> bool {
        matches!(self.stage(), Some(Stage::Planning(planned)) if planned == target)
    }

    /// An update for a selection that the user has left is dropped.
    pub fn update(&mut self, update: Update) {
        match update {
            Update::Turns(turns, is_live) => {
                let selected = self.turn();
                self.is_live = is_live;
                self.turns = turns.into_iter().rev().collect();
                let position = self.turns.iter().position(|it| Some(it.number) == selected);
                self.turn_cursor.row = position.map_or(0, |position| position + 1);
                self.load_selection();
            }
            Update::Files(turn, files) if turn == self.shown.turn => self.set_files(files),
            Update::Diff(target, diff) if target == self.shown => {
                self.diff.replace(diff.lines);
                self.counts = diff.counts;
            }
            Update::Commands(turn, mut lines) if turn == self.shown.turn => {
                if lines.is_empty() {
                    lines.push(Line::new("The agent started no command.", DIM));
                }
                self.commands.replace(lines);
            }
            Update::Failed(turn, line) if turn == self.shown.turn => {
                self.commands.replace(Vec::new());
                self.diff.replace(vec![line]);
            }
            Update::Proposed(target, proposed) if self.is_planning(&target) => {
                match (proposed, &mut self.dialog) {
                    (Ok((proposal, lines)), Some(dialog)) if proposal.has_work => {
                        dialog.body = TextView::new(lines);
                        dialog.stage = Stage::Asking(proposal);
                    }
                    (Ok((_, lines)), _) => self.tell("Nothing to revert", lines),
                    (Err(error), _) => self.tell_error(&error),
                }
            }
            Update::Progress(done, all) => {
                if let Some(dialog) = &mut self.dialog {
                    dialog.body = note(&format!("Reverting: {done} of {all} files"));
                }
            }
            Update::Reverted(Ok(outcome)) => {
                let title = if outcome.is_complete {
                    "Reverted"
                } else {
                    "Partly reverted"
                };
                self.results.push(outcome.summary);
                self.tell(title, outcome.lines);
            }
            Update::Reverted(Err(error)) => self.tell_error(&error),
            _ => {}
        }
    }

    /// The cursor stays on its file, wherever that is in the new list.
    fn set_files(&mut self, files: Arc<Vec<File>>) {
        let key = self.shown.file.as_ref();
        let found = key.and_then(|key| files.iter().position(|file| file.is(key)));
        let nearest = self.file_cursor.row.min(files.len().saturating_sub(1));
        self.file_cursor.row = found.unwrap_or(nearest);
        self.files = Some(files);
        self.load_selection();
        if self.file().is_none() {
            self.diff = note(match self.turns.is_empty() {
                true => "No turn has changed a file yet.",
                false => "There is no file to show.",
            });
        }
    }
}

fn note(text: &str) -> TextView {
    TextView::new(vec![Line::new(text, DIM)])
}

fn help() -> Vec<Line> {
    let marks = [
        ("", ""),
        ("!", "the file later runs outside guard"),
        ("A M D R", "added, modified, deleted, renamed"),
    ];
    let line = |(keys, what): (&str, &str)| Line::new(what, PLAIN).after(format!("{keys:20}"));
    HELP.into_iter().chain(marks).map(line).collect()
}
