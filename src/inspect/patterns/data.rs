//! The data in `policies/`, as the build left it. Each file is parsed when first used.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;

use super::links::FollowLinks;
use super::trie::{HOME, PathTrie};
use crate::inspect::Level;
use crate::policy::Profile;
use crate::secrets::files;

use crate::workspace::{Workspace, resolve};

macro_rules! embedded {
    ($name:literal $(, $complete:expr)?) => {
        LazyLock::new(|| {
            let text = include_str!(concat!(env!("OUT_DIR"), "/", $name, ".json"));
            let data = serde_json::from_str(text);
            $(let data = data.map($complete);)?
            data.expect(concat!("a test loads policies/", $name, ".toml"))
        })
    };
}

pub static PLACES: LazyLock<PlaceLists> = embedded!("places");
pub static STATE: LazyLock<StateLists> = embedded!("state");
pub static SERVERS: LazyLock<Servers> = embedded!("servers");
pub static CREDENTIALS: LazyLock<Entries> = embedded!("credentials", with_own_logins);
pub static STARTUP: LazyLock<Entries> = embedded!("startup", with_own_startup_files);

pub type Patterns = Vec<&'static str>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "'de: 'static")]
pub struct PlaceLists {
    pub temporary: Patterns,
    pub outside: Patterns,
    pub caches: Patterns,
    pub build_output: Patterns,
    pub harmless_devices: Patterns,
    pub raw_devices: Patterns,
    pub dispensable: Patterns,
    pub dispensable_in_plan: Patterns,
    pub update_checkers: Patterns,
    pub homes: Patterns,
    moved: BTreeMap<&'static str, &'static str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Servers {
    pub server: Vec<Server>,
}

/// A kind of database server. `policies/servers.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub programs: String,
    pub clients: String,
    pub data: String,
    pub host: Source,
    pub port: Source,
    pub socket: Option<String>,
    pub elsewhere: String,
}

/// Where a client takes a value from.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub options: String,
    pub variables: String,
    pub defaults: String,
}

/// `policies/state.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "'de: 'static")]
pub struct StateLists {
    pub state_homes: Patterns,
    pub data_homes: Patterns,
    pub settings_homes: Patterns,
    pub code_directories: String,
    pub code_endings: String,
    pub settings: String,
    pub settings_endings: String,
    pub readable_endings: String,
    pub bookkeeping_directories: String,
    pub bookkeeping: String,
    pub bookkeeping_endings: String,
    pub bookkeeping_names: String,
    pub records: String,
    pub nameless: String,
    pub general: String,
    pub defaults: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "'de: 'static")]
pub struct Entries {
    #[serde(default)]
    pub public: Patterns,
    pub entry: Vec<Entry>,
}

fn with_own_logins(entries: Entries) -> Entries {
    entries.with_paths("credential.agent", Profile::own_credentials())
}

fn with_own_startup_files(entries: Entries) -> Entries {
    entries.with_paths("startup.agent", Profile::own_startup_files())
}

impl Entries {
    fn with_paths(mut self, id: &str, paths: impl Iterator<Item = &'static str>) -> Self {
        let entry = self.entry.iter_mut().find(|entry| entry.id == id);
        entry.expect("a test adds to it").paths.extend(paths);
        self
    }
}

/// One kind of credential or of start-up file. The files in `policies/` explain the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub id: &'static str,
    pub level: Option<Level>,
    pub reason: &'static str,
    pub paths: Patterns,
    pub except: Patterns,
    pub follow_links: Option<bool>,
    pub link_depth: usize,
    pub holds: Vec<Cow<'static, str>>,
    pub format: Option<files::Format>,
    pub seldom: bool,
    pub free_in: FreeIn,
    pub settings: Option<Format>,
    pub by_name: bool,
    pub is_pointer: bool,
    pub inert: Option<Patterns>,
    pub nests: Patterns,
    pub harmless_links: Patterns,
    pub owners: Patterns,
    pub helpers: Option<Helpers>,
    pub if_linked: bool,
    /// The file that it comes from, where several are joined.
    pub source: Option<&'static str>,
    pub runs: Vec<Cow<'static, str>>,
    pub harmless: Vec<Cow<'static, str>>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FreeIn {
    #[default]
    NewProject,
    NewScratch,
    Nowhere,
}

/// Where the programs that an owner starts may write too.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Helpers {
    Anywhere,
    InNewDirectories,
}

/// The syntax of a settings file.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Git,
    Json,
    Toml,
    Markdown,
    Lines,
}

/// The resolved paths in a variable of guard's environment.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value)
        .filter(|path| path.is_absolute())
        .map(|path| resolve(&path))
        .collect()
}

/// Ties the patterns under `~` to the home directory, and to wherever variables and links move
/// parts of it.
pub fn anchor_home<T: Copy + PartialEq>(
    trie: &mut PathTrie<T>,
    workspace: &Workspace,
    follow: &dyn Fn(T) -> FollowLinks,
) {
    if let Some(home) = &workspace.home {
        trie.alias(home, HOME, None);
        trie.follow_links(HOME, home, follow);
    }
    for (variable, usual) in &PLACES.moved {
        for path in paths_in(variable) {
            for node in trie.nodes_at(usual) {
                trie.alias_marked(&path, node);
                trie.follow_links_below(node, &path, follow);
            }
        }
    }
}

/// A trie that only says whether a pattern matches, built when it is first used.
#[derive(Default)]
pub struct LazyTrie(OnceLock<PathTrie<()>>);

impl LazyTrie {
    pub fn get(&self, patterns: &[&'static str], workspace: &Workspace) -> &PathTrie<()> {
        self.0.get_or_init(|| {
            let mut trie = PathTrie::new(false);
            trie.add_all(patterns, (), &paths_in);
            if patterns.iter().any(|pattern| pattern.starts_with('~')) {
                anchor_home(&mut trie, workspace, &|()| FollowLinks::NotIntoTrees);
            }
            trie
        })
    }
}
