//! What the caller of a denied request is told.

use nix::errno::Errno;

use crate::text::{self, clip};

/// The status of a shell that cannot run its command.
pub const CANNOT_RUN: u8 = 126;
/// A pipe takes a line with both in one piece. The reason may hold the user's message.
const LONGEST_REQUEST: usize = 300;
const LONGEST_REASON: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub errno: Errno,
    /// For the caller's stderr, with its line break.
    pub line: Option<String>,
    /// The caller ends with this status, and does not see `errno`. Agents drop the stderr of a
    /// process that they could not start, and show the model that of one that failed.
    pub exit_status: Option<u8>,
}

impl Denial {
    pub fn new(errno: Errno, what: impl ToString, reason: &str) -> Self {
        let what = clip(&text::show(what), LONGEST_REQUEST);
        let reason = clip(&text::show(reason), LONGEST_REASON);
        Self {
            line: Some(format!("guard: denied: {what}: {reason}\n")),
            ..Self::silent(errno)
        }
    }

    /// Adds the command that would allow the request from now on.
    pub fn name_step(&mut self, step: &str) {
        if let Some(line) = &mut self.line {
            *line = format!(
                "{}; to allow it, the user can run: {step}\n",
                line.trim_end()
            );
        }
    }

    pub fn silent(errno: Errno) -> Self {
        Self {
            errno,
            line: None,
            exit_status: None,
        }
    }
}
