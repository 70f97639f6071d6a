//! Caches for one run, in bounded memory.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::request::Caller;

/// A map that forgets what has not been used for longest.
pub struct LruMap<K, V> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K, V> Default for LruMap<K, V> {
    fn default() -> Self {
        Self {
            young: FxHashMap::default(),
            old: FxHashMap::default(),
        }
    }
}

impl<K: Hash + Eq, V: Clone> LruMap<K, V> {
    const GENERATION: usize = 10_000;

    pub fn get(&mut self, key: &K) -> Option<V> {
        if !self.young.contains_key(key) {
            let (key, value) = self.old.remove_entry(key)?;
            self.insert(key, value);
        }
        self.young.get(key).cloned()
    }

    pub fn insert(&mut self, key: K, value: V) {
        if self.young.len() >= Self::GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}

/// A model's answers. Equal questions that come together are asked once, and a failure is not
/// remembered.
pub struct AnswerCache<V>(Mutex<LruMap<blake3::Hash, Slot<V>>>);

type Slot<V> = Arc<OnceLock<Result<V, String>>>;

impl<V> Default for AnswerCache<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> AnswerCache<V> {
    /// The known answer, or else the one that `ask` gets.
    pub fn answer(
        &self,
        key: blake3::Hash,
        caller: &dyn Caller,
        ask: impl FnOnce() -> anyhow::Result<V>,
    ) -> Result<V, String> {
        let mut slots = self.0.lock();
        // Those who waited for a failure share it. Later ones ask again.
        let known = slots
            .get(&key)
            .filter(|slot| !matches!(slot.get(), Some(Err(_))));
        let slot = known.unwrap_or_default();
        slots.insert(key, slot.clone());
        drop(slots);
        if slot.get().is_none() {
            caller.will_wait();
        }
        slot.get_or_init(|| ask().map_err(|error| format!("{error:#}")))
            .clone()
    }
}
