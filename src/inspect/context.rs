//! What the built-in inspectors know.

use std::sync::Arc;

use super::files::places::Places;
use crate::policy::Policy;
use crate::request::{Edit, FileId};
use crate::role::Launch;
use crate::workspace::Workspace;

#[derive(Clone)]
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub policy: Arc<Policy>,
    pub places: Arc<Places>,
    pub launch: Arc<Launch>,
}

impl Context {
    pub fn new(workspace: Workspace, policy: Policy) -> Self {
        let workspace = Arc::new(workspace);
        Self {
            places: Arc::new(Places::new(&workspace, &policy)),
            workspace,
            policy: Arc::new(policy),
            launch: Arc::default(),
        }
    }

    /// Must see each change that succeeds, before its caller goes on. `links` is how many names the
    /// file had that was removed or replaced, and `now` finds what is at the edit's path now.
    pub fn after_change(&self, edit: &Edit, links: u64, now: impl Fn() -> Option<FileId>) {
        self.workspace
            .provenance
            .after_change(edit, links, now, &|file| self.places.is_scratch(file));
        if edit.content.is_some() {
            self.places.startup().after_change(edit);
        }
    }
}
