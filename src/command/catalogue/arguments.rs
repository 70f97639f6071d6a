//! Splits a command's words into options and operands, as its program would.

use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;

use super::entry::{Entry, Style};
use super::index;
use crate::request::Command;

/// A word, or part of one.
#[derive(Clone, Copy, Debug)]
pub struct Word<'a> {
    pub text: &'a [u8],
    /// The position in `argv` of the word that it comes from.
    pub at: usize,
}

/// An option.
#[derive(Clone, Copy, Debug)]
pub struct Flag<'a> {
    /// Without dashes.
    pub name: Word<'a>,
    form: Form,
    pub value: Option<Word<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Letter,
    Long,
    /// It may stand for any long option that starts with it.
    Abbreviation,
    /// The number of dashes does not matter.
    Either,
}

impl Flag<'_> {
    /// Whether this is `option`, which has its dashes and may end in `*`.
    pub fn is(&self, option: &str) -> bool {
        let (name, bare) = (self.name.text, option.trim_start_matches('-').as_bytes());
        let is_long = option.starts_with("--");
        let is_named = name == bare
            || bare
                .strip_suffix(b"*")
                .is_some_and(|start| name.starts_with(start));
        match self.form {
            Form::Letter => !is_long && name == bare,
            Form::Long => is_long && is_named,
            Form::Abbreviation => is_long && (is_named || bare.starts_with(name)),
            Form::Either => is_named,
        }
    }

    pub fn is_any(&self, options: &[impl AsRef<str>]) -> bool {
        options.iter().any(|option| self.is(option.as_ref()))
    }

    /// Whether it is given as `--force=false`.
    pub fn is_off(&self) -> bool {
        self.value.is_some_and(|value| {
            value.at == self.name.at && [&b"false"[..], b"none"].contains(&value.text)
        })
    }
}

/// What to make of the word after an option that the entry does not name.
#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    Value,
    Operand,
}

#[derive(Clone, Debug, Default)]
pub struct Arguments<'a> {
    pub flags: Vec<Flag<'a>>,
    pub operands: Vec<Word<'a>>,
    /// How many operands come before `--`.
    pub before_dashes: Option<usize>,
    /// Whether the other guess would give another result.
    pub is_guessed: bool,
}

/// The words of `command`, without its name.
pub fn words(command: &Command) -> impl Iterator<Item = Word<'_>> + Clone {
    command
        .argv
        .iter()
        .enumerate()
        .skip(1)
        .map(|(at, word)| Word {
            text: word.as_bytes(),
            at,
        })
}

impl<'a> Arguments<'a> {
    pub fn parse(words: impl Iterator<Item = Word<'a>>, entry: &Entry, guess: Guess) -> Self {
        let (mut arguments, mut words) = (Self::default(), words.peekable());
        loop {
            arguments.take_flags(&mut words, entry, guess);
            if arguments.before_dashes.is_some() || entry.style == Style::Posix {
                arguments.operands.extend(words);
                return arguments;
            }
            let Some(operand) = words.next() else {
                return arguments;
            };
            arguments.operands.push(operand);
        }
    }

    /// The options before the first operand, and that operand's position.
    pub fn leading(words: impl Iterator<Item = Word<'a>> + Clone, entry: &Entry) -> (Self, usize) {
        let (mut arguments, mut rest) = (Self::default(), words.clone().peekable());
        arguments.take_flags(&mut rest, entry, Guess::Value);
        (
            arguments,
            rest.next().map_or_else(
                || words.last().map_or(1, |word| word.at + 1),
                |word| word.at,
            ),
        )
    }

    pub fn of_operands(operands: Vec<Word<'a>>) -> Self {
        Self {
            operands,
            ..Self::default()
        }
    }

    pub fn has(&self, options: &[impl AsRef<str>]) -> bool {
        self.flags
            .iter()
            .any(|flag| flag.is_any(options) && !flag.is_off())
    }

