//! What each key means.

use std::time::Instant;

use nix::poll::PollTimeout;

use crate::approval::screen::{self, Keyboard};

/// No sequence that has a meaning here is longer.
const LONGEST: usize = 8;

pub const HELP: [(&str, &str); 14] = [
    ("↑ ↓  k j", "move, or scroll"),
    ("← →  h l", "from turns to files to the diff, and back"),
    ("Enter  Esc", "forwards and back, like → and ←"),
    ("Tab  Shift-Tab", "the next or the previous pane"),
    ("c", "the turn's commands"),
    (
        "Space b  PgDn PgUp",
        "a page down or up; Space and b page the diff",
    ),
    ("Ctrl-D Ctrl-U", "half a page down or up"),
    ("g G  Home End", "the first or the last line"),
    ("n p", "the next or the previous file"),
    ("[ ]", "the earlier or the later turn"),
    ("u", "revert the selected file or turn, after a question"),
    ("U", "revert the turn, from any pane"),
    ("Ctrl-L Ctrl-Z", "draw again; suspend"),
    ("q", "quit"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Move(Motion),
    Left,
    Right,
    Enter,
    Back,
    NextPane,
    PreviousPane,
    Interrupt,
    Suspend,
    Redraw,
    Letter(char),
}

/// Positive is downwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Lines(isize),
    HalfPages(isize),
}

impl Motion {
    /// Where it leads from `position`, where a page has `page` lines.
    pub fn apply(self, position: usize, page: usize, last: usize) -> usize {
        let lines = match self {
            Self::Lines(lines) => lines,
            Self::HalfPages(halves) => halves * (page as isize / 2).max(1),
        };
        position.saturating_add_signed(lines).min(last)
    }
}

/// Pasted text is dropped: it must not revert anything.
#[derive(Default)]
pub struct Keys {
    keyboard: Keyboard,
    /// The bytes since the last key, for the keys that `keyboard` has no name for.
    sequence: Vec<u8>,
}

impl Keys {
    /// How long to wait before `decode` is called even without input.
    pub fn timeout(&self) -> PollTimeout {
        self.keyboard.deadline().map_or(PollTimeout::NONE, |end| {
            let rest = end.saturating_duration_since(Instant::now());
            PollTimeout::from(rest.as_millis() as u16 + 1)
        })
    }

    pub fn decode(&mut self, input: &[u8]) -> Vec<Key> {
        let now = Instant::now();
        let mut keys = Vec::from_iter(self.keyboard.expire(now).and_then(|key| self.meaning(key)));
        for &byte in input {
            if byte == 0x1b || self.sequence.len() == LONGEST {
                self.sequence.clear();
            }
            self.sequence.push(byte);
            for key in self.keyboard.sort(&[byte], true, now, &mut Vec::new()) {
                keys.extend(self.meaning(key));
            }
        }
        keys
    }

    fn meaning(&self, key: screen::Key) -> Option<Key> {
        use screen::Key::{Down, Escape, Other, PageDown, PageUp, Typed, Up};
        Some(match (key, self.sequence.get(2..).unwrap_or_default()) {
            (Up | Typed('k'), _) => Key::Move(Motion::Lines(-1)),
            (Down | Typed('j'), _) => Key::Move(Motion::Lines(1)),
            (PageUp | Typed('\x02'), _) => Key::Move(Motion::HalfPages(-2)),
            (PageDown | Typed('\x06'), _) => Key::Move(Motion::HalfPages(2)),
            (Typed('\x15'), _) => Key::Move(Motion::HalfPages(-1)),
            (Typed('\x04'), _) => Key::Move(Motion::HalfPages(1)),
            (Typed('g'), _) | (Other, b"H" | b"1~" | b"7~") => Key::Move(Motion::Lines(isize::MIN)),
            (Typed('G'), _) | (Other, b"F" | b"4~" | b"8~") => Key::Move(Motion::Lines(isize::MAX)),
            (Typed('h'), _) | (Other, b"D") => Key::Left,
            (Typed('l'), _) | (Other, b"C") => Key::Right,
            (Typed('\r' | '\n'), _) => Key::Enter,
            (Escape, _) => Key::Back,
            (Typed('\t'), _) => Key::NextPane,
            (Other, b"Z") => Key::PreviousPane,
            (Typed('\x03'), _) => Key::Interrupt,
            (Typed('\x1a'), _) => Key::Suspend,
            (Typed('\x0c'), _) => Key::Redraw,
            (Typed(letter), _) => Key::Letter(letter),
            _ => return None,
        })
    }
}
