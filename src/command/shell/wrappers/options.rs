//! Tells a wrapper's own options and operands from what it carries.

use super::{Runs, Wrapper};
use crate::command::shell::data::Words;
use crate::command::shell::value::Value;

pub struct Arguments<'a> {
    /// Each option's name, with its value if it has one.
    options: Vec<(Vec<u8>, Option<Value>)>,
    /// The words from the first that is not the wrapper's own.
    pub rest: &'a [Value],
}

impl<'a> Arguments<'a> {
    pub fn read(wrapper: &Wrapper, words: &'a [Value]) -> Self {
        let mut arguments = Self {
            options: Vec::new(),
            rest: words,
        };
        let (mut operands, mut takes_options) = (wrapper.operands, true);
        let owns_all =
            wrapper.permutes && (wrapper.runs == Runs::Nothing || !wrapper.after.is_empty());
        while let Some((word, rest)) = arguments.rest.split_first() {
            let is_option = match &word.text[..] {
                [b'-', _, ..] => takes_options,
                [b'+', _, ..] => takes_options && wrapper.runs == Runs::Shell,
                _ => false,
            };
            if !is_option && operands == 0 && !owns_all {
                break;
            }
            arguments.rest = rest;
            if !is_option {
                operands = operands.saturating_sub(1);
                takes_options &= wrapper.permutes;
            } else if word.text == b"--" {
                takes_options = false;
            } else {
                arguments.read_option(wrapper, word);
                takes_options = !arguments
                    .options
                    .last()
                    .is_some_and(|(name, _)| wrapper.ends.has(name));
            }
        }
        arguments
    }

    fn read_option(&mut self, wrapper: &Wrapper, word: &Value) {
        let text = &word.text[..];
        if text.starts_with(b"--") || wrapper.code.options.has(text) {
            let mut halves = text.splitn(2, |byte| *byte == b'=');
            let name = full_name(wrapper, halves.next().unwrap_or_default());
            return self.push(
                wrapper,
                name,
                halves.next().map(|value| word.with_text(value)),
            );
        }
        for (position, letter) in text.iter().enumerate().skip(1) {
            let name = [b'-', *letter];
            // A shell's `-o` takes the next word, wherever it stands among the letters.
            if wrapper.runs != Runs::Shell
                && (takes_value(wrapper, &name) || wrapper.attached.has(name))
            {
                let value = Some(&text[position + 1..]).filter(|value| !value.is_empty());
                return self.push(wrapper, &name, value.map(|value| word.with_text(value)));
            }
            if takes_value(wrapper, &name)
                || !self
                    .options
                    .iter()
                    .rev()
                    .take(64)
                    .any(|option| option.0 == name)
            {
                self.push(wrapper, &name, None);
            }
        }
    }

    fn push(&mut self, wrapper: &Wrapper, name: &[u8], attached: Option<Value>) {
        let value = attached.or_else(|| {
            takes_value(wrapper, name).then(|| self.rest.split_off_first().cloned())?
        });
        self.options.push((name.to_vec(), value));
    }

    pub fn has(&self, names: &Words) -> bool {
        !names.is_empty() && self.options.iter().any(|(name, _)| names.has(name))
    }

    pub fn has_letter(&self, letter: u8) -> bool {
        self.options.iter().any(|(name, _)| *name == [b'-', letter])
    }

    pub fn values(&self, names: &Words) -> impl Iterator<Item = &Value> {
        self.options
            .iter()
            .filter(|(name, _)| names.has(name))
            .filter_map(|(_, value)| value.as_ref())
    }
}

fn takes_value(wrapper: &Wrapper, name: &[u8]) -> bool {
    let is_listed = || wrapper.valued().any(|names| names.has(name)) && !wrapper.attached.has(name);
    if wrapper.switches.is_empty() {
        is_listed()
    } else {
        !wrapper.switches.has(name)
    }
}

fn full_name<'a>(wrapper: &'a Wrapper, name: &'a [u8]) -> &'a [u8] {
    let names = wrapper
        .valued()
        .flat_map(Words::iter)
        .filter(|_| wrapper.abbreviates);
    names
        .filter(|full| full.starts_with(name))
        .min()
        .unwrap_or(name)
}
