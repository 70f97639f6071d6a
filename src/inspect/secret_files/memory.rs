//! What a run has learnt about the secrets in files: which were withheld, and which are none.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::secrets::MASK;
use crate::secrets::files::{Format, Withheld};

/// Past this many, a value that the run has written gets a stand-in like any other.
const MOST_OWN_VALUES: usize = 100_000;

/// A secret, and where it was.
#[derive(Clone, PartialEq, Eq)]
pub struct Origin {
    pub secret: Withheld,
    /// Its variable or setting, as people know it.
    pub name: String,
    pub format: Format,
    /// `None` for a variable of guard's environment.
    pub file: Option<PathBuf>,
}

impl Origin {
    pub fn is_in(&self, path: &Path) -> bool {
        self.file.as_deref() == Some(path)
    }

    pub fn title(&self) -> &str {
        if self.name.is_empty() {
            "a secret"
        } else {
            &self.name
        }
    }
}

#[derive(Default)]
pub struct Memory {
    /// Held alone while guard writes secrets to a file. A file that is judged when it is half
    /// written could seem to hold none.
    pub writing: RwLock<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the digest of the secret.
    origins: FxHashMap<blake3::Hash, Vec<Arc<Origin>>>,
    own_values: FxHashSet<blake3::Hash>,
    /// For each text that would give secrets another name or host, their names.
    moves: FxHashMap<blake3::Hash, String>,
    /// The files of which the run has had copies.
    copied: FxHashSet<PathBuf>,
    /// What has been written to the store of removed secrets, or read from it.
    removed: Vec<Arc<Origin>>,
    /// The files and programs for which the user has chosen stand-ins.
    declined: FxHashSet<(PathBuf, String)>,
    /// The process that was last told about its copy, and the file.
    told: (u32, PathBuf),
    committed: FxHashMap<PathBuf, Arc<[Vec<u8>]>>,
}

impl Memory {
    pub fn remember(&self, origin: Origin) -> Arc<Origin> {
        let mut state = self.state.lock();
        let known = state.origins.entry(blake3::hash(&origin.secret.value));
        let known = known.or_default();
        if let Some(same) = known.iter().find(|it| ***it == origin) {
            return same.clone();
        }
        let origin = Arc::new(origin);
        known.push(origin.clone());
        origin
    }

    pub fn origins(&self) -> Vec<Arc<Origin>> {
        let state = self.state.lock();
        state.origins.values().flatten().cloned().collect()
    }

    pub fn origins_of(&self, value: &[u8]) -> Vec<Arc<Origin>> {
        let state = self.state.lock();
        let origins = state.origins.get(&blake3::hash(value));
        origins.cloned().unwrap_or_default()
    }

    /// The run has written `value` itself, so a stand-in would keep nothing from it.
    pub fn note_own(&self, value: &[u8]) {
        let mut state = self.state.lock();
        if state.own_values.len() < MOST_OWN_VALUES {
            state.own_values.insert(blake3::hash(value));
        }
    }

    /// A program that was given a real secret may have written that.
    pub fn is_own(&self, value: &[u8]) -> bool {
        let (state, digest) = (self.state.lock(), blake3::hash(value));
        state.own_values.contains(&digest) && !state.origins.contains_key(&digest)
    }

    pub fn note_move(&self, text: &[u8], names: String) {
        self.state.lock().moves.insert(blake3::hash(text), names);
    }

    /// The secrets to which `text` gives another name or host.
    pub fn moved_in(&self, text: &[u8]) -> Option<String> {
        let state = self.state.lock();
        let digest = (!state.moves.is_empty()).then(|| blake3::hash(text))?;
        state.moves.get(&digest).cloned()
    }

    pub fn note_copied(&self, path: &Path) {
        self.state.lock().copied.insert(path.to_owned());
    }

    pub fn was_copied(&self, path: &Path) -> bool {
        self.state.lock().copied.contains(path)
    }

    pub fn note_declined(&self, path: &Path, program: &str) {
        let declined = &mut self.state.lock().declined;
        declined.insert((path.to_owned(), program.to_owned()));
    }

    pub fn is_declined(&self, path: &Path, program: &str) -> bool {
        let declined = &self.state.lock().declined;
        declined.contains(&(path.to_owned(), program.to_owned()))
    }

    /// Whether the process has yet to be told that it has a copy of `path`.
    pub fn is_news(&self, pid: u32, path: &Path) -> bool {
        let now = (pid, path.to_owned());
        std::mem::replace(&mut self.state.lock().told, now.clone()) != now
    }

    pub fn note_removed(&self, origin: &Arc<Origin>) {
        let removed = &mut self.state.lock().removed;
        if !removed.iter().any(|known| Arc::ptr_eq(known, origin)) {
            removed.push(origin.clone());
        }
    }

    pub fn removed(&self) -> Vec<Arc<Origin>> {
        self.state.lock().removed.clone()
    }

    /// The versions of `path` in the repository, which `find` is asked for once.
    pub fn committed(&self, path: &Path, find: impl FnOnce() -> Vec<Vec<u8>>) -> Arc<[Vec<u8>]> {
        if let Some(known) = self.state.lock().committed.get(path) {
            return known.clone();
        }
        let versions = Arc::<[_]>::from(find());
        let committed = &mut self.state.lock().committed;
        committed.insert(path.to_owned(), versions.clone());
        versions
    }

    /// Hides the withheld secrets in lines that people will see.
    pub fn mask(&self, lines: &mut [String]) {
        for origin in self.origins() {
            let value = String::from_utf8_lossy(&origin.secret.value);
            for piece in value.lines().filter(|piece| piece.len() > MASK.len()) {
                for line in lines.iter_mut().filter(|line| line.contains(piece)) {
                    *line = line.replace(piece, MASK);
                }
            }
        }
    }
}
