//! What the gateway says about a request.

use serde::{Deserialize, Serialize};

use super::intent::Intent;
use crate::inspect::Finding;
use crate::request::{Request, Role};

/// The reason in the verdict on what an approved request goes on to do.
pub const APPROVAL_COVERS_IT: &str = "an approval covers it";

/// The reasons of a verdict by stand-ins: for a program that they serve, and for one that would use
/// the secrets.
pub(super) const GETS_A_COPY: &str = "it gets a copy with stand-ins for the secrets";
pub const LACKS_SECRETS: &str =
    "it gets a copy with stand-ins, since nothing allows it the secrets";

/// What is to happen, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// It goes ahead.
    #[default]
    Allow,
    /// A person decides.
    Ask,
    /// It fails.
    Deny,
}

/// What decided a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum By {
    /// Nothing spoke against it.
    #[default]
    Default,
    /// An inspector's finding.
    Finding,
    /// A rule of the policy.
    Rule,
    /// The mode.
    Mode,
    /// The agent's profile.
    Profile,
    /// The model of smart mode.
    Model,
    /// An earlier answer that covers it.
    Answer,
    /// The person who was asked.
    User,
    /// A question that was not answered in time.
    Timeout,
    /// A question with nobody to ask.
    Nobody,
    /// The caller died while its question waited.
    Withdrawn,
    /// The file has secrets, and the caller gets a copy with stand-ins for them.
    StandIns,
    /// Guard itself, for a call that it cannot judge or that touches guard.
    Guard,
}

/// What a command does beyond this machine's files, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outside {
    /// It fetches data.
    Download,
    /// It sends and receives, as a remote shell does.
    Session,
    /// It uploads, or changes something on another machine, in a service or in the system.
    Change,
}

/// A decision with its grounds.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// What is to happen.
    pub decision: Decision,
    /// What decided it.
    pub by: By,
    /// It came to a question, even if the mode then denied it without waiting.
    pub asked: bool,
    /// What the inspectors found, in all parts, the most serious first.
    pub findings: Vec<Finding>,
    /// The parts that were not allowed outright, such as `rm -rf src` within a long script. The one
    /// that decided comes first. Empty for an allow.
    pub subjects: Vec<Request>,
    /// Why it is asked or denied, or which rule from which file allowed it. Empty for a quiet
    /// allow.
    pub reason: String,
    /// A denial that the caller is not told about and the summary leaves out: an agent's start-up
    /// probe.
    pub silent: bool,
    /// The caller's role, if something spoke against the request.
    pub role: Option<Role>,
    /// What follows `by` in a rule for this request, if it is one that not everyone should get.
    pub beneficiary: Option<String>,
    /// The caller can have a copy of the file with stand-ins, but may fail without the secrets.
    pub needs_secrets: bool,
    /// The request starts a shell, or the like, that only carries commands.
    pub is_carrier: bool,
    /// What the command itself does beyond this machine's files. The commands of a script say that
    /// at their own execs.
    pub outside: Option<Outside>,
    /// The grounds on which each of the first subjects is asked about.
    pub intents: Vec<Intent>,
}

/// The decision on one part of a request.
#[derive(Debug, Default)]
pub(super) struct Ruling {
    pub decision: Decision,
    pub by: By,
    pub asked: bool,
    pub reason: String,
}

impl Ruling {
    pub fn new(decision: Decision, by: By, reason: impl Into<String>) -> Self {
        Self {
            decision,
            by,
            asked: decision == Decision::Ask,
            reason: reason.into(),
        }
    }
}

impl Verdict {
    /// The end of a question about a file's secrets, if the user `has_chosen` stand-ins or there was
    /// nobody to ask.
    pub(crate) fn with_stand_ins(self, has_chosen: bool) -> Self {
        Self {
            decision: Decision::Allow,
            by: By::StandIns,
            asked: has_chosen,
            reason: LACKS_SECRETS.into(),
            subjects: Vec::new(),
            ..self
        }
    }

    /// Whether an answer or an allow rule could have let it through.
    pub(super) fn is_liftable(&self) -> bool {
        self.asked || (self.decision == Decision::Deny && matches!(self.by, By::Mode | By::Answer))
    }

    /// Takes `ruling` if it is stricter than what stands, and says whether it was. A denial that no
    /// answer could lift counts as stricter than a question that the mode denied.
    pub(super) fn escalate(&mut self, ruling: Ruling) -> bool {
        let strictness =
            |decision, asked: bool, by| (decision, !asked, by != By::Mode && by != By::Default);
        let is_stricter = strictness(ruling.decision, ruling.asked, ruling.by)
            > strictness(self.decision, self.asked, self.by);
        if is_stricter {
            (self.decision, self.by, self.asked, self.reason) =
                (ruling.decision, ruling.by, ruling.asked, ruling.reason);
        }
        is_stricter
    }
}
