//! A repository's index, opened at once and read when first used.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::index::{Index, LARGEST};
use crate::debug::OrLog;
use crate::workspace::paths::{open_regular, read_regular, read_up_to};

#[derive(Debug)]
pub struct Tracked {
    git_directory: PathBuf,
    file: Mutex<Option<File>>,
    names: OnceLock<Index>,
}

impl Tracked {
    pub fn open(git_directory: &Path) -> Self {
        Self {
            git_directory: git_directory.to_owned(),
            file: Mutex::new(open_regular(&git_directory.join("index")).or_log()),
            names: OnceLock::new(),
        }
    }

    /// The shared part of a split index is opened only now, so this must be called before any
    /// change to one.
    pub fn names(&self) -> &Index {
        self.names.get_or_init(|| {
            let file = self.file.lock().take();
            let bytes = file.and_then(|file| read_up_to(file, LARGEST).or_log());
            Index::parse(&bytes.unwrap_or_default(), |name| {
                read_regular(&self.git_directory.join(name), LARGEST).or_log()
            })
        })
    }
}
