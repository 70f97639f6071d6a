//! Has a live run take up edited rules.

use std::sync::Arc;

use anyhow::ensure;

use super::file::List;
use crate::policy::profile::sandbox_source;
use crate::policy::{NEEDS_READS, Policy};
use crate::request::Tool;
use crate::workspace::Workspace;

impl Policy {
    /// Reads the layers again, and replaces the rules. Everything else stays as the run began. On
    /// an error, so do the rules.
    ///
    /// The agent can have git bring `.guard/` to an older version, so that is only read again if
    /// the user has asked for it `with_workspace`.
    pub fn reload(&self, workspace: &Workspace, with_workspace: bool) -> anyhow::Result<()> {
        let mut origins = self.origins.lock();
        let mut fresh = Self::load_layers(&origins.options, workspace, None, with_workspace)?;
        // These come from the agent's own settings, which it may have changed since.
        let sandbox = self.profile.as_ref().map(sandbox_source);
        self.copy_rules(sandbox.as_slice(), &mut fresh);
        if !with_workspace {
            self.copy_rules(&origins.of_workspace, &mut fresh);
        }
        let rules = fresh.rules();
        let entries = [&rules.allow, &rules.ask, &rules.deny].map(|set| set.entries());
        for entry in entries.into_iter().flatten() {
            ensure!(
                self.watch_reads || entry.rule.tool() != Some(Tool::Read),
                "{}: the rule `{}` {NEEDS_READS}",
                entry.origin(),
                entry.rule
            );
        }
        if with_workspace {
            origins.of_workspace = fresh.origins.into_inner().of_workspace;
        }
        self.live.replace(fresh.live);
        Ok(())
    }

    /// Adds the rules of the built-in policy `name` until the run ends, as `--policy` would have.
    pub fn add_built_in(&self, name: &str, workspace: &Workspace) -> anyhow::Result<()> {
        self.origins.lock().options.policy.push(name.into());
        self.reload(workspace, false).inspect_err(|_| {
            let named = &mut self.origins.lock().options.policy;
            named.retain(|known| known != name);
        })
    }

    fn copy_rules(&self, sources: &[Arc<str>], to: &mut Self) {
        let rules = self.rules();
        for (list, set) in List::ALL
            .into_iter()
            .zip([&rules.allow, &rules.ask, &rules.deny])
        {
            for entry in set.entries() {
                if sources.contains(&entry.source) {
                    to.live.lists.list(list).push(entry.clone());
                }
            }
        }
    }
}
