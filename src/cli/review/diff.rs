//! One file's diff as lines for the screen. The text is that of `guard diff`, masked and escaped.

use std::io::{self, Write};

use super::files::{File, Rank};
use super::text_view::{CYAN, DIM, GREEN, Line, PLAIN, RED, YELLOW};
use crate::inspect::Context;
use crate::undo::Comparison;

const MOST_LINES: usize = 20_000;
const MOST_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Diff {
    pub lines: Vec<Line>,
    /// The lines that were added and removed.
    pub counts: Option<(usize, usize)>,
}

impl Diff {
    pub fn of(file: &File, comparison: &Comparison, context: &Context) -> Self {
        let change = &file.change;
        let mut lines = Vec::new();
        if let Rank::RunsLater(reason) = file.rank {
            lines.push(Line::new(format!("! Runs later: {reason}"), YELLOW.bold()));
        }
        let is_secret = change
            .paths()
            .any(|path| context.places.is_credential(path));
        let Some(patch) = comparison.patch(change, false, is_secret) else {
            lines.push(Line::new("It is the same as before.", DIM));
            return Self {
                lines,
                counts: None,
            };
        };
        let mut out = Limited::default();
        let written = patch.write(&mut out, &context.workspace.root, &|_| {
            anstyle::Style::new()
        });
        lines.extend(parse(&String::from_utf8_lossy(&out.bytes)));
        if written.is_err() {
            let note = "The diff is longer than review shows; `guard diff --path` has all of it.";
            lines.insert(0, Line::new(note, YELLOW));
            lines.push(Line::new(note, YELLOW));
        }
        Self {
            lines,
            counts: patch.counts(),
        }
    }
}

/// Colours a unified diff, and numbers its lines as in the new file.
fn parse(patch: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    // `None` in the header, where `---` and `+++` are no changed lines.
    let mut next: Option<usize> = None;
    for line in patch.split_terminator('\n') {
        let text = line.replace('\t', "    ");
        match (line.chars().next(), &mut next) {
            (Some('@'), _) => {
                let start = line
                    .split(['+', ',', ' '])
                    .skip_while(|word| !word.is_empty());
                next = Some(start.flat_map(str::parse).next().unwrap_or(0));
                lines.push(Line::new(text, CYAN).after("      "));
            }
            (Some('-' | '+'), None) => {}
            (_, None) if line.starts_with("diff --git ") => {}
            (Some('-'), _) => lines.push(Line::new(text.replace('\r', "␍"), RED).after("      ")),
            (Some(sign @ ('+' | ' ')), Some(number)) => {
                let line = match sign {
                    '+' => Line::new(text.replace('\r', "␍"), GREEN),
                    _ => Line::new(text.replace('\r', ""), PLAIN),
                };
                lines.push(line.after(format!("{number:5} ")));
                *number += 1;
            }
            // Notes begin with a capital, and git's own lines do not.
            (Some('A'..='Z'), _) => lines.push(Line::new(text, YELLOW)),
            _ => lines.push(Line::new(text, DIM)),
        }
    }
    lines
}

/// Fails once it is full, which spares the masking of the rest.
#[derive(Default)]
struct Limited {
    bytes: Vec<u8>,
    lines: usize,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.lines >= MOST_LINES {
            return Ok(0);
        }
        let taken = &bytes[..bytes.len().min(MOST_BYTES - self.bytes.len())];
        self.lines += memchr::memchr_iter(b'\n', taken).count();
        self.bytes.extend(taken);
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
