//! A cache by path, whose values are each made once.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

/// While a value is being made, only those who need that same value wait.
#[derive(Debug)]
pub struct OnceMap<V>(RwLock<FxHashMap<Box<OsStr>, Arc<OnceLock<V>>>>);

impl<V: Clone> OnceMap<V> {
    pub fn new() -> Self {
        Self(RwLock::default())
    }

    pub fn get(&self, path: &Path) -> Option<V> {
        self.0.read().get(path.as_os_str())?.get().cloned()
    }

    /// `None` for a new path once there are `limit` others.
    pub fn get_or_init(&self, path: &Path, limit: usize, make: impl FnOnce() -> V) -> Option<V> {
        self.get(path).or_else(|| {
            let mut cells = self.0.write();
            if cells.len() >= limit && !cells.contains_key(path.as_os_str()) {
                return None;
            }
            let cell = cells.entry(path.as_os_str().into()).or_default().clone();
            drop(cells);
            Some(cell.get_or_init(make).clone())
        })
    }
}
