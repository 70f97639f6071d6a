//! What an inspector says about a request.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::model::OnFailure;
use crate::text::show;

/// How serious a finding is. The highest level of all findings counts.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Nothing speaks against it.
    Allow,
    /// Worth a question, unless the mode or a rule says otherwise.
    Ask,
    /// Needs a person, or a rule that spells it out.
    Confirm,
    /// Refused in every mode.
    Deny,
}

impl Level {
    /// The level of the finding that a hook's or a model's failure becomes.
    pub(crate) fn of_failure(on_failure: OnFailure) -> Option<Self> {
        match on_failure {
            OnFailure::Allow => None,
            OnFailure::Ask => Some(Self::Confirm),
            OnFailure::Block => Some(Self::Deny),
        }
    }
}

/// The row of the modes' table for a request that nothing speaks against. A request with no class
/// is free in every mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// A command that changes nothing.
    ReadOnly,
    /// A known command that does everyday work.
    Ordinary,
    /// A program that guard does not know.
    Unknown,
    /// A change to a workspace file.
    Change,
    /// A new workspace file that git does not ignore.
    NewFile,
}

/// What sort of inspector made a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InspectorKind {
    /// It judges by guard's own data, so an approval of a command can foresee what it finds.
    BuiltIn,
    /// The user's resolvers.
    Resolver,
    /// A library user's, which sees each part of a request.
    #[default]
    Extra,
    /// It sees each request once, as hooks and the adversary do, and is not asked a second time.
    WholeRequest,
    /// None: guard made the finding itself.
    Guard,
}

/// One thing that an inspector found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Who found it. Guard fills this in.
    pub inspector: Cow<'static, str>,
    /// Guard fills this in too.
    #[doc(hidden)]
    #[serde(skip)]
    pub kind: InspectorKind,
    /// A stable name, such as `git.push`.
    pub id: Cow<'static, str>,
    /// How serious it is.
    pub level: Level,
    /// Why, in words that follow "guard: denied: WHAT: ".
    pub reason: Cow<'static, str>,
    /// From 0 to 1.
    pub confidence: f32,
    /// What would be lost, such as "12 files (3 MB); git cannot restore 2 of them".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impact: Option<String>,
    /// The file that it comes from, such as `policies/commands/git.toml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Cow<'static, str>>,
    /// For an `allow` finding, its row in the modes' table.
    #[serde(skip)]
    pub class: Option<Class>,
    /// For a command: the words that an allow rule must hold to lift a `confirm`, any one of them.
    #[serde(skip)]
    pub spelled_by: Vec<String>,
}

impl Finding {
    /// The id of the finding that a change gives a secret another name or host. No rule lifts it,
    /// since the run could then send any secret anywhere.
    pub(crate) const MOVED_SECRET: &str = "secret.moved";

    /// A finding that is certain.
    pub fn new(
        level: Level,
        id: impl Into<Cow<'static, str>>,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            inspector: Cow::Borrowed(""),
            kind: InspectorKind::Extra,
            id: id.into(),
            level,
            reason: reason.into(),
            confidence: 1.0,
            impact: None,
            source: None,
            class: None,
            spelled_by: Vec::new(),
        }
    }

    /// As made by this inspector.
    pub(crate) fn by(self, inspector: &'static str, kind: InspectorKind) -> Self {
        Self {
            inspector: inspector.into(),
            kind,
            ..self
        }
    }

    /// As coming from this file.
    pub(crate) fn with_source(self, source: impl Into<Cow<'static, str>>) -> Self {
        Self {
            source: Some(source.into()),
            ..self
        }
    }

    /// With its text fit for a terminal.
    pub(crate) fn shown(&self) -> Self {
        let (id, reason) = (show(&self.id).into(), show(&self.reason).into());
        Self {
            id,
            reason,
            impact: self.impact.as_ref().map(show),
            ..self.clone()
        }
    }

    /// An `allow` finding that leaves the verdict to the mode.
    pub fn classed(
        class: Class,
        id: impl Into<Cow<'static, str>>,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            class: Some(class),
            ..Self::new(Level::Allow, id, reason)
        }
    }
}
