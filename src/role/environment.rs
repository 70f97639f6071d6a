//! Which variables of a new program the run has chosen, and whether those matter.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::runtime::{self, SEARCH_PATHS, is_among};
use crate::command::catalogue::is_idle_value;
use crate::request::File;
use crate::workspace::resolve;

pub type Variables = [(OsString, OsString)];

/// The values that the user chose: those of the launch, and those that its launchers gave the agent.
#[derive(Default)]
pub struct Baseline {
    launched: OnceLock<FxHashMap<OsString, OsString>>,
    agents: OnceLock<FxHashMap<OsString, OsString>>,
}

impl Baseline {
    pub fn set_launched(&self, variables: &Variables) {
        self.launched
            .get_or_init(|| variables.iter().cloned().collect());
    }

    pub fn set_agents(&self, variables: &Variables) {
        self.agents
            .get_or_init(|| variables.iter().cloned().collect());
    }

    fn values(&self, name: &OsStr) -> impl Iterator<Item = &OsString> {
        let both = self.launched.get().into_iter().chain(self.agents.get());
        both.filter_map(move |variables| variables.get(name))
    }

    /// Those of `variables` that the run has set or changed.
    pub fn chosen_in<'a>(
        &'a self,
        variables: &'a Variables,
        is_installed: &'a dyn Fn(&File) -> bool,
    ) -> Chosen<'a> {
        let is_users = |name, value| self.values(name).any(|users| users == value);
        let chosen = variables
            .iter()
            .filter(|(name, value)| !is_users(name, value));
        Chosen {
            variables: chosen.collect(),
            baseline: self,
            is_installed,
        }
    }

    fn is_harmless(
        &self,
        name: &OsStr,
        value: &OsStr,
        is_installed: &dyn Fn(&File) -> bool,
    ) -> bool {
        if name == "NODE_OPTIONS" {
            let users = self.values(name).map(|users| users.as_bytes());
            let added = users
                .filter_map(|users| value.as_bytes().strip_prefix(users))
                .last();
            return runtime::are_plain_node_options(added.map_or(value, OsStr::from_bytes));
        }
        if !is_among(SEARCH_PATHS, name.as_bytes()) {
            // Elsewhere `true` is a program that does nothing. Here it could be a file of the run's.
            let names_a_program = is_among("GIT_* SSH_ASKPASS", name.as_bytes())
                && !name.as_bytes().starts_with(b"GIT_SSL")
                && !name.as_bytes().starts_with(b"GIT_CONFIG")
                && !name.as_bytes().starts_with(b"GIT_TRACE");
            let is_off = value == "/dev/null" || value.is_empty() && name != "GIT_SSL_NO_VERIFY";
            return is_off || names_a_program && is_idle_value(value.as_bytes());
        }
        value.is_empty()
            || std::env::split_paths(value).all(|directory| {
                let mut users = self.values(name).flat_map(std::env::split_paths);
                // A link on the way could be pointed elsewhere after the exec.
                let is_fixed = |path| is_installed(&File::at(path));
                users.any(|known| known == directory)
                    || directory.is_absolute()
                        && !directory.starts_with("/proc")
                        && !directory.starts_with("/dev")
                        && !directory.iter().any(|name| name == "..")
                        && is_fixed(directory.clone())
                        && is_fixed(resolve(&directory))
            })
    }
}

/// Variables that the run has set or changed.
pub struct Chosen<'a> {
    variables: Vec<&'a (OsString, OsString)>,
    baseline: &'a Baseline,
    is_installed: &'a dyn Fn(&File) -> bool,
}

impl Chosen<'_> {
    pub fn names(&self) -> Vec<OsString> {
        self.variables
            .iter()
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Those that have one of these names.
    pub fn among(&self, names: &[OsString]) -> Self {
        let names: FxHashSet<_> = names.iter().collect();
        let variables = self.variables.iter().copied();
        Self {
            variables: variables.filter(|(name, _)| names.contains(name)).collect(),
            ..*self
        }
    }

    /// Whether one has a name among `patterns`, and a value that matters.
    pub fn any_matters(&self, patterns: &str) -> bool {
        self.variables.iter().any(|(name, value)| {
            is_among(patterns, name.as_bytes())
                && !self.baseline.is_harmless(name, value, self.is_installed)
        })
    }

    /// Whether one holds `line`, as a `GIT_EDITOR` of the run's does.
    pub fn supply(&self, line: &str) -> bool {
        let mut values = self
            .variables
            .iter()
            .map(|(_, value)| value.as_bytes().trim_ascii());
        values.any(|value| value.ends_with(line.trim().as_bytes()))
    }
}
