//! Follows the agent's output, to know what is on its screen and which modes it has set.

use super::emulator::{Emulator, Size};
use super::modes::Modes;
use super::sequence::{INTERRUPT_SEQUENCE, Scanner, Token};

/// The state that the agent's output has put the terminal in.
pub struct AgentScreen {
    size: Size,
    scanner: Scanner,
    pub(super) modes: Modes,
    emulator: Emulator,
    /// The beginning of a character that the output stopped in.
    character: Vec<u8>,
}

impl AgentScreen {
    pub fn new(size: Size) -> Self {
        Self {
            size,
            scanner: Scanner::default(),
            modes: Modes::default(),
            emulator: Emulator::new(size, false),
            character: Vec::new(),
        }
    }

    /// Takes note of output on its way to the terminal.
    pub fn follow(&mut self, output: &[u8]) {
        self.scanner.feed_output(output, |token| {
            let was_alternate = self.modes.is_alternate();
            self.modes.follow(token);
            if self.modes.is_alternate() != was_alternate {
                self.emulator = Emulator::new(self.size, !was_alternate);
            }
            match token {
                Token::Text(text) => self.emulator.push(text),
                Token::String(string) if is_drawn(string) => self.emulator.mark_inexact(),
                Token::String(_) => {}
                Token::Escape(sequence) | Token::Control(sequence) => {
                    self.emulator.push(sequence);
                    if self.modes.confuses_emulator() {
                        self.emulator.mark_inexact();
                    }
                }
            }
        });
        let character = &mut self.character;
        character.extend(&output[output.len().saturating_sub(3)..]);
        let start = character
            .iter()
            .rposition(|&byte| byte >= 0xc0)
            .unwrap_or(character.len());
        let is_cut =
            str::from_utf8(&character[start..]).is_err_and(|error| error.error_len().is_none());
        character.drain(
            ..if is_cut && self.scanner.unfinished().is_empty() {
                start
            } else {
                character.len()
            },
        );
    }

    /// Whether this is a good moment to interrupt: between characters, sequences and frames.
    pub fn is_at_rest(&self) -> bool {
        self.unfinished().is_empty() && !self.modes.is_within_frame()
    }

    pub fn is_alternate(&self) -> bool {
        self.modes.is_alternate()
    }

    pub(super) fn unfinished(&self) -> &[u8] {
        if self.character.is_empty() {
            self.scanner.unfinished()
        } else {
            &self.character
        }
    }

    pub fn resize(&mut self, size: Size) {
        if size != self.size {
            self.size = size;
            self.modes.resized();
            self.emulator.resize(size);
        }
    }

    pub fn has_work(&self) -> bool {
        self.emulator.has_work()
    }

    /// For an idle moment. It keeps the wait for a question short.
    pub fn work_a_little(&mut self) {
        self.emulator.work_a_little();
    }

    /// Whether the screen that is given back may lack details, such as links, which only the agent
    /// can draw again.
    pub fn needs_repaint(&self) -> bool {
        self.is_alternate() && !self.emulator.is_exact()
    }

    /// The screen's plain text, down to its last line that is not empty.
    pub(super) fn text(&mut self) -> Vec<String> {
        let mut rows: Vec<_> = self.emulator.catch_up().rows(0, u16::MAX).collect();
        rows.truncate(
            rows.iter()
                .rposition(|row| !row.trim().is_empty())
                .map_or(0, |last| last + 1),
        );
        rows
    }

    /// Draws the alternate screen again, and puts the agent's modes back.
    pub(super) fn repaint(&mut self, out: &mut Vec<u8>) {
        let screen = self.emulator.catch_up();
        out.extend(screen.contents_formatted().bytes());
        self.modes.resume(out);
        // Margins and origin mode have sent the cursor home.
        match (self.modes.origin(), screen.cursor_position()) {
            (0, _) if !self.modes.confuses_emulator() => {
                out.extend(screen.cursor_state_formatted().bytes())
            }
            (top, (row, column)) => {
                out.extend(format!("\x1b[{};{}H", row.saturating_sub(top) + 1, column + 1).bytes())
            }
        }
        out.extend(screen.attributes_formatted().bytes());
    }

    /// What makes the terminal usable after the agent has ended, if it did not see to that itself.
    pub fn tidy_up(&self) -> Vec<u8> {
        let mut out = if self.scanner.unfinished().is_empty() {
            Vec::new()
        } else {
            INTERRUPT_SEQUENCE.to_vec()
        };
        self.modes.tidy_up(&mut out);
        out
    }
}

/// Whether a string is a link, sized text or an image.
fn is_drawn(string: &[u8]) -> bool {
    match &string[1..] {
        [b']', b'8', b';', target @ ..] => target.len() > b";\x1b\\".len(),
        [b'P', b'0'..=b'9' | b';' | b'q', ..] => true,
        rest => [&b"]66;"[..], b"]1337;File", b"_G"]
            .iter()
            .any(|prefix| rest.starts_with(prefix)),
    }
}
