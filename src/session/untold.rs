//! What the agent's model has not been told. It reads the stderr of its commands, but not that of
//! the agent itself, and nothing of a command that is still waiting for a person. So such lines are
//! kept for the stderr of its next command.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// A pipe takes this much in one piece. Older lines make room.
const MOST_BYTES: usize = 4000;
/// How often a line goes to a shell that may not be the model's, such as that of the agent's hook.
/// Claude Code starts three of its own before its model's first command.
const MOST_TRIES: u8 = 8;

#[derive(Default)]
pub struct Untold {
    /// Spares an exec the lock.
    has_lines: AtomicBool,
    lines: Mutex<VecDeque<Line>>,
}

struct Line {
    text: String,
    tries: u8,
}

impl Untold {
    pub fn is_empty(&self) -> bool {
        !self.has_lines.load(Ordering::Relaxed)
    }

    pub fn add(&self, text: String) {
        let mut lines = self.lines.lock();
        lines.retain(|line| line.text != text);
        lines.push_back(Line { text, tries: 0 });
        while lines.iter().map(|line| line.text.len()).sum::<usize>() > MOST_BYTES {
            lines.pop_front();
        }
        self.has_lines.store(true, Ordering::Relaxed);
    }

    /// Returns whether `text` was still untold.
    pub fn remove(&self, text: &str) -> bool {
        let mut lines = self.lines.lock();
        let position = lines.iter().position(|line| line.text == text);
        position.and_then(|it| lines.remove(it)).is_some()
    }

    pub fn take(&self, is_surely_read: bool) -> String {
        let mut lines = self.lines.lock();
        let text = lines.iter().map(|line| &*line.text).collect();
        lines.retain_mut(|line| {
            line.tries += 1;
            !is_surely_read && line.tries < MOST_TRIES
        });
        self.has_lines.store(!lines.is_empty(), Ordering::Relaxed);
        text
    }
}
