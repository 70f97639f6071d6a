//! The secrets that guard keeps from one run, each with its stand-in and its hosts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use parking_lot::RwLock;
use percent_encoding::percent_decode;

use super::binding::{Binding, Destination, Host};
use super::judge::{self, Setting};
use super::key::{self, Key};
use super::secret::Secret;
use super::variables::{self, Variable};
use super::{built_in, stand_in};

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

/// What the policy says about secrets.
pub struct Settings {
    /// Its `[[secret]]` tables.
    pub bindings: Vec<Binding>,
    /// Whether rules leave a secret unbound: nobody may have it, or everybody has it already.
    pub is_unbound: Box<dyn Fn(&Found) -> bool + Send + Sync>,
}

pub struct Table {
    state_directory: PathBuf,
    key: OnceLock<Key>,
    settings: Settings,
    by_stand_in: RwLock<BTreeMap<Vec<u8>, Arc<Secret>>>,
    variables: OnceLock<Vec<Variable>>,
    has_unbound: AtomicBool,
    is_released: AtomicBool,
    on_release: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Table {
    /// Reads nothing yet.
    pub fn new(state_directory: &Path, settings: Settings) -> Self {
        Self {
            state_directory: state_directory.to_owned(),
            key: OnceLock::new(),
            settings,
            by_stand_in: RwLock::default(),
            variables: OnceLock::new(),
            has_unbound: AtomicBool::new(false),
            is_released: AtomicBool::new(false),
            on_release: OnceLock::new(),
        }
    }

    /// As [`judge::secret_parts`], but a name that the policy declares always holds a secret.
    pub fn secret_parts(&self, name: &[u8], value: &[u8], setting: Setting) -> Vec<Range<usize>> {
        let parts = judge::secret_parts(name, value, setting);
        if parts.is_empty() && value.len() >= judge::SHORTEST && self.declares(name) {
            return Vec::from_iter(Some(0..value.len()));
        }
        parts
    }

    fn declares(&self, name: &[u8]) -> bool {
        let mut bindings = self.settings.bindings.iter();
        bindings.any(|binding| binding.name.as_bytes() == name)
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
        self.by_stand_in.read().get(value).cloned()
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
        let mut hosts = self.hosts_of(found.name);
        let is_bound_by_name = !hosts.is_empty();
        hosts.extend_from_slice(found.hosts);
        if (self.settings.is_unbound)(&found) {
            hosts.clear();
        }
        let mut secrets = self.by_stand_in.write();
        let entry = secrets.entry(stand_in.clone().into()).or_insert_with(|| {
            Arc::new(Secret {
                value: found.value.to_vec(),
                meaning: found.meaning.unwrap_or(found.value).to_vec(),
                stand_in,
                places: Vec::new(),
                hosts: Vec::new(),
                is_declared: false,
                is_for_tools: true,
                is_common_word: is_common_word(found.value),
            })
        });
        let secret = Arc::make_mut(entry);
        let place = (found.name.to_owned(), found.file.map(Path::to_owned));
        add_new(&mut secret.places, [place]);
        add_new(&mut secret.hosts, hosts);
        secret.is_declared |= self.declares(found.name.as_bytes());
        secret.is_for_tools &= found.file.is_some() && !is_bound_by_name;
        self.has_unbound.fetch_or(!secret.is_bound(), SeqCst);
        Some(entry.clone())
    }

    /// Registers the secrets in guard's `environment`. `hosts_for` gives the hosts for which the
    /// user's settings use a variable.
    pub fn read_variables(
        &self,
        environment: &[(OsString, OsString)],
        hosts_for: impl Fn(&str) -> Vec<Host>,
    ) {
        for (name, value) in environment {
            let (name, value) = (name.to_string_lossy(), value.as_bytes());
            for part in self.secret_parts(name.as_bytes(), value, Setting::Environment) {
                let url = variables::url_with_login(value, &part);
                let decoded: Vec<u8> = percent_decode(&value[part.clone()]).collect();
                let mut hosts = hosts_for(&name);
                hosts.extend(url.and_then(|url| url.parse().ok()));
                self.register(Found {
                    name: &name,
                    value: &value[part],
                    meaning: url.map(|_| &*decoded),
                    file: None,
                    hosts: &hosts,
                });
            }
        }
        let secrets = self.select(|_| true);
        self.variables
            .get_or_init(|| variables::holding(environment, secrets));
    }

    /// The variables of guard's environment that hold secrets.
    pub fn variables(&self) -> &[Variable] {
        self.variables.get().map_or(&[], Vec::as_slice)
    }

    /// Whether a secret may be known that has no hosts. This is cheap.
    pub fn has_unbound(&self) -> bool {
        self.has_unbound.load(SeqCst)
    }

    /// The variable that the run knows as `name` with the value `shown`, from guard's environment
    /// or from a file, unless it works on the wire.
    pub fn unbound_variable(&self, name: &OsStr, shown: &OsStr) -> Option<Variable> {
        let mut inherited = self.variables().iter();
        let inherited = inherited.find(|it| it.name == name && it.shown == shown);
        let variable = inherited.cloned().or_else(|| {
            let secret = self.behind(shown.as_bytes())?;
            let is_its = secret.names().any(|own| name == own);
            is_its.then(|| Variable {
                name: name.to_owned(),
                real: OsStr::from_bytes(&secret.meaning).to_owned(),
                shown: shown.to_owned(),
                secrets: vec![secret],
            })
        });
        variable.filter(|it| !it.secrets.iter().any(|secret| secret.is_bound()))
    }

    /// The hosts to which a secret of this name is bound.
    pub fn hosts_of(&self, name: &str) -> Vec<Host> {
        if !self.declares(name.as_bytes()) {
            return built_in::hosts_of(name);
        }
        let bindings = self.settings.bindings.iter();
        let bindings = bindings.filter(|binding| binding.name == name);
        bindings.flat_map(|binding| binding.hosts.clone()).collect()
    }

    /// The secrets that `is_wanted`.
    pub fn select(&self, is_wanted: impl Fn(&Secret) -> bool) -> Vec<Arc<Secret>> {
        let secrets = self.by_stand_in.read();
        let wanted = secrets.values().filter(|secret| is_wanted(secret));
        wanted.cloned().collect()
    }

    pub fn bound_to(&self, destination: Destination) -> Vec<Arc<Secret>> {
        self.select(|secret| secret.is_bound_to(destination))
    }

    /// A command is about to get a real secret, which it could print. From now on, requests to the
    /// agent's model are masked. Call it before the command can have the secret.
    pub fn note_release(&self) {
        if !self.is_released.swap(true, SeqCst) {
            self.on_release.get().inspect(|react| react());
        }
    }

    pub fn is_released(&self) -> bool {
        self.is_released.load(SeqCst)
    }

    /// Has `react` called at the first release.
    pub fn on_release(&self, react: impl Fn() + Send + Sync + 'static) {
        self.on_release.get_or_init(|| Box::new(react));
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// Whether `value` is a word in the path of the working directory or of the home directory.
fn is_common_word(value: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_lowercase() || b"-_".contains(byte);
    value.iter().all(is_letter)
        && [std::env::current_dir().ok(), std::env::home_dir()]
            .iter()
            .flatten()
            .any(|path| memmem::find(path.as_os_str().as_encoded_bytes(), value).is_some())
}
