//! What a report says.

use serde::Serialize;

use crate::audit::ending::Changes;
use crate::audit::{Denial, Tally};

/// What is reported, in the shape of the JSON form. All text in it has been masked and escaped.
#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub run: String,
    pub command: Vec<String>,
    pub workspace: String,
    pub started: String,
    pub seconds: f64,
    pub status: Option<i32>,
    pub signal: Option<i32>,
    #[serde(flatten)]
    pub changes: Changes,
    /// How many requests failed, whether skipped, refused or unlisted.
    pub denied: u64,
    /// Questions that nobody answered.
    pub skipped: Vec<Denial>,
    /// What the policy or a person said no to.
    pub refused: Vec<Denial>,
    #[serde(flatten)]
    pub tally: Tally,
    pub audit_log: String,
}
