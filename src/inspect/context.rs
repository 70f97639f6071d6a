//! What the built-in inspectors know.

mod agents;
mod variables;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::sync::Arc;

use self::agents::Agents;
use super::files::places::{Place, Places};
use crate::container::Ledger;
use crate::policy::Policy;
use crate::request::{Edit, File, FileId, Program};
use crate::role::{Exec, Identifier, Launch};
use crate::secrets;
use crate::workspace::Workspace;

#[derive(Clone)]
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub policy: Arc<Policy>,
    pub places: Arc<Places>,
    pub launch: Arc<Launch>,
    pub agents: Arc<Agents>,
    pub identifier: Arc<Identifier>,
    pub containers: Arc<Ledger>,
    pub secrets: Arc<secrets::Table>,
}

impl Context {
    pub fn new(workspace: Workspace, policy: Policy) -> Self {
        let (workspace, policy) = (Arc::new(workspace), Arc::new(policy));
        Self {
            places: Arc::new(Places::new(&workspace, &policy)),
            agents: Arc::new(Agents::new(&workspace, policy.profile.as_ref())),
            identifier: Arc::default(),
            containers: Arc::default(),
            secrets: Arc::new(variables::table(&workspace, &policy)),
            workspace,
            policy,
            launch: Arc::default(),
        }
    }

    /// The variables that a run inherits, with their real values. Their secrets are known from now on.
    pub fn read_variables(&self) -> Vec<(OsString, OsString)> {
        variables::read(&self.secrets, &self.workspace, &self.policy)
    }

    /// The program that `exec` has started.
    pub fn identify(&self, exec: &Exec) -> Program {
        let is_outside =
            |file: &File| matches!(self.places.of(file), Place::Outside | Place::Guard);
        self.identifier
            .identify(exec, &self.workspace, &self.policy, &is_outside)
    }

    /// Must see each change that succeeds, before its caller goes on. `links` is how many names the
    /// file had that was removed or replaced, and `now` finds what is at the edit's path now.
    pub fn after_change(&self, edit: &Edit, links: u64, now: impl Fn() -> Option<FileId>) {
        let now = LazyCell::new(now);
        self.identifier.changes.note(edit, || *now);
        self.workspace
            .provenance
            .after_change(edit, links, || *now, &|file| self.places.is_scratch(file));
        if edit.content.is_some() {
            self.places.startup().after_change(edit);
        }
    }
}
