//! What is known, before a script runs, of its words and of the data that flows through it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::request::Command;

/// Past this many sources, only those of a further program are kept.
const MANY_SOURCES: usize = 16;
const MOST_SOURCES: usize = 64;

/// An expanded word.
#[derive(Clone, Debug, Default)]
pub struct Value {
    /// Where a part is not known, it holds the script's text for that part.
    pub text: Vec<u8>,
    pub is_computed: bool,
    pub sources: Sources,
    /// For the file name that `<(..)` stands for, what can be read from it.
    pub content: Option<Rc<Stream>>,
}

impl Value {
    pub fn literal(text: impl Into<Vec<u8>>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn computed(text: impl Into<Vec<u8>>) -> Self {
        Self {
            is_computed: true,
            ..Self::literal(text)
        }
    }

    /// Other text of the same origin.
    pub fn with_text(&self, text: impl Into<Vec<u8>>) -> Self {
        Self {
            text: text.into(),
            is_computed: self.is_computed,
            sources: self.sources.clone(),
            content: None,
        }
    }

    pub fn joined<'a>(values: impl IntoIterator<Item = &'a Self>, separator: &[u8]) -> Self {
        let mut joined = Self::default();
        for (position, value) in values.into_iter().enumerate() {
            joined
                .text
                .extend(if position > 0 { separator } else { b"" });
            joined.append(value);
        }
        joined
    }

    pub fn append(&mut self, other: &Self) {
        self.text.extend(&other.text);
        self.is_computed |= other.is_computed;
        self.sources.extend(&other.sources);
        self.content.clone_from(&other.content);
    }

    /// Roughly how many bytes it takes to copy and to merge.
    pub fn size(&self) -> usize {
        self.text.len() + self.sources.size()
    }

    pub fn known(&self) -> Option<&[u8]> {
        (!self.is_computed).then_some(&self.text)
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.text))
    }
}

impl From<&OsString> for Value {
    fn from(word: &OsString) -> Self {
        Self::literal(word.as_bytes())
    }
}

/// The commands whose output went into something, earliest first.
#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<Rc<Command>>);

impl Sources {
    pub fn push(&mut self, command: &Rc<Command>) {
        let is_many = self.0.len() >= MANY_SOURCES;
        let repeats = |known: &Rc<Command>| {
            Rc::ptr_eq(known, command) || (is_many && known.program == command.program)
        };
        if self.0.len() < MOST_SOURCES && !self.0.iter().any(repeats) {
            self.0.push(Rc::clone(command));
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for command in &other.0 {
            self.push(command);
        }
    }

    /// Merging two lists compares each of one with each of the other.
    pub fn size(&self) -> usize {
        self.0.len().pow(2)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.0.iter().map(|command| &**command)
    }
}

/// What a command reads or writes.
#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub text: Option<Value>,
    /// The script holds `text` in another form, such as base64.
    pub is_decoded: bool,
    pub file: Option<PathBuf>,
    pub sources: Sources,
}

impl Stream {
    /// The output of what prints nothing.
    pub fn empty() -> Self {
        Self::of(Value::default())
    }

    pub fn of(text: Value) -> Self {
        Self {
            sources: text.sources.clone(),
            text: Some(text),
            ..Self::default()
        }
    }

    /// Whether the script shows its text or where it comes from.
    pub fn is_evident(&self) -> bool {
        self.text.is_some() || !self.sources.is_empty()
    }

    pub fn append(&mut self, other: &Self) {
        match (&mut self.text, &other.text) {
            (Some(text), Some(more)) => text.append(more),
            _ => self.text = None,
        }
        self.is_decoded |= other.is_decoded;
        self.sources.extend(&other.sources);
    }

    /// All of it as one word; `name` stands for text that is not known.
    pub fn as_value(&self, name: &[u8]) -> Value {
        let mut value = self.text.clone().unwrap_or_else(|| Value::computed(name));
        // Text that the script spells out has no other origin that matters.
        if self.text.is_none() || self.is_decoded {
            value.sources.extend(&self.sources);
        }
        value
    }
}
