//! Judges changes to files, and reads of credentials.

use super::{Context, Finding, Inspector};
use crate::request::{Caller, Request, Tool};

// SKELETON: the whole file.

pub struct EditInspector;

impl EditInspector {
    pub fn new(_context: &Context) -> Self {
        Self
    }
}

impl Inspector for EditInspector {
    fn name(&self) -> &'static str {
        "edit"
    }

    fn is_enabled(&self, _tool: Tool) -> bool {
        true
    }

    fn inspect(&self, _request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}

/// Where a path lies. The most specific place wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Guard's own files.
    Guard,
    /// The workspace, with its git directory.
    Workspace,
    /// Git-ignored build output in the workspace.
    BuildOutput,
    Temporary,
    Cache,
    /// The launched agent's own state.
    AgentState,
    Outside,
}

/// Knows which place a path lies in.
pub struct Places;

impl Places {
    pub fn new(_scene: &std::sync::Arc<crate::scene::Scene>, _policy: &crate::policy::Policy) -> anyhow::Result<Self> {
        Ok(Self)
    }

    pub fn of(&self, _file: &crate::request::File) -> Place {
        Place::Workspace
    }

    /// Whether a rename onto `path` is judged by what the file holds (git settings, agents' settings).
    pub fn is_judged_by_content(&self, _path: &std::path::Path) -> bool {
        false
    }
}