    pub fn values(&self, options: &[impl AsRef<str>]) -> impl Iterator<Item = Word<'a>> {
        self.flags
            .iter()
            .filter(|flag| flag.is_any(options))
            .filter_map(|flag| flag.value)
    }

    fn take_flags(
        &mut self,
        words: &mut Peekable<impl Iterator<Item = Word<'a>>>,
        entry: &Entry,
        guess: Guess,
    ) {
        while let Some(word) =
            words.next_if(|word| word.text.starts_with(b"-") && word.text.len() > 1)
        {
            if word.text == b"--" {
                self.before_dashes = Some(self.operands.len());
                return;
            }
            let (name, _) = name_and_value(word);
            let is_single = |option: &String| option.len() > 2 && option.as_bytes() == name;
            let is_whole = word.text.starts_with(b"--")
                || entry.style == Style::Go
                || entry.values.iter().chain(&entry.switches).any(is_single);
            let (mut flag, written) = if is_whole {
                long_flag(word, entry)
            } else {
                self.take_letters(word, entry)
            };
            if flag.value.is_none() {
                let is_open = matches!(entry.style, Style::Open | Style::Go);
                if flag.is_any(&entry.values) {
                    flag.value = words.next();
                } else if is_open && !is_switch(&flag, written, entry) {
                    let is_operand = |next: &Word| !next.text.starts_with(b"-");
                    self.is_guessed |= words.peek().is_some_and(is_operand);
                    flag.value = words.next_if(|next| guess == Guess::Value && is_operand(next));
                }
            }
            self.flags.push(flag);
        }
    }

    /// Keeps all options of a cluster such as `-xzf` but the last, which it returns.
    fn take_letters(&mut self, word: Word<'a>, entry: &Entry) -> (Flag<'a>, &'a [u8]) {
        let mut rest = &word.text[1..];
        loop {
            let (letter, after) = rest.split_at(1);
            let mut flag = Flag {
                name: Word {
                    text: letter,
                    ..word
                },
                form: Form::Letter,
                value: None,
            };
            if !after.is_empty()
                && (flag.is_any(&entry.values) || !after[0].is_ascii_alphanumeric())
            {
                flag.value = Some(Word {
                    text: after.strip_prefix(b"=").unwrap_or(after),
                    ..word
                });
            }
            if after.is_empty() || flag.value.is_some() {
                return (flag, word.text);
            }
            self.flags.push(flag);
            rest = after;
        }
    }
}

fn name_and_value(word: Word<'_>) -> (&[u8], Option<Word<'_>>) {
    match memchr::memchr(b'=', word.text) {
        Some(end) => (
            &word.text[..end],
            Some(Word {
                text: &word.text[end + 1..],
                ..word
            }),
        ),
        None => (word.text, None),
    }
}

fn long_flag<'a>(word: Word<'a>, entry: &Entry) -> (Flag<'a>, &'a [u8]) {
    let (written, value) = name_and_value(word);
    let is_complete = || {
        entry
            .values
            .iter()
            .chain(&entry.switches)
            .any(|option| option.as_bytes() == written)
            || index::is_common_switch(written)
    };
    let (name, form) = match written.strip_prefix(b"--") {
        None => (&written[1..], Form::Either),
        Some(name) if entry.style == Style::Go => (name, Form::Either),
        Some(name) if entry.style == Style::Open || name.is_empty() || is_complete() => {
            (name, Form::Long)
        }
        Some(name) => (name, Form::Abbreviation),
    };
    (
        Flag {
            name: Word { text: name, ..word },
            form,
            value,
        },
        written,
    )
}

fn is_switch(flag: &Flag, written: &[u8], entry: &Entry) -> bool {
    let lists = [&entry.switches, &entry.help].into_iter().chain(&entry.dry);
    index::is_common_switch(written) || lists.into_iter().any(|options| flag.is_any(options))
}
