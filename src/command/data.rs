//! The data files about programs. The build turns each table into JSON, which is read when it is
//! first needed.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Where something starts and ends in an index's text.
type Span = (u32, u32);

/// Tables by their names, as `src/build/index.rs` writes them.
pub struct Index<T: 'static> {
    pub text: &'static str,
    pub tables: &'static [Span],
    /// Sorted, each with its table's number.
    pub names: &'static [(Span, u16)],
    pub parsed: &'static [OnceLock<Box<T>>],
}

impl<T: DeserializeOwned> Index<T> {
    pub fn get(&self, name: &str) -> Option<&'static T> {
        let position = self
            .names
            .binary_search_by_key(&name, |(span, _)| self.text_at(*span))
            .ok()?;
        let number = usize::from(self.names[position].1);
        Some(self.parsed[number].get_or_init(|| read(self.text_at(self.tables[number]))))
    }

    fn text_at(&self, (start, end): Span) -> &'static str {
        &self.text[start as usize..end as usize]
    }

    #[cfg(test)]
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.iter().map(|(span, _)| self.text_at(*span))
    }
}

/// Reads a table of the data files, all of which the tests read too.
pub fn read<T: DeserializeOwned>(json: &str) -> T {
    serde_json::from_str(json)
        .unwrap_or_else(|error| panic!("a table of policies/ is wrong: {error}: {json}"))
}

/// A set that is written as one string, with blanks between its words.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "String")]
pub struct Words(FxHashSet<Box<[u8]>>);

impl From<String> for Words {
    fn from(text: String) -> Self {
        Self(
            text.split_whitespace()
                .map(|word| word.as_bytes().into())
                .collect(),
        )
    }
}

impl Words {
    pub fn has(&self, word: impl AsRef<[u8]>) -> bool {
        self.0.contains(word.as_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|word| &**word)
    }
}
