//! Judges destinations.

use super::{Context, Finding, Inspector};
use crate::request::{Caller, Request, Tool};

// SKELETON: the whole file.

pub struct EgressInspector;

impl EgressInspector {
    pub fn new(_context: &Context) -> Self {
        Self
    }
}

impl Inspector for EgressInspector {
    fn name(&self) -> &'static str {
        "egress"
    }

    fn is_enabled(&self, _tool: Tool) -> bool {
        true
    }

    fn inspect(&self, _request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}
