//! Tells a wrapper's own options and operands from the command that it wraps.

use super::{Runs, Wrapper};
use crate::command::data::Words;
use crate::command::options::{Arguments, Flag, Form, Grammar, Guess, Word};
use crate::command::shell::value::Value;

/// A wrapper's words, split where its own end.
pub struct OwnWords<'a> {
    words: &'a [Value],
    flags: Vec<Flag<'a>>,
    /// The words from the first that is not the wrapper's own.
    pub rest: &'a [Value],
}

impl<'a> OwnWords<'a> {
    pub fn read(wrapper: &'a Wrapper, words: &'a [Value]) -> Self {
        let texts = words.iter().enumerate();
        let mut rest = &Vec::from_iter(texts.map(|(at, word)| Word {
            text: &word.text,
            at,
        }))[..];
        let mut arguments = Arguments::default();
        let mut operands = wrapper.operands;
        let mut takes_options = true;
        let owns_all =
            wrapper.permutes && (wrapper.runs == Runs::Nothing || !wrapper.after.is_empty());
        while let [word, others @ ..] = rest {
            let is_option = match word.text {
                [b'-', _, ..] => takes_options,
                [b'+', _, ..] => takes_options && wrapper.runs == Runs::Shell,
                _ => false,
            };
            if !is_option && operands == 0 && !owns_all {
                break;
            }
            rest = others;
            if !is_option {
                operands = operands.saturating_sub(1);
                takes_options &= wrapper.permutes();
            } else if word.text == b"--" {
                takes_options = false;
            } else {
                arguments.take_option(*word, &mut rest, wrapper, Guess::Operand);
                takes_options = !arguments
                    .flags
                    .last()
                    .is_some_and(|flag| is_among(flag, &wrapper.ends));
            }
        }
        Self {
            words,
            flags: arguments.flags,
            rest: &words[words.len() - rest.len()..],
        }
    }

    pub fn has(&self, names: &Words) -> bool {
        self.flags.iter().any(|flag| is_among(flag, names))
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.is(name))
    }

    pub fn values(&self, names: &Words) -> impl Iterator<Item = Value> {
        self.flags
            .iter()
            .filter(|flag| is_among(flag, names))
            .filter_map(|flag| {
                let Word { text, at } = flag.value?;
                let word = &self.words[at];
                Some(if at == flag.name.at {
                    word.with_text(text)
                } else {
                    word.clone()
                })
            })
    }
}

fn is_among(flag: &Flag, names: &Words) -> bool {
    match flag.form {
        Form::Letter => names.has([b'-', flag.name.text[0]]),
        _ => names.has(flag.written),
    }
}

impl Grammar for Wrapper {
    fn long_option<'a>(&'a self, word: &[u8], name: &'a [u8]) -> Option<(&'a [u8], Form)> {
        if !word.starts_with(b"--") && !self.code.options.has(word) {
            return None;
        }
        let valued = self
            .valued()
            .filter(|_| self.abbreviates)
            .flat_map(Words::iter);
        let full = valued.filter(|full| full.starts_with(name)).min();
        Some((full.unwrap_or(name), Form::Long))
    }

    fn attached_value<'a>(&self, letter: &Flag, after: &'a [u8]) -> Option<&'a [u8]> {
        let is_valued = self.takes_value(letter) || is_among(letter, &self.attached);
        (is_valued && self.runs != Runs::Shell).then_some(after)
    }

    fn takes_value(&self, flag: &Flag) -> bool {
        if self.switches.is_empty() {
            self.valued().any(|names| is_among(flag, names)) && !is_among(flag, &self.attached)
        } else {
            !is_among(flag, &self.switches)
        }
    }

    fn permutes(&self) -> bool {
        self.permutes
    }
}
