//! Which variables of a new program the run has chosen, and whether those matter.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::runtime::{self, SEARCH_PATHS, is_among};
use crate::command::catalogue::is_idle_value;
use crate::request::File;
use crate::workspace::resolve;

pub type Variables = [(OsString, OsString)];

/// The values that the user chose: guard's own, and those that the agent's launchers gave it.
#[derive(Default)]
pub struct Baseline {
    guards: OnceLock<FxHashMap<OsString, OsString>>,
    agents: OnceLock<FxHashMap<OsString, OsString>>,
}

impl Baseline {
    pub fn set_agents(&self, variables: &Variables) {
        self.agents
            .get_or_init(|| variables.iter().cloned().collect());
    }

    fn values(&self, name: &OsStr) -> impl Iterator<Item = &OsString> {
        let guards = self.guards.get_or_init(|| std::env::vars_os().collect());
        let both = std::iter::once(guards).chain(self.agents.get());
        both.filter_map(move |variables| variables.get(name))
    }

    /// Those of `variables` that the run has set or changed.
    pub fn chosen_in<'a>(&self, variables: &'a Variables) -> Chosen<'a> {
        let is_users = |name, value| self.values(name).any(|users| users == value);
        let chosen = variables
            .iter()
            .filter(|(name, value)| !is_users(name, value));
        Chosen(chosen.collect())
    }

    /// Whether one of the `chosen` variables has a name among `patterns`, and a value that matters.
    pub fn any_matters(
        &self,
        chosen: &Chosen,
        patterns: &str,
        is_installed: &dyn Fn(&File) -> bool,
    ) -> bool {
        chosen.0.iter().any(|(name, value)| {
            is_among(patterns, name.as_bytes()) && !self.is_harmless(name, value, is_installed)
        })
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

pub struct Chosen<'a>(Vec<&'a (OsString, OsString)>);

impl Chosen<'_> {
    /// Whether `line` starts with one of the values, as it does for a `GIT_EDITOR` of the run's.
    pub fn supply(&self, line: &str) -> bool {
        let supplies = |value: &OsString| {
            let value = value.as_bytes().trim_ascii();
            !value.is_empty() && line.trim_start().as_bytes().starts_with(value)
        };
        let variables = self.0.iter().filter(|(name, _)| name != "_");
        variables.map(|(_, value)| value).any(supplies)
    }
}
