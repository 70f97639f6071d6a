//! Finds the agent that a name or a path stands for. Of the built-in profiles only the names are
//! looked through, and a profile is parsed when it is chosen, so their number costs a run nothing.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::agent::{Agent, Words};

/// One file of `policies/agents/`.
struct BuiltIn {
    file: &'static str,
    programs: &'static [&'static str],
    packages: &'static [&'static str],
    json: &'static str,
    parsed: OnceLock<Box<Agent>>,
}

// It defines `BUILT_IN`, an array of those.
include!(concat!(env!("OUT_DIR"), "/agents.rs"));

impl BuiltIn {
    fn agent(&'static self) -> &'static Agent {
        let parse = || serde_json::from_str(self.json).expect("a test loads policies/agents/");
        self.parsed.get_or_init(parse)
    }
}

/// A profile in the user's config directory.
pub struct Own {
    pub path: PathBuf,
    /// With the built-in profile that it extends.
    pub agent: Agent,
    /// Those that the file itself lists.
    pub credentials: Words,
}

/// Set once they have been read.
pub static USERS: OnceLock<Vec<Own>> = OnceLock::new();

pub fn users() -> &'static [Own] {
    USERS.get().map_or(&[], Vec::as_slice)
}

/// The names by which an agent is recognised.
#[derive(Clone, Copy)]
pub struct Names {
    pub programs: &'static [&'static str],
    pub packages: &'static [&'static str],
}

impl Names {
    pub fn of(agent: &'static Agent) -> Self {
        Self {
            programs: &agent.programs,
            packages: &agent.packages,
        }
    }

    /// Whether `word` is the name of one of the programs or packages, or a path to one.
    pub fn include(self, word: &str) -> bool {
        let unversioned = word
            .rsplit_once('@')
            .filter(|(name, version)| !name.is_empty() && !version.contains('/'));
        let word = unversioned.map_or(word, |(name, _)| name);
        let name = word.rsplit('/').next().unwrap_or(word);
        self.programs.contains(&name) || self.packages.contains(&word) || self.has_file(word)
    }

    /// Whether `path` leads into one of the packages, or into its build for this platform.
    pub fn has_file(self, path: &str) -> bool {
        let inner = path.rsplit_once("/node_modules/");
        let Some((_, inner)) = inner.or_else(|| path.rsplit_once("/share/")) else {
            return false;
        };
        let mut rests = self.packages.iter().filter_map(|it| inner.strip_prefix(it));
        rests.any(|rest| rest.starts_with('/') || rest.starts_with("-linux"))
    }
}

/// The first agent whose names `fit`. The user's own profiles come first.
pub fn find(fit: impl Fn(Names) -> bool) -> Option<&'static Agent> {
    let users = users()
        .iter()
        .map(|own| &own.agent)
        .find(|agent| fit(Names::of(agent)));
    let names = |entry: &BuiltIn| Names {
        programs: entry.programs,
        packages: entry.packages,
    };
    users.or_else(|| Some(BUILT_IN.iter().find(|entry| fit(names(entry)))?.agent()))
}

/// The profile in `policies/agents/FILE.toml`.
pub fn built_in(file: &str) -> Option<&'static Agent> {
    let entry = BUILT_IN.iter().find(|entry| entry.file == file);
    entry.map(BuiltIn::agent)
}

/// The names of the built-in files that describe an agent.
pub fn files() -> impl Iterator<Item = &'static str> {
    let agents = BUILT_IN.iter().filter(|entry| !entry.programs.is_empty());
    agents.map(|entry| entry.file)
}
