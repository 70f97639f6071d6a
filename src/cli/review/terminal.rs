//! Takes the terminal over, writes what has changed on the screen, and gives the terminal back.

use std::fmt::Write as _;
use std::io::{self, Write};

use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use parking_lot::Mutex;
use ratatui_core::buffer::{Buffer, Cell};
use ratatui_core::layout::Rect;
use ratatui_core::style::{Color, Modifier};

use crate::cli::output::Colours;
use crate::debug::OrLog;
use crate::sys::{signals, terminal};

/// The alternate screen, no cursor, no wrapping at the margin, and marks around a paste.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
const LEAVE: &str = "\x1b[0m\x1b[2J\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";
/// The most rows and columns that are used.
const LARGEST: u16 = 1000;

/// The terminal's own modes, while it is taken over. A panic on any thread needs them.
static SAVED: Mutex<Option<Termios>> = Mutex::new(None);

pub struct Terminal {
    colours: Colours,
    shown: Buffer,
}

impl Terminal {
    pub fn open(colours: Colours) -> anyhow::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
        }));
        let mut terminal = Self {
            colours,
            shown: Buffer::default(),
        };
        terminal.enter()?;
        Ok(terminal)
    }

    /// Can be repeated, after anything else may have used the terminal.
    pub fn enter(&mut self) -> io::Result<()> {
        let present = tcgetattr(io::stdin())?;
        let is_first = SAVED.lock().is_none();
        let mut modes = SAVED.lock().get_or_insert(present).clone();
        cfmakeraw(&mut modes);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &modes)?;
        self.shown = Buffer::default();
        write(if is_first { ENTER } else { "" })
    }

    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        signals::stop_self()?;
        self.enter()
    }

    pub fn show(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let area = match terminal::size(io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
                Rect::new(0, 0, size.ws_col.min(LARGEST), size.ws_row.min(LARGEST))
            }
            _ => Rect::new(0, 0, 80, 24),
        };
        let mut next = Buffer::empty(area);
        draw(&mut next);
        let mut out = String::new();
        if self.shown.area != area {
            self.shown = Buffer::empty(area);
            out += "\x1b[0m\x1b[2J";
        }
        let mut cursor = None;
        let mut style = None;
        for (x, y, cell) in self.shown.diff(&next) {
            if cursor != Some((x, y)) {
                write!(out, "\x1b[{};{}H", y + 1, x + 1).or_log();
            }
            let wanted = self.style_of(cell);
            if style.replace(wanted) != Some(wanted) {
                write!(out, "\x1b[0m{wanted}").or_log();
            }
            out += cell.symbol();
            // Terminals disagree about the width of other characters.
            cursor = cell.symbol().is_ascii().then_some((x + 1, y));
        }
        self.shown = next;
        // After a panic on the worker, the screen is the shell's again.
        let is_ours = SAVED.lock().is_some();
        write(if is_ours { &out } else { "" })
    }

    fn style_of(&self, cell: &Cell) -> anstyle::Style {
        use anstyle::{AnsiColor, Effects};
        let colour = match cell.fg {
            Color::Red => AnsiColor::Red.on_default(),
            Color::Green => AnsiColor::Green.on_default(),
            Color::Yellow => AnsiColor::Yellow.on_default(),
            Color::Magenta => AnsiColor::Magenta.on_default(),
            Color::Cyan => AnsiColor::Cyan.on_default(),
            _ => anstyle::Style::new(),
        };
        let effects = Effects::new()
            .set(Effects::BOLD, cell.modifier.contains(Modifier::BOLD))
            .set(Effects::DIMMED, cell.modifier.contains(Modifier::DIM))
            .set(Effects::INVERT, cell.modifier.contains(Modifier::REVERSED));
        self.colours.paint(colour).effects(effects)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave();
    }
}

fn leave() {
    let saved = SAVED.lock().take();
    if let Some(modes) = saved {
        write(LEAVE).or_log();
        tcsetattr(io::stdin(), SetArg::TCSANOW, &modes).or_log();
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}
