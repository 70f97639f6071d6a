//! A repository's index, opened at once and read when first used.

use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::index::Index;
use crate::debug::OrLog;
use crate::workspace::paths::{open_regular, read_up_to};

/// A larger index tracks nothing. This is about two million files.
const LARGEST: u64 = 256 << 20;

#[derive(Debug)]
pub struct Tracked {
    parts: Mutex<Vec<File>>,
    names: OnceLock<Index>,
}

impl Tracked {
    pub fn open(git_directory: &Path) -> Self {
        let entries = git_directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(1000);
        let shared = entries.filter(|entry| {
            entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(b"sharedindex.")
        });
        // Git touches the shared part that is in use each time it reads it.
        let shared =
            shared.max_by_key(|entry| entry.metadata().and_then(|found| found.modified()).ok());
        let paths = [
            shared.map(|entry| entry.path()),
            Some(git_directory.join("index")),
        ];
        Self {
            parts: Mutex::new(
                paths
                    .iter()
                    .flatten()
                    .filter_map(|path| open_regular(path).or_log())
                    .collect(),
            ),
            names: OnceLock::new(),
        }
    }

    pub fn names(&self) -> &Index {
        self.names.get_or_init(|| {
            let parts = std::mem::take(&mut *self.parts.lock()).into_iter();
            Index::parse(parts.filter_map(|part| read_up_to(part, LARGEST).or_log()))
        })
    }
}
