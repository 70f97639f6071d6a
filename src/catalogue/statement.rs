//! The statements that a database client is given: in its words, on its input, or in a file.

use std::borrow::Cow;

use super::Invocation;
use super::arguments::{Arguments, Word};
use crate::request::Input;

const SCRIPT_ENDINGS: [&[u8]; 5] = [b".sql", b".cql", b".js", b".redis", b".cypher"];

impl Invocation<'_> {
    /// Calls `visit` with the words of each statement, as operands.
    pub(super) fn for_each_statement(&self, mut visit: impl FnMut(&Arguments)) {
        let values = self.arguments.flags.iter().filter_map(|flag| flag.value);
        let words = values.chain(self.arguments.operands.iter().copied());
        let mut texts: Vec<_> = words.flat_map(|word| self.text_of(word)).collect();
        match &self.situation.command.input {
            Input::Text(text) => texts.push(text.as_bytes().into()),
            Input::File(path) => texts.extend(self.script(&self.directory().join(path))),
            Input::Output(sources) => {
                // `cat drop.sql | psql` and `echo "DROP TABLE $name" | psql`.
                let printing = sources.iter().filter(|source| ["cat", "echo", "printf"].contains(&&*source.program));
                let words = printing.flat_map(super::arguments::words);
                texts.extend(words.flat_map(|word| self.text_of(Word { at: 0, ..word })));
            }
            Input::Unknown => {}
        }
        for text in &texts {
            split(text, |words| visit(&Arguments::of_operands(words)));
        }
    }

    fn text_of<'w>(&self, word: Word<'w>) -> Option<Cow<'w, [u8]>> {
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| word.text.ends_with(ending)) && !word.text.contains(&b' ');
        if is_script {
            return self.script(&self.situation.path(word)?);
        }
        Some(word.text).filter(|text| text.iter().any(|byte| b" \t\n(".contains(byte))).map(Cow::from)
    }

    fn script(&self, path: &std::path::Path) -> Option<Cow<'static, [u8]>> {
        if self.situation.command.remote {
            return None;
        }
        Some(super::read_text(path)?.into_bytes().into())
    }
}

/// Splits `text` at semicolons into the words of its statements. Comments are left out, and what is in quotes is one
/// word with its quotes, so that it is no keyword.
fn split<'a>(text: &'a [u8], mut visit: impl FnMut(Vec<Word<'a>>)) {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.first() {
        let through = |start: usize, end: &[u8]| {
            memchr::memmem::find(&rest[start..], end).map_or(rest.len(), |at| start + at + end.len())
        };
        let (length, is_word) = match rest {
            [b'-', b'-', ..] => (through(2, b"\n"), false),
            // MySQL runs what is in `/*! ... */`.
            [b'/', b'*', next, ..] if *next != b'!' => (through(2, b"*/"), false),
            [b'\'' | b'"' | b'`', ..] => (through(1, &rest[..1]), true),
            _ if is_letter(first) => (rest.iter().take_while(|byte| is_letter(byte)).count(), !first.is_ascii_digit()),
            _ => (1, false),
        };
        if is_word {
            words.push(Word { text: &rest[..length], at: 0 });
        } else if *first == b';' {
            visit(std::mem::take(&mut words));
        }
        rest = &rest[length..];
    }
    visit(words);
}
