//! Turns words into values: `~`, variables, substitutions, splitting and globs.

use std::rc::Rc;

use memchr::memmem;

use super::braces::{self, Piece};
use super::scope::PARAMETERS;
use super::{OVERHEAD, Walker, modifiers, size_of_words};
use crate::command::shell::syntax::{self, Expansion, Part, Word};
use crate::command::shell::value::{Stream, Value};
use crate::request::Stage;

/// What expanding a word's braces counts for.
const BRACES: usize = 1024;
const BLANKS: &[u8] = b" \t\n";

/// The values that a word turns into.
#[derive(Default)]
struct Fields {
    done: Vec<Value>,
    current: Option<Value>,
    /// The current one has an unquoted wildcard, or the bracket that may start one.
    has_wildcard: bool,
    has_bracket: bool,
    /// It is one value whatever it holds, as in an assignment.
    is_whole: bool,
}

impl Fields {
    fn current(&mut self) -> &mut Value {
        self.current.get_or_insert_default()
    }

    fn push_bare(&mut self, text: &[u8]) {
        for byte in text {
            self.has_wildcard |=
                matches!(byte, b'*' | b'?' | b'(') || (*byte == b']' && self.has_bracket);
            self.has_bracket |= *byte == b'[';
        }
        self.current().text.extend(text);
    }

    fn push_split(&mut self, value: &Value, separators: &[u8]) {
        for (position, text) in value
            .text
            .split(|byte| separators.contains(byte))
            .enumerate()
        {
            if position > 0 {
                self.end();
            }
            if !text.is_empty() {
                self.push_bare(text);
                self.current().sources.extend(&value.sources);
            }
        }
    }

    fn end(&mut self) {
        if let Some(mut value) = self.current.take() {
            // No file is named like an option or a URL, so such a glob stays as it is.
            let may_match =
                || !value.text.starts_with(b"-") && memmem::find(&value.text, b"://").is_none();
            value.is_computed |= self.has_wildcard && !self.is_whole && may_match();
            self.done.push(value);
        }
        (self.has_wildcard, self.has_bracket) = (false, false);
    }
}

