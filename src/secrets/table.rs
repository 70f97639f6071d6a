//! The secrets that guard keeps from one run, each with its stand-in and its hosts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::binding::{Binding, Host};
use super::key::{self, Key};
use super::stand_in;

/// A secret where it was found.
#[derive(Clone, Copy, Default)]
pub struct Found<'a> {
    /// The variable or the setting that holds it. Empty in free text.
    pub name: &'a str,
    /// The secret as it is written there. The stand-in has this length.
    pub value: &'a [u8],
    /// What a program makes of it, if escapes make that something else.
    pub meaning: Option<&'a [u8]>,
    /// `None` for a variable of guard's environment.
    pub file: Option<&'a Path>,
    /// The hosts that the user has given it for in that place. Never what the run has written.
    pub hosts: &'a [Host],
}

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub struct Secret {
    pub value: Vec<u8>,
    /// What a server expects, and a program would print.
    pub meaning: Vec<u8>,
    pub stand_in: String,
    /// Each name that it has been found under, with the file if it was in one.
    pub places: Vec<(String, Option<PathBuf>)>,
    pub hosts: Vec<Host>,
}

impl Secret {
    /// Whether guard puts it in place on the wire, so that a program can work with the stand-in.
    pub fn is_bound(&self) -> bool {
        !self.hosts.is_empty()
    }
}

pub struct Table {
    state_directory: PathBuf,
    key: OnceLock<Key>,
    bindings: Vec<Binding>,
    entries: RwLock<Entries>,
    is_released: AtomicBool,
}

#[derive(Default)]
struct Entries {
    by_stand_in: HashMap<Vec<u8>, Arc<Secret>>,
}

impl Table {
    /// Reads nothing yet. `bindings` are the policy's.
    pub fn new(state_directory: &Path, bindings: Vec<Binding>) -> Self {
        Self {
            state_directory: state_directory.to_owned(),
            key: OnceLock::new(),
            bindings,
            entries: RwLock::default(),
            is_released: AtomicBool::new(false),
        }
    }

    /// The stand-in for `value`, which is not registered by this.
    pub fn stand_in(&self, value: &[u8]) -> String {
        stand_in::of(
            value,
            self.key.get_or_init(|| key::load(&self.state_directory)),
        )
    }

    /// The secret that `value` stands in for.
    pub fn behind(&self, value: &[u8]) -> Option<Arc<Secret>> {
        self.entries.read().by_stand_in.get(value).cloned()
    }

    /// Adds a secret, or another place of a known one. It is bound to the hosts that come with it,
    /// and to those of its name. `None` if the value is itself a stand-in: the run can write those
    /// anywhere, so they gain no name and no host.
    pub fn register(&self, found: Found) -> Option<Arc<Secret>> {
        if self.behind(found.value).is_some() {
            return None;
        }
        // A client may take a login apart, and send the password in another way.
        if let Some((_, password)) = stand_in::basic_login(found.value) {
            self.register(Found {
                value: password.as_bytes(),
                meaning: None,
                ..found
            })?;
        }
        let stand_in = self.stand_in(found.value);
        let hosts = [found.hosts, &self.hosts_of(found.name)].concat();
        let mut entries = self.entries.write();
        let entry = entries.by_stand_in.entry(stand_in.clone().into());
        let entry = entry.or_insert_with(|| {
            Arc::new(Secret {
                value: found.value.to_vec(),
                meaning: found.meaning.unwrap_or(found.value).to_vec(),
                stand_in,
                places: Vec::new(),
                hosts: Vec::new(),
            })
        });
        let secret = Arc::make_mut(entry);
        let place = (found.name.to_owned(), found.file.map(Path::to_owned));
        add_new(&mut secret.places, [place]);
        add_new(&mut secret.hosts, hosts);
        Some(entry.clone())
    }

    /// The hosts to which a secret of this name is bound.
    pub fn hosts_of(&self, name: &str) -> Vec<Host> {
        let bindings = self.bindings.iter().filter(|binding| binding.name == name);
        bindings.flat_map(|binding| binding.hosts.clone()).collect()
    }

    /// A command is about to get a real secret, which it could print. From now on, requests to the
    /// agent's model are masked. Call it before the command can have the secret.
    pub fn note_release(&self) {
        self.is_released.store(true, SeqCst);
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
