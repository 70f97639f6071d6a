//! The model client, for the adversary inspector and smart mode.

use std::sync::Arc;

use crate::request::{Caller, Command};
use crate::scene::Scene;

// SKELETON: the whole file.

/// The `[model]` table of a policy.
#[derive(Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
pub struct Settings {
    pub api_key_env: Option<String>,
}

/// The hooks and model calls that failed, for the summary.
#[derive(Clone, Default)]
pub struct Failures(Arc<parking_lot::Mutex<Vec<String>>>);

impl Failures {
    pub fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// Asks a model whether an unknown command is read-only.
pub struct Classifier;

impl Classifier {
    pub fn new(_settings: &Settings, _scene: &Arc<Scene>, _failures: &Failures) -> Self {
        Self
    }

    /// False on any failure.
    pub fn is_read_only(&self, _command: &Command, _caller: &dyn Caller) -> bool {
        false
    }
}
