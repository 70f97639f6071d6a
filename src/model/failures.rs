//! Reports that a hook or a model has failed.

use std::sync::Arc;

/// Where the failures of hooks and model calls are reported.
#[derive(Clone)]
pub struct Failures(Arc<Report>);

type Report = dyn Fn(u32, &str, &str) + Send + Sync;

impl Failures {
    /// `report` gets the pid that was being judged (0 for none), an id such as `hook.failed`, and
    /// one line of text.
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
