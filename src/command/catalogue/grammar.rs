//! How the programs of the catalogue read their options.

use super::entry::{Entry, Style};
use super::index::is_common_switch;
use crate::command::options::{Flag, Form, Grammar};

impl Grammar for Entry {
    fn long_option<'a>(&self, _: &[u8], name: &'a [u8]) -> Option<(&'a [u8], Form)> {
        let mut listed = self
            .values
            .iter()
            .chain(&self.switches)
            .map(String::as_bytes);
        let form = match (self.style, name) {
            (Style::Go, _) => Form::Either,
            (Style::Open, [b'-', b'-', ..]) | (_, b"--") => Form::Long,
            (_, [b'-', b'-', ..]) if listed.any(|it| it == name) || is_common_switch(name) => {
                Form::Long
            }
            (_, [b'-', b'-', ..]) => Form::Abbreviation,
            // A long option with one dash, such as `-name`.
            _ if name.len() > 2 && listed.any(|it| it == name) => Form::Either,
            _ => return None,
        };
        Some((name, form))
    }

    fn attached_value<'a>(&self, letter: &Flag, after: &'a [u8]) -> Option<&'a [u8]> {
        (self.takes_value(letter) || !after[0].is_ascii_alphanumeric())
            .then(|| after.strip_prefix(b"=").unwrap_or(after))
    }

    fn takes_value(&self, flag: &Flag) -> bool {
        flag.is_any(&self.values)
    }

    fn is_unknown(&self, flag: &Flag) -> bool {
        let mut switches = [&self.switches, &self.help].into_iter().chain(&self.dry);
        matches!(self.style, Style::Open | Style::Go)
            && !is_common_switch(flag.written)
            && !switches.any(|options| flag.is_any(options))
    }

    fn permutes(&self) -> bool {
        self.style != Style::Posix
    }
}
