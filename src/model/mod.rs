//! The model client, for the adversary inspector and smart mode.

mod settings;

use std::sync::Arc;

pub use settings::{OnFailure, Seconds, Settings};

use crate::request::{Caller, Command};
use crate::scene::Scene;

// SKELETON: the whole file.

/// Where the failures of hooks and model calls are reported.
#[derive(Clone)]
pub struct Failures(Arc<Report>);

type Report = dyn Fn(u32, &str, &str) + Send + Sync;

impl Failures {
    /// `report` gets the pid that was being judged (0 for none), an id such as `hook.failed`, and one line of text.
    pub fn new(report: impl Fn(u32, &str, &str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(report))
    }

    pub fn report(&self, pid: u32, id: &str, text: &str) {
        (self.0)(pid, id, text);
    }
}

impl Default for Failures {
    /// Reports on stderr, for commands that keep no records.
    fn default() -> Self {
        Self::new(|_, _, text| crate::text::tell(text))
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
