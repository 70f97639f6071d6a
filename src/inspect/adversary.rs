//! A model reviews requests against the user's `adversary.md`.

use super::{Context, Finding, Inspector};
use crate::request::{Caller, Request, Tool};

// SKELETON: the whole file.

pub struct AdversaryInspector;

impl AdversaryInspector {
    /// `None` without an `adversary.md`.
    pub fn load(
        _context: &Context,
        _task: Option<&str>,
        _failures: &crate::model::Failures,
    ) -> anyhow::Result<Option<Self>> {
        Ok(None)
    }
}

impl Inspector for AdversaryInspector {
    fn name(&self) -> &'static str {
        "adversary"
    }

    fn is_enabled(&self, _tool: Tool) -> bool {
        true
    }

    fn inspect(&self, _request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}
