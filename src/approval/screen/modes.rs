//! The modes that the agent has switched its terminal to, so that they can be undone and redone.

use std::collections::BTreeMap;

use super::sequence::{Token, numbers};

const ORIGIN: u16 = 6;
const AUTOWRAP: u16 = 7;
const CURSOR: u16 = 25;
const SIDE_MARGINS: u16 = 69;
const SYNCHRONIZED: u16 = 2026;
/// A terminal has one of these at a time, and switching any off ends the reports.
const MOUSE: [u16; 4] = [9, 1000, 1002, 1003];
/// Also: cursor keys, reverse video, focus, mouse encodings, paste, theme and size reports,
/// Windows' key events.
const OTHERS: [u16; 16] = [
    ORIGIN,
    AUTOWRAP,
    CURSOR,
    SIDE_MARGINS,
    SYNCHRONIZED,
    1,
    5,
    1004,
    1005,
    1006,
    1015,
    1016,
    2004,
    2031,
    2048,
    9001,
];
const ALTERNATE_SCREENS: [u16; 3] = [47, 1047, 1049];
const MAX_COLOURS: usize = 300;

#[derive(Default)]
pub struct Modes {
    /// The private modes that differ from a terminal's defaults, in the order in which they were
    /// switched.
    switched: Vec<u16>,
    /// The mode by which the alternate screen was entered.
    alternate: Option<u16>,
    /// For the main and the alternate screen: entries on the stack of kitty keyboard flags, and
    /// whether flags are set.
    kitty: [(u16, bool); 2],
    modify_other_keys: u16,
    keypad: bool,
    insert: bool,
    region: Option<(u16, u16)>,
    /// The character set G0, unless it is ASCII.
    charset: Option<u8>,
    /// The latest change to each colour of the palette.
    colours: BTreeMap<Vec<u16>, Vec<u8>>,
}

impl Modes {
    pub fn is_alternate(&self) -> bool {
        self.alternate.is_some()
    }

    pub fn is_within_frame(&self) -> bool {
        self.switched.contains(&SYNCHRONIZED)
    }

    /// Whether text lands where the screen model does not expect it.
    pub fn confuses_emulator(&self) -> bool {
        self.insert
            || self.charset.is_some()
            || self
                .switched
                .iter()
                .any(|it| [AUTOWRAP, SIDE_MARGINS].contains(it))
    }

    /// The row that the agent's cursor addresses count from.
    pub fn origin(&self) -> u16 {
        self.region
            .filter(|_| self.switched.contains(&ORIGIN))
            .map_or(0, |(top, _)| top.saturating_sub(1))
    }

    pub fn resized(&mut self) {
        self.region = None;
    }

    pub fn follow(&mut self, token: Token) {
        match token {
            Token::Text(_) => {}
            Token::Escape(sequence) => self.follow_escape(sequence),
            Token::Control(sequence) => self.follow_control(sequence),
            Token::String(sequence) => self.follow_string(sequence),
        }
    }

    fn follow_escape(&mut self, sequence: &[u8]) {
        match sequence[1..] {
            [b'c'] => *self = Self::default(),
            [final_byte @ (b'=' | b'>')] => self.keypad = final_byte == b'=',
            [b'(', charset] => self.charset = (charset != b'B').then_some(charset),
            _ => {}
        }
    }

    fn follow_control(&mut self, sequence: &[u8]) {
        let kitty = &mut self.kitty[usize::from(self.alternate.is_some())];
        let first = |parameters| numbers(parameters).next().unwrap_or(0);
        match &sequence[2..] {
            [b'?', modes @ .., end @ (b'h' | b'l')] => {
                numbers(modes).for_each(|mode| self.switch(mode, *end == b'h'))
            }
            [b'4', end @ (b'h' | b'l')] => self.insert = *end == b'h',
            [b'>', .., b'u'] => kitty.0 = kitty.0.saturating_add(1),
            [b'<', count @ .., b'u'] => kitty.0 = kitty.0.saturating_sub(first(count).max(1)),
            [b'=', flags @ .., b'u'] if kitty.0 == 0 => kitty.1 = first(flags) != 0,
            [b'>', setting @ .., b'm' | b'n'] if setting.is_empty() || first(setting) == 4 => {
                self.modify_other_keys = numbers(setting).nth(1).unwrap_or(0);
            }
            [rows @ .., b'r'] if rows.iter().all(|byte| matches!(byte, b'0'..=b'9' | b';')) => {
                self.region = Some((first(rows), numbers(rows).nth(1).unwrap_or(0)))
                    .filter(|&rows| rows != (0, 0));
            }
            b"!p" => {
                (self.insert, self.keypad, self.region, self.charset) = Default::default();
                self.switched
                    .retain(|mode| ![1, ORIGIN, AUTOWRAP, CURSOR].contains(mode));
            }
            _ => {}
        }
    }

