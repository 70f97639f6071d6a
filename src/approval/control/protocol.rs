//! What goes over the control socket: one JSON object a line.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::gateway::{Answer, By, Lifetime};
use crate::text;

pub const VERSION: u32 = 1;
/// The longest message that goes with a refusal, in characters.
pub const MAX_MESSAGE: usize = 500;

/// What a client asks for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
pub enum Call {
    Pending {},
    Watch {},
    Approve(Ruling),
    Deny(Ruling),
    /// Without a mode, it only reports the present one.
    Mode {
        mode: Option<String>,
    },
    /// Reads the rules again; with `workspace`, those of `.guard/` too.
    Reload {
        #[serde(default)]
        workspace: bool,
    },
    Checkpoint {
        name: Option<String>,
    },
    /// Holds the run's changes back until the connection closes.
    Pause {},
}

impl Call {
    /// The one that gives `answer` to the question `id`.
    pub fn answering(id: &str, answer: &Answer) -> Self {
        let call = if answer.allow {
            Self::Approve
        } else {
            Self::Deny
        };
        call(Ruling {
            stand_ins: answer.by == By::StandIns,
            id: id.into(),
            scope: Some(answer.lifetime),
            choice: answer.scope,
            message: answer.message.clone(),
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ruling {
    pub id: String,
    pub scope: Option<Lifetime>,
    /// A position in the question's choices.
    #[serde(default)]
    pub choice: usize,
    pub message: Option<String>,
    /// With a refusal: the caller gets a copy of the file, with stand-ins for its secrets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stand_ins: bool,
}

/// The last line of the response to a call.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub ok: bool,
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<u32>,
}

impl From<Result<Option<String>, String>> for Reply {
    /// From the mode to report, if any, or from an error.
    fn from(result: Result<Option<String>, String>) -> Self {
        let (mode, error) = result.map_or_else(|error| (None, Some(error)), |mode| (mode, None));
        Self {
            ok: error.is_none(),
            version: VERSION,
            error,
            mode,
            checkpoint: None,
        }
    }
}

/// An id names its run, so that a late answer cannot hit a question of another run.
pub fn question_id(run: &str, number: u64) -> String {
    format!("{run}-{number}")
}

pub fn run_of(question_id: &str) -> Option<&str> {
    question_id.rsplit_once('-').map(|(run, _)| run)
}

/// The line that tells a watcher that a question no longer waits.
pub fn closed(question_id: &str) -> Arc<str> {
    line(&serde_json::json!({ "closed": question_id }))
}

/// One line for the socket, which clients may print as it is.
pub fn line(value: &impl Serialize) -> Arc<str> {
    text::json_line(value).into()
}
