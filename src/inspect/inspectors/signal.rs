//! Judges signals. Those within the run never come here.

use crate::inspect::{Finding, Inspector, Level};
use crate::request::{Caller, Request, Tool};

pub struct SignalInspector;

impl Inspector for SignalInspector {
    fn name(&self) -> &'static str {
        "signal"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Signal
    }

    fn inspect(&self, _request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        Ok(vec![Finding::new(
            Level::Ask,
            "signal.outside",
            "signals a process that is not part of this run",
        )])
    }
}
