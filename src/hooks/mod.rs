//! The user's hooks, in Goose's format.

use std::sync::Arc;

use crate::inspect::{Context, Inspector};
use crate::model::Failures;
use crate::request::{Caller, Request};

// SKELETON: the whole file.

pub struct Hooks;

impl Hooks {
    /// `None` if there are no hooks.
    pub fn load(_context: &Context, _run: &str, _failures: &Failures) -> anyhow::Result<Option<Arc<Self>>> {
        Ok(None)
    }

    /// The hooks that can refuse.
    pub fn inspector(self: &Arc<Self>) -> Option<Arc<dyn Inspector>> {
        None
    }

    pub fn session_started(&self) {}

    /// For `--task`, and a message typed at a question.
    pub fn prompt_submitted(&self, _text: &str) {}

    /// A request was carried out, or failed or was denied for the reason given. Called before the caller goes on,
    /// so it must not wait.
    pub fn settled(&self, _request: &Request, _caller: &dyn Caller, _outcome: Result<(), &str>) {}

    /// The agent's process has exited.
    pub fn stopped(&self) {}

    /// Everything has ended. Waits for hooks that are still running.
    pub fn session_ended(&self) {}
}
