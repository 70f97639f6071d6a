//! The data files of this module. The build turns each table into JSON, which is read when it is first needed.

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;

include!(concat!(env!("OUT_DIR"), "/shell.rs"));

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
