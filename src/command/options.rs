//! The one option parser: splits a command's words into options and operands, as its program would.
//! A [`Grammar`] tells it what differs between programs.

use std::os::unix::ffi::OsStrExt;

use crate::request::Command;

/// A word, or part of one.
#[derive(Clone, Copy, Debug)]
pub struct Word<'a> {
    pub text: &'a [u8],
    /// The position in `argv` of the word that it comes from.
    pub at: usize,
}

impl<'a> Word<'a> {
    /// The part `text` of this word.
    pub fn part(self, text: &'a [u8]) -> Self {
        Self { text, ..self }
    }
}

/// An option.
#[derive(Clone, Copy, Debug)]
pub struct Flag<'a> {
    /// Without dashes.
    pub name: Word<'a>,
    /// A long option with its dashes, or the whole cluster that a letter is in.
    pub written: &'a [u8],
    pub form: Form,
    pub value: Option<Word<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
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

/// How one program reads its options.
pub trait Grammar {
    /// The name and form of the option in `word`, unless that is a cluster of letters. `name` is
    /// `word` up to its first `=`.
    fn long_option<'a>(&'a self, word: &[u8], name: &'a [u8]) -> Option<(&'a [u8], Form)>;

    /// The value of `letter`, if it is what comes `after` it in its cluster.
    fn attached_value<'a>(&self, letter: &Flag, after: &'a [u8]) -> Option<&'a [u8]>;

    /// Whether the next word is its value, where it has none attached.
    fn takes_value(&self, flag: &Flag) -> bool;

    /// Whether nothing is known of it, so that the next word may or may not be its value.
    fn is_unknown(&self, _: &Flag) -> bool {
        false
    }

    /// Whether options may follow operands.
    fn permutes(&self) -> bool;
}

/// What to make of the word after an unknown option.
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
pub fn words(command: &Command) -> Vec<Word<'_>> {
    let words = command.argv.iter().enumerate().skip(1);
    words
        .map(|(at, word)| Word {
            text: word.as_bytes(),
            at,
        })
        .collect()
}

impl<'a> Arguments<'a> {
    pub fn parse(mut words: &[Word<'a>], grammar: &'a impl Grammar, guess: Guess) -> Self {
        let mut arguments = Self::default();
        while !words.is_empty() {
            arguments.take_options(&mut words, grammar, guess);
            if arguments.before_dashes.is_some() || !grammar.permutes() {
                break;
            }
            arguments.operands.extend(words.split_off_first());
        }
        arguments.operands.extend(words);
        arguments
    }

    /// Takes the options that `words` start with, and a `--` that ends them.
    pub fn take_options(
        &mut self,
        words: &mut &[Word<'a>],
        grammar: &'a impl Grammar,
        guess: Guess,
    ) {
        while let [
            word @ Word {
                text: [b'-', _, ..],
                ..
            },
            rest @ ..,
        ] = *words
        {
            *words = rest;
            if word.text == b"--" {
                self.before_dashes = Some(self.operands.len());
                return;
            }
            self.take_option(*word, words, grammar, guess);
        }
    }

    /// Reads the option or cluster in `word`, and takes values from the `rest` as needed.
    pub fn take_option(
        &mut self,
        word: Word<'a>,
        rest: &mut &[Word<'a>],
        grammar: &'a impl Grammar,
        guess: Guess,
    ) {
        let end = memchr::memchr(b'=', word.text).unwrap_or(word.text.len());
        let mut flag = match grammar.long_option(word.text, &word.text[..end]) {
            Some((written, form)) => Flag {
                name: word.part(written.strip_prefix(b"--").unwrap_or(&written[1..])),
                written,
                form,
                value: word.text.get(end + 1..).map(|text| word.part(text)),
            },
            None => self.take_letters(word, rest, grammar),
        };
        if flag.value.is_none() && grammar.takes_value(&flag) {
            flag.value = rest.split_off_first().copied();
        } else if flag.value.is_none()
            && rest
                .first()
                .is_some_and(|next| !next.text.starts_with(b"-"))
            && grammar.is_unknown(&flag)
        {
            self.is_guessed = true;
            if guess == Guess::Value {
                flag.value = rest.split_off_first().copied();
            }
        }
        self.flags.push(flag);
    }

    /// Keeps all options of a cluster such as `-xzf` but the last, which it returns.
    fn take_letters(
        &mut self,
        word: Word<'a>,
        rest: &mut &[Word<'a>],
        grammar: &impl Grammar,
    ) -> Flag<'a> {
        let mut is_kept = [false; 256];
        let mut letters = &word.text[1..];
        loop {
            let (letter, after) = letters.split_at(1);
            let mut flag = Flag {
                name: word.part(letter),
                written: word.text,
                form: Form::Letter,
                value: None,
            };
            if after.is_empty() {
                return flag;
            }
            flag.value = grammar
                .attached_value(&flag, after)
                .map(|text| word.part(text));
            if flag.value.is_some() {
                return flag;
            }
            // A shell's `-o` takes the next word, wherever it stands among the letters.
            if grammar.takes_value(&flag) {
                flag.value = rest.split_off_first().copied();
            }
            // A cluster may be megabytes long, and a repeated switch says nothing new.
            let is_repeat = std::mem::replace(&mut is_kept[usize::from(letter[0])], true);
            if flag.value.is_some() || !is_repeat {
                self.flags.push(flag);
            }
            letters = after;
        }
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
}
