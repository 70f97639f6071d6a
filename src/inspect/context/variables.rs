//! Guard's environment, as far as a run inherits it.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::sync::Arc;

use crate::policy::Policy;
use crate::secrets::{self, Host, Table};
use crate::workspace::{Workspace, path_in, read_regular};

const LARGEST_SETTINGS: u64 = 1 << 20;

pub fn table(workspace: &Workspace, policy: &Arc<Policy>) -> Table {
    let (declared, policy) = (policy.secrets.iter(), policy.clone());
    let settings = secrets::Settings {
        bindings: declared.map(|secret| secret.binding.clone()).collect(),
        is_unbound: Box::new(move |found| {
            policy.withholds_from_all(found.name)
                || found.file.is_none() && policy.gives_to_all(found.name)
        }),
    };
    Table::new(&workspace.state_dir, settings)
}

/// The variables that a run inherits, with their real values. Their secrets go into `table`.
pub fn read(table: &Table, workspace: &Workspace, policy: &Policy) -> Vec<(OsString, OsString)> {
    let mut environment: Vec<_> = std::env::vars_os().collect();
    environment.retain(|(name, _)| policy.passes_variable(name));
    let npm_settings = LazyCell::new(|| users_npm_settings(workspace).unwrap_or_default());
    table.read_variables(&environment, |name| registries_using(name, &npm_settings));
    environment
}

/// The project's own `.npmrc` does not count: a run could have written it.
fn users_npm_settings(workspace: &Workspace) -> Option<String> {
    let usual = workspace.home.as_ref().map(|home| home.join(".npmrc"));
    let file = path_in("NPM_CONFIG_USERCONFIG").or(usual)?;
    crate::text::decode(&read_regular(&file, LARGEST_SETTINGS).ok()?).ok()
}

/// The hosts of lines such as `//npm.example/:_authToken=${NAME}`.
fn registries_using(name: &str, settings: &str) -> Vec<Host> {
    let lines = settings.lines().filter_map(|line| {
        let (key, value) = line.trim().strip_prefix("//")?.split_once('=')?;
        let variable = value.trim_matches([' ', '"', '\'']).strip_prefix("${")?;
        let host = key.split('/').next()?;
        (variable.trim_end_matches(['}', '?']) == name).then(|| host.parse().ok())?
    });
    lines.collect()
}
