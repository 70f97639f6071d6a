//! One hook, and what its exit status and output mean.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use super::code::ContentUse;
use crate::inspect::{Finding, Level};
use crate::model::OnFailure;
use crate::policy::Rule;
use crate::policy::hook_file::Dialect;
use crate::request::Tool;
use crate::secrets;
use crate::sys::hook_runner::{Finished, Program};
use crate::text::clip;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Hook {
    /// The start of its command, for messages.
    pub label: String,
    /// The file that it stands in.
    pub source: String,
    pub matcher: Option<Regex>,
    pub on_failure: OnFailure,
    pub program: Arc<Program>,
    pub dialect: Dialect,
    /// Its `if`: a request must match one of these.
    pub condition: Option<Vec<Rule>>,
    /// Nothing waits for it, so it cannot refuse.
    pub is_async: bool,
    pub content: ContentUse,
}

/// What a hook has against a request: `Confirm` or `Deny`, and why, if it said.
#[derive(Debug, PartialEq)]
pub struct Objection {
    pub level: Level,
    pub reason: String,
    /// The whole run is to end.
    pub ends_run: bool,
}

impl Hook {
    /// What its objection, or its failure, means for the request.
    pub fn finding(&self, outcome: Result<Option<Objection>, String>) -> Option<Finding> {
        let Objection { level, reason, .. } = match outcome {
            Ok(objection) => objection?,
            Err(failure) => {
                return Some(Finding::new(
                    Level::of_failure(self.on_failure)?,
                    "hook.failed",
                    failure,
                ));
            }
        };
        let (id, verb) = if level == Level::Deny {
            ("hook.block", "refuses")
        } else {
            ("hook.ask", "asks about")
        };
        let reason = match reason.as_str() {
            "" => format!("the hook `{}` {verb} it", self.label),
            _ => format!("a hook says: {reason}"),
        };
        Some(Finding::new(level, id, reason))
    }

    /// Whether its matcher takes one of its dialect's names for `tool`.
    pub fn takes(&self, tool: Tool) -> bool {
        self.matched(self.dialect.names(tool)).is_some()
            || self.dialect == Dialect::Guard
                && Dialect::ALL
                    .iter()
                    .any(|it| self.matched(it.names(tool)).is_some())
    }

    /// The first of `contexts` that its matcher takes.
    pub fn matched<'a>(&self, contexts: &'a [impl AsRef<str>]) -> Option<&'a str> {
        contexts.iter().map(AsRef::as_ref).find(|text| {
            self.matcher
                .as_ref()
                .is_none_or(|matcher| matcher.is_match(text))
        })
    }
}

/// The error says how it failed.
pub fn objection(
    Finished {
        status,
        stdout,
        stderr,
    }: &Finished,
) -> Result<Option<Objection>, String> {
    let stdout = String::from_utf8_lossy(stdout);
    let stderr = String::from_utf8_lossy(stderr);
    // A script may print other lines around its answer.
    let answers: Vec<Value> = match serde_json::from_str(&stdout) {
        Ok(whole) => vec![whole],
        Err(_) => stdout
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .filter(Value::is_object)
            .collect(),
    };
    let by_status = (status.code() == Some(2)).then(|| Objection {
        level: Level::Deny,
        reason: one_line(&stderr),
        ends_run: false,
    });
    let objections = answers.iter().flat_map(objections_in).chain(by_status);
    if let Some(objection) =
        objections.max_by_key(|it| (it.ends_run, it.level, !it.reason.is_empty()))
    {
        return Ok(Some(objection));
    }
    let last_words = stderr
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .map(|line| format!(": {}", one_line(line)));
    match (status.code(), status.signal()) {
        // The agent's text may be what broke the JSON, and that must not pass for consent.
        (Some(0), _) if answers.is_empty() && stdout.to_lowercase().contains("decision\"") => {
            Err("its answer is not valid JSON".into())
        }
        (Some(0), _) => Ok(None),
        (Some(code), _) => Err(format!(
            "it exited with status {code}{}",
            last_words.unwrap_or_default()
        )),
        (None, signal) => Err(format!(
            "it was killed by signal {}",
            signal.unwrap_or_default()
        )),
    }
}

/// Goose's form, and Claude Code's.
fn objections_in(answer: &Value) -> impl Iterator<Item = Objection> {
    let specific = &answer["hookSpecificOutput"];
    let forms = [
        (&answer["decision"], &answer["reason"]),
        (
            &specific["permissionDecision"],
            &specific["permissionDecisionReason"],
        ),
    ];
    let halt = (answer["continue"] == false).then(|| Objection {
        level: Level::Deny,
        reason: one_line(answer["stopReason"].as_str().unwrap_or_default()),
        ends_run: true,
    });
    // Letting the original through would do what the hook means to prevent.
    let rewrite = specific["updatedInput"].is_object().then(|| Objection {
        level: Level::Deny,
        reason: one_line(&format!(
            "use this input instead: {}",
            specific["updatedInput"]
        )),
        ends_run: false,
    });
    let decisions = forms.into_iter().filter_map(|(decision, reason)| {
        let level = match decision.as_str()?.to_lowercase().as_str() {
            "block" | "deny" => Level::Deny,
            "ask" | "defer" => Level::Confirm,
            _ => return None,
        };
        Some(Objection {
            level,
            reason: one_line(reason.as_str().unwrap_or_default()),
            ends_run: false,
        })
    });
    decisions.chain(halt).chain(rewrite)
}

pub fn one_line(text: &str) -> String {
    clip(
        &secrets::mask(text)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        280,
    )
}
