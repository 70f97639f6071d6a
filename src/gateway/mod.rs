//! Turns findings, rules, answers and the mode into a verdict.

use std::sync::Arc;

use crate::inspect::{Context, Finding, Inspector};
use crate::model::Classifier;
use crate::policy::{Mode, Rule};
use crate::request::{Caller, Request};

// SKELETON: the whole file.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// What decided a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum By {
    /// Nothing spoke against it.
    Default,
    Finding,
    Rule,
    Mode,
    Profile,
    Model,
    /// An earlier answer that covers it.
    Answer,
    User,
    Timeout,
    /// A question with nobody to ask.
    Nobody,
    /// The caller died while its question waited.
    Withdrawn,
    /// Guard itself, for a call that it cannot judge or that touches guard.
    Guard,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub decision: Decision,
    pub by: By,
    /// It came to a question, even if the mode then denied it without waiting.
    pub asked: bool,
    pub findings: Vec<Finding>,
    /// The parts that were not allowed outright, such as `rm -rf src` within a long script. Empty for a quiet allow.
    pub subjects: Vec<Request>,
    /// Why it is asked or denied, or which rule from which file allowed it. Empty for a quiet allow.
    pub reason: String,
    /// A denial that the caller is not told about and the summary leaves out: an agent's start-up probe.
    pub silent: bool,
}

/// A choice of what an answer applies to.
#[derive(Clone, Debug)]
pub struct Scope {
    /// Such as "this file" or "its directory".
    pub label: String,
    pub rules: Vec<Rule>,
}

/// How long an answer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    Once,
    Run,
    Always,
}

/// What a question shows.
#[derive(Clone, Debug)]
pub struct Question {
    pub request: Request,
    pub verdict: Verdict,
    /// Narrowest first; never empty.
    pub scopes: Vec<Scope>,
    /// What else a yes covers, in words: "connect to github.com:22".
    pub covers: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub allow: bool,
    pub lifetime: Lifetime,
    /// A position in the question's scopes.
    pub scope: usize,
    pub message: Option<String>,
    /// `User`, `Timeout`, `Nobody` or `Withdrawn`.
    pub by: By,
}

pub struct Gateway(Mode);

impl Gateway {
    /// `extra` inspectors join the built-in ones.
    pub fn new(context: &Context, _extra: Vec<Arc<dyn Inspector>>, _classifier: Option<Classifier>) -> Self {
        Self(context.policy.mode)
    }

    /// Goes through the seven steps. It never waits for a person. An allowed command's effects are covered from
    /// here on, where a rule or an answer allowed it.
    pub fn judge(&self, _request: &Request, _caller: &dyn Caller) -> Verdict {
        let (findings, subjects, reason) = Default::default();
        Verdict { decision: Decision::Allow, by: By::Default, asked: false, findings, subjects, reason, silent: false }
    }

    /// The verdict for a request that guard's own `finding` escalates, such as a change that cannot be undone.
    pub fn judge_finding(&self, request: &Request, _finding: Finding, caller: &dyn Caller) -> Verdict {
        self.judge(request, caller)
    }

    /// The question for a verdict of `Ask`.
    pub fn question(&self, request: &Request, verdict: &Verdict, _caller: &dyn Caller) -> Question {
        let scopes = vec![Scope { label: "this".into(), rules: Vec::new() }];
        Question { request: request.clone(), verdict: verdict.clone(), scopes, covers: Vec::new() }
    }

    /// Lets `answer` cover what the question showed, and stores it for as long as it holds.
    pub fn learn(&self, _question: &Question, _answer: &Answer, _caller: &dyn Caller) -> anyhow::Result<()> {
        Ok(())
    }

    /// The rules that would allow a denied request; none if no rule can.
    pub fn rules_to_allow(&self, _verdict: &Verdict) -> Vec<Rule> {
        Vec::new()
    }

    pub fn mode(&self) -> Mode {
        self.0
    }

    pub fn set_mode(&self, _mode: Mode) {}
}
