//! A progress bar on stderr, for work that turns out to be long.

use crate::debug::OrLog;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Shorter work gets no bar.
const QUICK: Duration = Duration::from_millis(300);
const REDRAW: Duration = Duration::from_millis(100);
const COLUMNS: usize = 30;

pub struct Progress {
    /// `None` without a terminal.
    due: Option<Instant>,
    is_drawn: bool,
}

impl Progress {
    pub fn start() -> Self {
        Self {
            due: io::stderr().is_terminal().then(|| Instant::now() + QUICK),
            is_drawn: false,
        }
    }

    pub fn show(&mut self, done: usize, all: usize) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            let bar = "█".repeat(done.min(all) * COLUMNS / all.max(1));
            io::stderr()
                .write_all(format!("\r{bar:░<COLUMNS$} {done}/{all} files").as_bytes())
                .or_log();
            (self.due, self.is_drawn) = (Some(Instant::now() + REDRAW), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            io::stderr().write_all(b"\r\x1b[K").or_log();
        }
    }
}
