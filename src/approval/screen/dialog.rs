//! What keys do to a question.

use std::time::{Duration, Instant};

use super::Key;
use crate::approval::control::protocol::MAX_MESSAGE;
use crate::approval::queue::refusal;
use crate::gateway::{Answer, By, Lifetime};

/// How long the keyboard must rest, with the question on the screen, before a key counts.
const QUIET: Duration = Duration::from_millis(500);
/// A key that another follows this soon was the first letter of something meant for the agent.
const ANSWER_DELAY: Duration = Duration::from_millis(150);
const PAGE: usize = 5;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum View {
    Keys,
    Choices,
    Message(String),
}

pub struct Dialog {
    pub(super) view: View,
    pub(super) choice: usize,
    choices: usize,
    pub offers_stand_ins: bool,
    /// The first line in sight, once the user has asked for the text in full.
    pub(super) scroll: Option<usize>,
    /// A key came too soon to count.
    pub(super) was_too_soon: bool,
    quiet_since: Instant,
    /// The last key was meant for the question, so the next needs no pause.
    is_engaged: bool,
    chosen: Option<(Answer, Instant)>,
}

impl Dialog {
    pub fn new(choices: usize, now: Instant) -> Self {
        Self {
            view: View::Keys,
            choice: 0,
            choices,
            offers_stand_ins: false,
            scroll: None,
            was_too_soon: false,
            quiet_since: now,
            is_engaged: false,
            chosen: None,
        }
    }

    /// The question has only now reached the screen.
    pub fn restart_quiet(&mut self, now: Instant) {
        self.quiet_since = now;
    }

    /// Takes the keys of one read.
    pub fn press(&mut self, keys: &[Key], now: Instant) {
        for &key in keys {
            let is_deliberate =
                self.is_engaged || (keys.len() == 1 && now >= self.quiet_since + QUIET);
            self.quiet_since = now;
            if self.chosen.is_some() && matches!(key, Key::Typed('\r' | '\n')) {
                continue;
            }
            let is_deliberate = self.chosen.take().is_none() && is_deliberate;
            self.was_too_soon = false;
            self.is_engaged = if matches!(self.view, View::Message(_)) {
                self.edit(key, now);
                true
            } else if self.browse(key) {
                self.view == View::Choices
            } else if is_deliberate && self.command(key, now) {
                true
            } else {
                // What stray typing has selected must not widen a later answer.
                (self.view, self.choice, self.was_too_soon) = (View::Keys, 0, true);
                false
            };
        }
    }

    /// When `answer` may have something.
    pub fn deadline(&self) -> Option<Instant> {
        self.chosen.as_ref().map(|(_, time)| *time)
    }

    pub fn answer(&mut self, now: Instant) -> Option<Answer> {
        self.chosen
            .take_if(|(_, time)| *time <= now)
            .map(|(answer, _)| answer)
    }

    /// The keys that only move about.
    fn browse(&mut self, key: Key) -> bool {
        let (last, is_choosing) = (self.choices.saturating_sub(1), self.view == View::Choices);
        match key {
            Key::Up if is_choosing => self.choice = self.choice.saturating_sub(1),
            Key::Down if is_choosing => self.choice = last.min(self.choice + 1),
            Key::Typed('s') if is_choosing => self.choice = (self.choice + 1) % (last + 1),
            Key::Typed(digit @ '1'..='9') if is_choosing => {
                self.choice = last.min(digit as usize - '1' as usize)
            }
            Key::Up => self.scroll = self.scroll.and_then(|line| line.checked_sub(1)),
            Key::Down => self.scroll = Some(self.scroll.map_or(0, |line| line + 1)),
            Key::PageUp => self.scroll = self.scroll.and_then(|line| line.checked_sub(PAGE)),
            Key::PageDown => self.scroll = Some(self.scroll.map_or(0, |line| line + PAGE)),
            _ => return false,
        }
        true
    }

    fn command(&mut self, key: Key, now: Instant) -> bool {
        let mut choose = |allow, lifetime| {
            let scope = if lifetime == Lifetime::Once {
                0
            } else {
                self.choice
            };
            self.chosen = Some((
                Answer {
                    allow,
                    lifetime,
                    scope,
                    message: None,
                    by: By::User,
                },
                now + ANSWER_DELAY,
            ));
        };
        match key {
            Key::Typed(capital @ 'A'..='Z') => {
                return self.command(Key::Typed(capital.to_ascii_lowercase()), now);
            }
            Key::Typed('y') => choose(true, Lifetime::Once),
            Key::Typed('r') => choose(true, Lifetime::Run),
            Key::Typed('a') => choose(true, Lifetime::Always),
            Key::Typed('n') => choose(false, Lifetime::Once),
            Key::Typed('v') => choose(false, Lifetime::Always),
            Key::Typed('t') if self.offers_stand_ins => {
                self.chosen = Some((refusal(By::StandIns), now + ANSWER_DELAY))
            }
            Key::Typed('m') => self.view = View::Message(String::new()),
            Key::Typed('s') => self.view = View::Choices,
            Key::Typed('\r' | '\n') if self.view == View::Choices => self.view = View::Keys,
            Key::Escape if self.view == View::Choices => (self.view, self.choice) = (View::Keys, 0),
            _ => return false,
        }
        true
    }

    fn edit(&mut self, key: Key, now: Instant) {
        let View::Message(text) = &mut self.view else {
            return;
        };
        match key {
            Key::Escape => self.view = View::Keys,
            Key::Typed('\r' | '\n') => {
                let message = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
                let answer = Answer {
                    message,
                    ..refusal(By::User)
                };
                self.chosen = Some((answer, now));
            }
            Key::Typed('\x7f' | '\x08') => _ = text.pop(),
            Key::Typed('\x15') => text.clear(),
            Key::Typed('\x17') => {
                text.truncate(text.trim_end().rfind(' ').map_or(0, |space| space + 1))
            }
            Key::Typed(c) | Key::Pasted(c) if text.chars().count() < MAX_MESSAGE => {
                text.extend(if c.is_whitespace() {
                    Some(' ')
                } else {
                    Some(c).filter(|c| !c.is_control())
                });
            }
            _ => {}
        }
    }
}