    /// With the text and its background in one colour, a question could not be read.
    fn follow_string(&mut self, sequence: &[u8]) {
        let Some(body) = sequence
            .strip_prefix(b"\x1b]")
            .filter(|body| !body.contains(&b'?'))
        else {
            return;
        };
        let mut numbers = numbers(body);
        let key = match numbers.next().unwrap_or(0) {
            4 => vec![4, numbers.next().unwrap_or(0) % 256],
            command @ (10 | 11) => vec![command],
            104 => return self.colours.retain(|key, _| key[0] != 4),
            reset @ (110 | 111) => return self.colours.retain(|key, _| key[0] != reset - 100),
            _ => return,
        };
        if self.colours.len() < MAX_COLOURS {
            self.colours.insert(
                key,
                if sequence.len() <= 8192 {
                    sequence.to_vec()
                } else {
                    Vec::new()
                },
            );
        }
    }

    fn switch(&mut self, mode: u16, on: bool) {
        if ALTERNATE_SCREENS.contains(&mode) {
            self.alternate = on.then_some(mode);
        } else if MOUSE.contains(&mode) || OTHERS.contains(&mode) {
            let ends_mouse = !on && MOUSE.contains(&mode);
            self.switched
                .retain(|other| *other != mode && !(ends_mouse && MOUSE.contains(other)));
            self.switched
                .extend((on != is_on_by_default(mode)).then_some(mode));
        }
    }

    /// Sets the agent's modes aside. This may move the cursor.
    pub fn suspend(&self, out: &mut Vec<u8>) {
        if self.has_kitty_flags() {
            out.extend(b"\x1b[>0u");
        }
        self.undo(out, |_| true);
        if !self.colours.is_empty() {
            out.extend(b"\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\");
        }
        // Whether or not they were seen: a terminal may know other spellings, such as 8-bit
        // controls.
        out.extend(b"\x1b[?2026l\x1b[?6l\x1b[r\x1b[4l\x1b(B\x0f\x1b[m");
    }

    /// Reverses `suspend`, on the same screen. This may move the cursor.
    pub fn resume(&self, out: &mut Vec<u8>) {
        if self.has_kitty_flags() {
            out.extend(b"\x1b[<u");
        }
        match self.region {
            Some((top, 0)) => out.extend(format!("\x1b[{top}r").bytes()),
            Some((top, bottom)) => out.extend(format!("\x1b[{top};{bottom}r").bytes()),
            None => {}
        }
        for &mode in &self.switched {
            write_mode(out, mode, !is_on_by_default(mode));
        }
        if self.modify_other_keys != 0 {
            out.extend(format!("\x1b[>4;{}m", self.modify_other_keys).bytes());
        }
        if self.keypad {
            out.extend(b"\x1b=");
        }
        if self.insert {
            out.extend(b"\x1b[4h");
        }
        if let Some(charset) = self.charset {
            out.extend([0x1b, b'(', charset]);
        }
        out.extend(self.colours.values().flatten());
    }

    /// Undoes what an agent has left on at its end, as when it was killed. Nothing, for one that
    /// tidied up.
    pub fn tidy_up(&self, out: &mut Vec<u8>) {
        if let Some(mode) = self.alternate {
            clear_kitty(out, self.kitty[1]);
            write_mode(out, mode, false);
        }
        clear_kitty(out, self.kitty[0]);
        self.undo(out, |mode| mode != ORIGIN);
        if self.region.is_some() || self.switched.contains(&ORIGIN) {
            out.extend(b"\x1b7\x1b[?6l\x1b[r\x1b8");
        }
        if self.insert {
            out.extend(b"\x1b[4l");
        }
        if self.charset.is_some() {
            out.extend(b"\x1b(B");
        }
    }

    fn undo(&self, out: &mut Vec<u8>, is_wanted: impl Fn(u16) -> bool) {
        for &mode in self.switched.iter().rev().filter(|&&mode| is_wanted(mode)) {
            write_mode(out, mode, is_on_by_default(mode));
        }
        if self.modify_other_keys != 0 {
            out.extend(b"\x1b[>4;0m");
        }
        if self.keypad {
            out.extend(b"\x1b>");
        }
    }

    fn has_kitty_flags(&self) -> bool {
        self.kitty != [(0, false); 2]
    }
}

fn is_on_by_default(mode: u16) -> bool {
    mode == AUTOWRAP || mode == CURSOR
}

fn write_mode(out: &mut Vec<u8>, mode: u16, on: bool) {
    out.extend(format!("\x1b[?{mode}{}", if on { 'h' } else { 'l' }).bytes());
}

fn clear_kitty(out: &mut Vec<u8>, (depth, is_set): (u16, bool)) {
    if depth > 0 {
        out.extend(format!("\x1b[<{depth}u").bytes());
    }
    if is_set {
        out.extend(b"\x1b[=0u");
    }
}
