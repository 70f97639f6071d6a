//! The statements that a database client is given: in its words, on its input, or in a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Invocation;
use super::context::read_text;
use crate::command::options::{self, Arguments, Word};
use crate::request::Input;

const SCRIPT_ENDINGS: [&[u8]; 5] = [b".sql", b".cql", b".js", b".redis", b".cypher"];
/// Further scripts of one command are not read.
const MOST_SCRIPTS: usize = 16;
/// A longer statement is judged in pieces.
const MOST_WORDS: usize = 4096;

impl Invocation<'_> {
    /// Calls `visit` with the words of each statement, as operands.
    pub(super) fn for_each_statement(&self, mut visit: impl FnMut(&Arguments)) {
        let command = self.context.command;
        let values = self.arguments.flags.iter().filter_map(|flag| flag.value);
        let mut words: Vec<_> = values
            .chain(self.arguments.operands.iter().copied())
            .map(|word| word.text)
            .collect();
        let mut scripts = Vec::new();
        let mut read = |text: &[u8]| split(text, |words| visit(&Arguments::of_operands(words)));
        match &command.input {
            Input::Text(text) => read(text.as_bytes()),
            Input::File(path) => scripts.push(path.as_os_str()),
            Input::Output(sources) => {
                // `cat drop.sql | psql` and `echo "DROP TABLE $name" | psql`.
                let printing = sources
                    .iter()
                    .filter(|source| ["cat", "echo", "printf"].contains(&&*source.program));
                words.extend(printing.flat_map(options::words).map(|word| word.text));
            }
            Input::Unknown => {}
        }
        for word in words {
            if word.iter().any(|byte| b" \t\n(".contains(byte)) {
                read(word);
            }
            if SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending)) {
                scripts.push(OsStr::from_bytes(word));
            }
        }
        let paths = scripts
            .into_iter()
            .take(MOST_SCRIPTS)
            .map(|name| self.directory().join(name));
        for path in paths.filter(|path| path.is_absolute() && !command.remote) {
            self.context.caller.will_wait();
            read(read_text(&path).unwrap_or_default().as_bytes());
        }
    }
}

/// Splits `text` at semicolons into the words of its statements. Comments are left out, and what is
/// in quotes is one word with its quotes, so that it is no keyword.
fn split<'a>(text: &'a [u8], mut visit: impl FnMut(Vec<Word<'a>>)) {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.first() {
        let through = |start: usize, end: &[u8]| {
            memchr::memmem::find(&rest[start..], end)
                .map_or(rest.len(), |at| start + at + end.len())
        };
        let (length, is_word) = match rest {
            [b'-', b'-', ..] => (through(2, b"\n"), false),
            // MySQL runs what is in `/*! ... */`.
            [b'/', b'*', next, ..] if *next != b'!' => (through(2, b"*/"), false),
            [b'\'' | b'"' | b'`', ..] => (through(1, &rest[..1]), true),
            _ if is_letter(first) => (
                rest.iter().take_while(|byte| is_letter(byte)).count(),
                !first.is_ascii_digit(),
            ),
            _ => (1, false),
        };
        if is_word {
            words.push(Word {
                text: &rest[..length],
                at: 0,
            });
        }
        if *first == b';' || words.len() == MOST_WORDS {
            visit(std::mem::take(&mut words));
        }
        rest = &rest[length..];
    }
    visit(words);
}
