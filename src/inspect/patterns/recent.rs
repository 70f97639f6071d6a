//! Remembers what was worked out for the latest directories, since files come in runs of siblings.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

/// A program that starts opens files in about this many directories.
const REMEMBERED: usize = 16;

/// The newest comes first.
pub struct Recent<T>(Mutex<VecDeque<Known<T>>>);

struct Known<T> {
    directory: Box<[u8]>,
    values: Arc<[T]>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Recent<T> {
    /// `work_out` must give the same whenever `directory` is.
    pub fn get(&self, directory: &[u8], work_out: impl FnOnce() -> Vec<T>) -> Arc<[T]> {
        let is_it = |known: &&Known<T>| *known.directory == *directory;
        if let Some(known) = self.0.lock().iter().find(is_it) {
            return known.values.clone();
        }
        let values: Arc<[T]> = work_out().into();
        let mut recent = self.0.lock();
        recent.truncate(REMEMBERED - 1);
        recent.push_front(Known {
            directory: directory.into(),
            values: values.clone(),
        });
        values
    }
}
