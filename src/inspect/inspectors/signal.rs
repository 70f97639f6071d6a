//! Judges signals. Within the run, only those come here that could end or open up the agent or a tool.

use crate::inspect::{Finding, Inspector, Level};
use crate::request::{Caller, Programs, Request, Tool};

pub struct SignalInspector;

impl Inspector for SignalInspector {
    fn name(&self) -> &'static str {
        "signal"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Signal
    }

    fn inspect(&self, request: &Request, _caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let Request::Signal(signal) = request else {
            return Ok(Vec::new());
        };
        let target = Programs::of_run().program_of(signal.target.pid);
        let (level, id, reason) = if !target.is_shielded() {
            (
                Level::Ask,
                "signal.outside",
                "signals a process that is not part of this run",
            )
        } else if signal.number == libc::SIGUSR1 && target.has_inspector {
            let reason = "it opens a debugging port, through which any command could read this program's memory";
            (Level::Confirm, "signal.debugger", reason)
        } else {
            (Level::Ask, "signal.agent", "it would end or stop the agent")
        };
        Ok(vec![Finding::new(level, id, reason)])
    }
}
