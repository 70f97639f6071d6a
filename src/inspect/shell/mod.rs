//! Judges commands.

use super::{Context, Finding, Inspector};
use crate::request::{Caller, Request, Tool};

// SKELETON: the whole file.

pub struct ShellInspector;

impl ShellInspector {
    pub fn new(_context: &Context) -> Self {
        Self
    }
}

impl Inspector for ShellInspector {
    fn name(&self) -> &'static str {
        "shell"
    }

    fn is_enabled(&self, _tool: Tool) -> bool {
        true
    }

    fn inspect(&self, _request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}
