//! Puts a request to the inspectors of a run, and merges what they find.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Context, Finding, Inspector, InspectorKind, Level, inspectors};
use crate::request::{Caller, Command, Request, Tool};

/// Inspectors, sorted by the tools that they want to see.
pub struct Inspectors([Vec<(InspectorKind, Arc<dyn Inspector>)>; Tool::ALL.len()]);

impl Inspectors {
    /// The built-in inspectors, followed by `extra`.
    pub fn new(context: &Context, extra: Vec<Arc<dyn Inspector>>) -> Self {
        let mut all = inspectors::built_in(context);
        for inspector in extra {
            let kind = if inspector.sees_whole_requests() {
                InspectorKind::WholeRequest
            } else {
                InspectorKind::Extra
            };
            all.push((kind, inspector));
        }
        Self(Tool::ALL.map(|tool| {
            all.iter()
                .filter(|(_, inspector)| inspector.is_enabled(tool))
                .cloned()
                .collect()
        }))
    }

    /// What the inspectors of the `wanted` kinds find. One that fails denies.
    pub fn inspect(
        &self,
        request: &Request,
        caller: &dyn Caller,
        wanted: impl Fn(InspectorKind) -> bool,
    ) -> Vec<Finding> {
        let mut all = Vec::new();
        for (kind, inspector) in self.0[request.tool() as usize]
            .iter()
            .filter(|(kind, _)| wanted(*kind))
        {
            let name = inspector.name();
            let found = catch_unwind(AssertUnwindSafe(|| inspector.inspect(request, caller)))
                .unwrap_or_else(|_| Err(anyhow::anyhow!("it crashed")))
                .unwrap_or_else(|error| {
                    let reason = format!("the {name} inspector failed: {error:#}");
                    vec![Finding::new(Level::Deny, "inspector.failed", reason)]
                });
            all.extend(found.into_iter().map(|finding| finding.by(name, *kind)));
        }
        all
    }

    pub fn started(&self, command: &Command, caller: &dyn Caller) {
        for (_, inspector) in &self.0[Tool::Shell as usize] {
            inspector.started(command, caller);
        }
    }
}
