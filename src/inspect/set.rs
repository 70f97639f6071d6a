//! Puts a request to a group of inspectors, and merges what they find.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Finding, Inspector, Level};
use crate::request::{Caller, Request, Tool};

/// Inspectors, sorted by the tools that they want to see.
pub struct Panel([Vec<Arc<dyn Inspector>>; Tool::ALL.len()]);

impl Panel {
    /// The panel of those `inspectors` that `belongs` takes.
    pub fn new(
        inspectors: &[Arc<dyn Inspector>],
        belongs: impl Fn(&dyn Inspector) -> bool,
    ) -> Self {
        Self(Tool::ALL.map(|tool| {
            inspectors
                .iter()
                .filter(|inspector| belongs(&***inspector) && inspector.is_enabled(tool))
                .cloned()
                .collect()
        }))
    }

    /// Whether it has an inspector of this name for `tool`.
    pub fn has(&self, name: &str, tool: Tool) -> bool {
        self.0[tool as usize]
            .iter()
            .any(|inspector| inspector.name() == name)
    }

    /// All findings. An inspector that fails denies.
    pub fn inspect(&self, request: &Request, caller: &dyn Caller) -> Vec<Finding> {
        let mut all = Vec::new();
        for inspector in &self.0[request.tool() as usize] {
            let outcome = catch_unwind(AssertUnwindSafe(|| inspector.inspect(request, caller)));
            let mut found = outcome
                .unwrap_or_else(|_| Err(anyhow::anyhow!("it crashed")))
                .unwrap_or_else(|error| {
                    let reason = format!("the {} inspector failed: {error:#}", inspector.name());
                    vec![Finding::new(Level::Deny, "inspector.failed", reason)]
                });
            found
                .iter_mut()
                .for_each(|finding| finding.inspector = inspector.name().into());
            if all.is_empty() {
                all = found
            } else {
                all.append(&mut found)
            }
        }
        all
    }
}
