//! The screen while a question has it.

use anstyle::Style;

use super::wrap::cut;
use super::{AgentScreen, INTERRUPT_SEQUENCE, Size};
use crate::text::escape;

/// Ends printing, which hides what follows, and hides the cursor. Pastes are marked, so that none
/// passes for a key.
const PREPARE: &[u8] = b"\x1b[4i\x1b[?25l\x1b[?2004h";
const UNPREPARE: &[u8] = b"\x1b[m\x1b[?2004l\x1b[?25h";

/// How a question gets its room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// On the alternate screen, so that the terminal itself keeps the main screen and its
    /// scrollback.
    Aside,
    /// Over an agent on the alternate screen, which is drawn again from the model.
    Over,
    /// Below the cursor: the terminal has no alternate screen, or a pager may be using it.
    Below,
    /// As plain lines, for a terminal that knows no escape sequences.
    Plain,
}

pub struct Overlay {
    placement: Placement,
    /// What the agent had on the screen. It stays in sight, but dim, so that it cannot pass for the
    /// question.
    backdrop: Vec<String>,
    drawn: Vec<String>,
    size: Option<Size>,
}

impl Overlay {
    pub fn take(placement: Placement, agent: &mut AgentScreen, out: &mut Vec<u8>) -> Self {
        let mut backdrop = Vec::new();
        match placement {
            Placement::Plain => out.extend(b"\r\n"),
            Placement::Below => {
                out.extend([INTERRUPT_SEQUENCE, b"\x1b7"].concat());
                agent.modes.suspend(out);
                out.extend([b"\x1b8", PREPARE].concat());
            }
            Placement::Aside | Placement::Over => {
                out.extend([INTERRUPT_SEQUENCE, b"\x1b[4i"].concat());
                if placement == Placement::Aside {
                    out.extend(b"\x1b[?1049h");
                }
                agent.modes.suspend(out);
                out.extend(PREPARE);
                backdrop = agent.text();
            }
        }
        Self {
            placement,
            backdrop,
            drawn: Vec::new(),
            size: None,
        }
    }

    /// How many lines a question may take on a screen of this size.
    pub fn room(&self, size: Size) -> Size {
        Size {
            rows: size.rows - usize::from(self.placement == Placement::Below && size.rows > 1),
            ..size
        }
    }

    pub fn draw(&mut self, question: Vec<String>, size: Size, out: &mut Vec<u8>) {
        let is_fresh = self.size.replace(size) != Some(size);
        match self.placement {
            Placement::Aside | Placement::Over => self.draw_screen(question, size, is_fresh, out),
            _ if question == self.drawn && !is_fresh => {}
            Placement::Below => self.draw_below(question, out),
            Placement::Plain => self.draw_plain(question, out),
        }
    }

    fn draw_screen(
        &mut self,
        question: Vec<String>,
        size: Size,
        is_fresh: bool,
        out: &mut Vec<u8>,
    ) {
        if is_fresh {
            out.extend(b"\x1b[2J");
            self.drawn.clear();
        }
        let (dim, backdrop) = (
            Style::new().dimmed(),
            squeeze(&self.backdrop, size.rows.saturating_sub(question.len() + 1)),
        );
        let above = backdrop.len();
        let backdrop = backdrop
            .into_iter()
            .map(|row| format!("{dim}{}{dim:#}", cut(&escape(row), size.columns)));
        let lines: Vec<_> = backdrop
            .chain((above > 0).then(String::new))
            .chain(question)
            .collect();
        for row in (0..lines.len().max(self.drawn.len()))
            .filter(|&row| lines.get(row) != self.drawn.get(row))
        {
            let line = lines.get(row).map_or("", String::as_str);
            out.extend(format!("\x1b[{}H\x1b[2K{line}", row + 1).bytes());
        }
        self.drawn = lines;
    }

    /// Between drawings the cursor is where the agent left it.
    fn draw_below(&mut self, question: Vec<String>, out: &mut Vec<u8>) {
        // Scrolls as far as needed first, since a saved position does not scroll with its line.
        let rows = question.len();
        let feeds = "\n".repeat(rows);
        let text = question.join("\r\n");
        out.extend(format!("{feeds}\x1b[{rows}A\x1b7\r\n\x1b[m\x1b[J{text}\x1b8").bytes());
        self.drawn = question;
    }

    fn draw_plain(&mut self, question: Vec<String>, out: &mut Vec<u8>) {
        let text = match (question.split_last(), self.drawn.split_last()) {
            (Some((new, above)), Some((old, drawn))) if above == drawn => {
                format!("\r{:1$}\r{new}", "", old.len())
            }
            (_, Some(_)) => format!("\r\n{}", question.join("\r\n")),
            (_, None) => question.join("\r\n"),
        };
        out.extend(text.bytes());
        self.drawn = question;
    }

    pub fn give_back(self, agent: &mut AgentScreen, out: &mut Vec<u8>) {
        match self.placement {
            Placement::Plain => return out.extend(b"\r\n"),
            Placement::Below => {
                out.extend([b"\x1b7\r\x1b[B\x1b[J", UNPREPARE].concat());
                agent.modes.resume(out);
                out.extend(b"\x1b8");
            }
            Placement::Aside => {
                out.extend([UNPREPARE, b"\x1b[2J"].concat());
                agent.modes.resume(out);
                out.extend(b"\x1b[?1049l");
            }
            Placement::Over => {
                out.extend(UNPREPARE);
                agent.repaint(out);
            }
        }
        out.extend(agent.unfinished());
    }
}

/// At most `room` of `rows`. Repeated blank rows go first, since an interface keeps its talk above
/// a gap; then the top.
fn squeeze(rows: &[String], room: usize) -> Vec<&str> {
    let (mut kept, mut excess) = (Vec::<&str>::new(), rows.len().saturating_sub(room));
    for row in rows {
        if excess > 0
            && row.trim().is_empty()
            && kept.last().is_none_or(|last| last.trim().is_empty())
        {
            excess -= 1;
        } else {
            kept.push(row);
        }
    }
    kept.split_off(excess)
}
