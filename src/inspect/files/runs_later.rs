//! Whether a file later runs outside guard, for those who list files rather than judge a change.

use std::path::Path;
use std::sync::Arc;

use super::guarded::Guarded;
use crate::workspace::Workspace;

pub struct RunsLater(Guarded);

impl RunsLater {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        Self(Guarded::new(workspace))
    }

    /// What a file at `path` can do later, whoever wrote it and whatever it holds.
    pub fn reason(&self, path: &Path, is_link: bool) -> Option<&'static str> {
        let hits = self.0.find(path, None, is_link);
        let hit = hits.iter().find(|hit| !hit.value.if_linked)?;
        Some(hit.value.reason)
    }
}
