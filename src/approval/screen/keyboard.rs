//! Sorts the terminal's input into keys for a question and bytes for the agent.

use std::time::{Duration, Instant};

use super::sequence::{ESC, Scanner, Token};

/// An `ESC` that nothing follows for this long is the Escape key.
const ESCAPE_TIME: Duration = Duration::from_millis(100);
/// A sequence or a paste that stays unfinished for this long will not be finished.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Typed(char),
    Pasted(char),
    Escape,
    Up,
    Down,
    PageUp,
    PageDown,
    Other,
}

#[derive(Default)]
pub struct Keyboard {
    scanner: Scanner,
    is_pasting: bool,
    /// Bytes that belong to the sequence before them: the key after `ESC O`, or the rest of an old
    /// mouse report.
    owed: usize,
    follows_shift: bool,
    character: Vec<u8>,
    /// A sequence or a paste goes to whoever had the keyboard when it began.
    is_for_question: bool,
    /// When the unfinished sequence began, or the paste last went on.
    since: Option<Instant>,
    /// The user has pressed Enter for the agent.
    has_enter: bool,
}

impl Keyboard {
    /// Returns the keys for the question, if one is `asking`.
    pub fn sort(
        &mut self,
        input: &[u8],
        asking: bool,
        now: Instant,
        for_agent: &mut Vec<u8>,
    ) -> Vec<Key> {
        let mut keys: Vec<_> = self.expire(now).into_iter().collect();
        for &byte in input {
            let was_at_rest = self.is_at_rest();
            if was_at_rest {
                self.is_for_question = asking;
            }
            if was_at_rest || self.is_pasting {
                self.since = Some(now);
            }
            let mut reply = Vec::new();
            let key = self.decode(byte, &mut reply);
            if self.is_for_question {
                keys.extend(key);
                for_agent.append(&mut reply);
            } else {
                self.has_enter |= matches!(key, Some(Key::Typed('\r' | '\n')));
                for_agent.push(byte);
            }
        }
        keys
    }

    /// Whether the agent has been sent an Enter, outside any paste, since the last call.
    pub fn take_enter(&mut self) -> bool {
        std::mem::take(&mut self.has_enter)
    }

    /// When `expire` has something to say to a question.
    pub fn deadline(&self) -> Option<Instant> {
        self.since
            .filter(|_| self.is_for_question && self.has_lone_escape())
            .map(|since| since + ESCAPE_TIME)
    }

    /// Gives up on what has been unfinished for too long.
    pub fn expire(&mut self, now: Instant) -> Option<Key> {
        let (limit, key) = if self.has_lone_escape() {
            (ESCAPE_TIME, Key::Escape)
        } else {
            (PATIENCE, Key::Other)
        };
        self.since
            .filter(|&since| !self.is_at_rest() && now >= since + limit)?;
        std::mem::take(self).is_for_question.then_some(key)
    }

    fn has_lone_escape(&self) -> bool {
        self.scanner.unfinished() == [ESC] && !self.is_pasting
    }

    fn is_at_rest(&self) -> bool {
        self.scanner.unfinished().is_empty()
            && !self.is_pasting
            && self.owed == 0
            && self.character.is_empty()
    }

    fn decode(&mut self, byte: u8, reply: &mut Vec<u8>) -> Option<Key> {
        if self.owed > 0 {
            self.owed -= 1;
            return std::mem::take(&mut self.follows_shift).then(|| special(&[byte]));
        }
        let (mut key, mut text) = (None, None);
        self.scanner.feed(&[byte], |token| match token {
            Token::Text(_) => text = Some(byte),
            Token::Control(b"\x1b[201~") => (self.is_pasting, key) = (false, Some(Key::Other)),
            _ if self.is_pasting => {}
            Token::Control(b"\x1b[200~") => (self.is_pasting, key) = (true, Some(Key::Other)),
            Token::Control(b"\x1b[M") => self.owed = 3,
            Token::Control([_, _, b'<', .., b'M' | b'm']) => {}
            Token::Control(sequence) if is_report(&sequence[2..]) => reply.extend(sequence),
            Token::Control(sequence) if is_enter(&sequence[2..]) && !self.is_for_question => {
                key = Some(Key::Typed('\r'))
            }
            Token::Control(sequence) => key = Some(special(&sequence[2..])),
            Token::String(string) => reply.extend(string),
            Token::Escape(b"\x1bO") => (self.owed, self.follows_shift) = (1, true),
            Token::Escape(_) => key = Some(Key::Other),
        });
        key.or_else(|| self.compose(text?))
    }

    fn compose(&mut self, byte: u8) -> Option<Key> {
        self.character.push(byte);
        let key = match str::from_utf8(&self.character) {
            Ok(text) => text.chars().next().map(if self.is_pasting {
                Key::Pasted
            } else {
                Key::Typed
            }),
            Err(error) if error.error_len().is_none() => return None,
            Err(_) => Some(Key::Other),
        };
        self.character.clear();
        key
    }
}

/// Whether a control sequence is the terminal's reply to a query, or its news of focus, size or
/// theme.
fn is_report(sequence: &[u8]) -> bool {
    matches!(
        sequence,
        [b'?' | b'>' | b'=', ..] | [.., b'c' | b'R' | b'n' | b't' | b'x' | b'y'] | [b'I' | b'O']
    )
}

/// Whether this is a press of Enter in the kitty keyboard protocol: `CSI code ; modifiers : event u`.
/// With Shift or Alt, agents only begin a new line.
fn is_enter(sequence: &[u8]) -> bool {
    const CODES: [&str; 2] = ["13", "57414"];
    const LOCKS: u32 = 64 | 128;
    let Some(text) = str::from_utf8(sequence)
        .ok()
        .and_then(|text| text.strip_suffix('u'))
    else {
        return false;
    };
    let mut fields = text
        .split(';')
        .map(|field| field.split_once(':').unwrap_or((field, "")));
    let is_enter = fields.next().is_some_and(|(code, _)| CODES.contains(&code));
    let (modifiers, event) = fields.next().unwrap_or_default();
    let held = modifiers.parse::<u32>().unwrap_or(1).saturating_sub(1);
    is_enter && held & !LOCKS == 0 && event != "3"
}

fn special(sequence: &[u8]) -> Key {
    match sequence {
        b"A" => Key::Up,
        b"B" => Key::Down,
        b"5~" => Key::PageUp,
        b"6~" => Key::PageDown,
        _ => Key::Other,
    }
}
