//! Turns a run's audit log into a least-privilege policy.
//!
//! The log says which requests needed more than the defaults give. The gateway, with only the
//! defaults, says which part of each it was: the command in a script, or the end of a rename.

mod needs;
mod paths;
mod requests;

use anyhow::ensure;
use rustc_hash::FxHashSet;

use self::needs::Needs;
use crate::audit::{Entry, Reader};
use crate::gateway::{APPROVAL_COVERS_IT, By, LACKS_SECRETS};
use crate::policy::Mode;
use crate::request::Request;
use crate::text::counted;
use crate::workspace::Workspace;

pub struct Suggestion {
    /// The text of a policy file.
    pub policy: String,
    /// What it leaves out.
    pub remarks: Vec<String>,
}

impl Suggestion {
    /// With `with_unanswered`, questions that nobody answered count as allowed.
    pub fn from_log(
        log: &mut Reader,
        here: &Workspace,
        with_unanswered: bool,
    ) -> anyhow::Result<Self> {
        ensure!(log.advance()?, "{} holds no record", log.path.display());
        let first = log.entry()?;
        ensure!(
            first.is_event("start"),
            "{}: the log does not start with a run's first record",
            log.position()
        );
        let mut needs = Needs::new(&first, here)?;
        let mut seen = FxHashSet::default();
        let mut unanswered = 0;
        let is_strict = needs.gateway.mode() != Mode::default();
        while log.advance()? {
            let entry = log.entry()?;
            let is_unanswered = match entry.by {
                By::StandIns => !entry.asked && entry.reason == LACKS_SECRETS,
                By::User | By::Answer | By::Withdrawn => false,
                _ => entry.is_denied() && entry.asked,
            };
            let is_allowed = !entry.is_denied() && entry.by != By::StandIns;
            let is_notable = entry.is_serious()
                || is_strict
                || entry.by == By::Rule && entry.input.protocol == "listen";
            if entry.tool == "shell" {
                needs.note_exec(&entry, is_notable);
            }
            if is_unanswered && !with_unanswered {
                unanswered = entry.times().saturating_add(unanswered);
            } else if (is_unanswered || is_allowed)
                && is_notable
                && entry.by != By::Profile
                && !is_covered_by_a_command(&entry)
                && let Some(request) = entry.request()
                && (matches!(request, Request::Edit(_))
                    || seen.insert(blake3::hash(
                        format!("{request:?}{:?}", entry.beneficiary).as_bytes(),
                    )))
            {
                needs.add(request, &entry);
            }
        }
        let mut remarks: Vec<_> = needs
            .beyond_rules
            .iter()
            .take(20)
            .map(|what| format!("no rule can be written for: {what}"))
            .collect();
        if unanswered > 0 {
            remarks.push(format!(
                "left out: {} that nobody answered; --denied allows those too",
                counted(unanswered, "question")
            ));
        }
        Ok(Self {
            policy: needs.policy(&first),
            remarks,
        })
    }
}

/// Whether an allowed command brought the permission with it, as its rule will again.
fn is_covered_by_a_command(entry: &Entry) -> bool {
    let cites_a_command = ["the rule shell(", "the remembered answer shell("]
        .iter()
        .any(|start| entry.reason.starts_with(start));
    entry.tool != "shell"
        && !entry.is_denied()
        && (cites_a_command || entry.reason == APPROVAL_COVERS_IT && entry.tool != "container")
}
