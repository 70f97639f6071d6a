//! The built-in policies that a question can offer in place of a rule.

use std::sync::OnceLock;

use super::Verdict;
use super::grants::grant::lifts;
use crate::inspect::Context;
use crate::policy::{Policy, embedded};
use crate::request::{Program, Request, Tool};

/// Those that only allow, read when the first question needs them.
#[derive(Default)]
pub struct Offers(OnceLock<Vec<(&'static str, Policy)>>);

/// A built-in policy that would allow some of a verdict's subjects.
pub struct Offer {
    pub policy: &'static str,
    /// The verdict with only the subjects that would still need a rule.
    pub rest: Verdict,
}

impl Offers {
    /// The one that allows most of what `verdict` is about, to `program`.
    pub fn best(&self, verdict: &Verdict, program: &Program, context: &Context) -> Option<Offer> {
        let is_offered = |it: &Request| matches!(it.tool(), Tool::Shell | Tool::Egress);
        verdict.subjects.iter().find(|it| is_offered(it))?;
        context.policy.locks.check("rules.allow").ok()?;
        let offers = self.0.get_or_init(|| load(context)).iter();
        let (policy, subjects) = offers
            .map(|(name, policy)| (*name, not_allowed_by(policy, verdict, program, context)))
            .filter(|(_, rest)| rest.len() < verdict.subjects.len())
            .min_by_key(|(_, rest)| rest.len())?;
        let rest = Verdict {
            subjects,
            ..verdict.clone()
        };
        Some(Offer { policy, rest })
    }
}

fn load(context: &Context) -> Vec<(&'static str, Policy)> {
    embedded::built_in()
        .filter_map(|(name, _)| Some((name, Policy::validate(name, &context.workspace).ok()?)))
        .filter(|(_, policy)| policy.mode == Default::default())
        .collect()
}

fn not_allowed_by(
    policy: &Policy,
    verdict: &Verdict,
    program: &Program,
    context: &Context,
) -> Vec<Request> {
    let is_allowed = |subject: &Request| {
        let allow = &policy.rules().allow;
        let entry = allow.find_where(subject, |rule| {
            rule.holds_for(program) && lifts(rule, subject, &verdict.findings)
        });
        entry.is_some() && context.policy.rules().ask.find(subject).is_none()
    };
    let subjects = verdict.subjects.iter();
    subjects.filter(|it| !is_allowed(it)).cloned().collect()
}