impl Walker<'_> {
    pub(super) fn fields_of_all(&mut self, words: &[Word], input: &Stream) -> Vec<Value> {
        let mut fields = Fields {
            done: Vec::with_capacity(words.len()),
            ..Fields::default()
        };
        for word in words {
            if !braces::are_in(word) {
                self.word(word.iter().map(Piece::from), input, &mut fields);
            } else if let Some(words) = self.spend(BRACES).then(|| braces::expand(word)).flatten() {
                for pieces in words {
                    self.word(pieces, input, &mut fields);
                }
            } else {
                fields.current().is_computed = true;
                self.word(word.iter().map(Piece::from), input, &mut fields);
            }
        }
        for value in &mut fields.done {
            value.is_computed |= self
                .marks
                .iter()
                .any(|mark| memmem::find(&value.text, mark).is_some());
        }
        fields.done
    }

    /// The value of a word that is not split, as in an assignment or a heredoc.
    pub(super) fn whole(&mut self, word: &Word, input: &Stream) -> Value {
        let mut fields = Fields {
            is_whole: true,
            ..Fields::default()
        };
        self.word(word.iter().map(Piece::from), input, &mut fields);
        fields.done.pop().unwrap_or_default()
    }

    /// A copy of a variable's values, if the script has set it.
    pub(super) fn values_of(&mut self, name: &[u8]) -> Option<Vec<Value>> {
        self.scope
            .get(name)
            .filter(|values| self.spend(size_of_words(values)))
            .map(|values| values.to_vec())
    }

    fn word<'p>(
        &mut self,
        pieces: impl IntoIterator<Item = Piece<'p>>,
        input: &Stream,
        fields: &mut Fields,
    ) {
        let mut pieces = pieces.into_iter().peekable();
        let mut is_first = true;
        while let Some(piece) = pieces.next() {
            match piece {
                Piece::Bare(text) if self.spend(text.len()) => {
                    let is_name_over = match pieces.peek() {
                        Some(Piece::Bare(next)) => next.starts_with(b"/"),
                        next => next.is_none(),
                    };
                    let rest = if is_first {
                        self.tilde(&text, is_name_over, fields)
                    } else {
                        &text
                    };
                    fields.push_bare(rest);
                }
                Piece::Other(Part::Quoted(text)) if self.spend(text.len()) => {
                    fields.current().text.extend(&**text)
                }
                Piece::Other(Part::Expansion {
                    kind,
                    source,
                    is_quoted,
                }) if self.spend(source.len()) => {
                    let values = self
                        .expansion(kind, source, input)
                        .unwrap_or_else(|| vec![Value::computed(*source)]);
                    self.push_values(&values, *is_quoted, fields);
                }
                Piece::Other(Part::Array(items)) => {
                    let items = Value::joined(&self.fields_of_all(items, input), b" ");
                    fields.current().append(&Value {
                        is_computed: true,
                        ..items
                    });
                }
                _ => fields.current().is_computed = true,
            }
            is_first = false;
        }
        fields.end();
    }

    /// Expands a `~` at the start of a word, or after its `name=`. Returns the text after it.
    fn tilde<'t>(&mut self, text: &'t [u8], is_name_over: bool, fields: &mut Fields) -> &'t [u8] {
        let (before, path) = text.split_at(syntax::assignment_length(text).unwrap_or(0));
        let Some(end) = memchr::memchr(b'/', path).or(is_name_over.then_some(path.len())) else {
            return text;
        };
        let values = match &path[..end] {
            b"~" => self.values_of(b"HOME"),
            b"~+" => self.values_of(b"PWD"),
            [b'~', ..] => None,
            _ => return text,
        };
        fields.current().text.extend(before);
        fields.current().append(
            &values
                .and_then(|mut values| values.pop())
                .unwrap_or(Value::computed(&path[..end])),
        );
        &path[end..]
    }

    fn push_values(&mut self, values: &[Value], is_quoted: bool, fields: &mut Fields) {
        for (position, value) in values.iter().enumerate() {
            match position {
                0 => {}
                _ if fields.is_whole => fields.current().text.push(b' '),
                _ => fields.end(),
            }
            if is_quoted || fields.is_whole || value.is_computed {
                fields.current().append(value);
                continue;
            }
            let separators = self.scope.get(b"IFS");
            let is_plain = |separators: &Value| {
                separators
                    .known()
                    .is_some_and(|known| known.len() <= BLANKS.len())
            };
            match separators
                .as_ref()
                .and_then(|separators| separators.first())
            {
                Some(separators) if is_plain(separators) => {
                    fields.push_split(value, &separators.text)
                }
                Some(_) => fields.current().append(&Value {
                    is_computed: true,
                    ..value.clone()
                }),
                None => fields.push_split(value, BLANKS),
            }
            self.spend(
                value
                    .text
                    .iter()
                    .filter(|byte| !byte.is_ascii_alphabetic())
                    .count()
                    * OVERHEAD,
            );
        }
    }

    /// `None` if nothing is known of its value.
    fn expansion(&mut self, kind: &Expansion, source: &[u8], input: &Stream) -> Option<Vec<Value>> {
        let output = match kind {
            Expansion::Variable { name, index, rest } => {
                return self.variable(name, *index, rest, input);
            }
            Expansion::Output(steps) | Expansion::Producer(steps) => {
                self.capture(|walker| walker.steps(steps, input))
            }
            Expansion::Backquoted(code) => {
                self.capture(|walker| walker.script(&Value::literal(&code[..]), input))
            }
            // It is walked with the output of its statement.
            Expansion::Consumer(_) => return None,
            Expansion::Opaque(word) => {
                self.unused(word, input);
                return None;
            }
        };
        if let Expansion::Producer(_) = kind {
            let sources = output.as_value(source).sources;
            return Some(vec![Value {
                sources,
                content: Some(Rc::new(output)),
                ..Value::computed(source)
            }]);
        }
        let mut value = output.as_value(source);
        value.text.truncate(
            value
                .text
                .iter()
                .rposition(|byte| *byte != b'\n')
                .map_or(0, |last| last + 1),
        );
        Some(vec![value])
    }

    fn capture(&mut self, walk: impl FnOnce(&mut Self) -> Stream) -> Stream {
        self.within(
            |frame| (frame.is_captured, frame.forks) = (true, frame.forks + 1),
            |walker| walker.subshell(walk),
        )
    }

    /// Walks the substitutions in a word whose value will not be known.
    fn unused(&mut self, word: &Word, input: &Stream) {
        if word
            .iter()
            .any(|part| matches!(part, Part::Expansion { .. }))
        {
            self.maybe(|walker| Stream::of(walker.whole(word, input)));
        }
    }

    fn variable(
        &mut self,
        name: &[u8],
        index: Option<&[u8]>,
        rest: &Word,
        input: &Stream,
    ) -> Option<Vec<Value>> {
        let values = self.selected(name, index);
        if rest.is_empty() {
            return values;
        }
        self.unused(rest, input);
        let [Part::Bare(modifier)] = &rest[..] else {
            return None;
        };
        let text = match values.as_deref() {
            Some([value]) if !value.is_computed => Some(&value.text[..]),
            // A check takes a variable that the script has not set to have its default.
            None if self.stage == Stage::Check && modifier.starts_with(b":-") => None,
            _ => return None,
        };
        let is_unset = self.scope.get(name).is_some_and(|values| values.is_empty());
        let modified = modifiers::apply(text.filter(|_| !is_unset), modifier)?;
        self.spend(modified.len() + text.map_or(0, |text| text.len() * OVERHEAD))
            .then(|| vec![Value::literal(modified)])
    }

    /// One value, but any number for `$@` and `${name[@]}`.
    fn selected(&mut self, name: &[u8], index: Option<&[u8]>) -> Option<Vec<Value>> {
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<usize>().ok();
        let (name, index) = match (name, index) {
            (b"@" | b"*", _) => (PARAMETERS, name),
            ([b'1'..=b'9', ..], _) => return self.element(PARAMETERS, number(name)? - 1),
            (b"IFS", _) if self.scope.get(name).is_none() => {
                return Some(vec![Value::literal(BLANKS)]);
            }
            _ => (name, index.unwrap_or(b"0")),
        };
        match index {
            b"@" => self.values_of(name),
            b"*" => Some(vec![Value::joined(&self.values_of(name)?, b" ")]),
            _ => self.element(name, number(index)?),
        }
    }

    fn element(&mut self, name: &[u8], position: usize) -> Option<Vec<Value>> {
        let values = self.scope.get(name)?;
        // A computed word may stand for any number of them.
        let value = values
            .iter()
            .take(position)
            .find(|value| value.is_computed)
            .or(values.get(position));
        self.spend(position.min(values.len()) + value.map_or(0, Value::size))
            .then(|| vec![value.cloned().unwrap_or_default()])
    }
}
