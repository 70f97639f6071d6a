//! What would let a denied request through from now on.

use super::scope::scopes;
use super::{Gateway, Verdict};
use crate::inspect::Finding;
use crate::policy::{Mode, Rule};
use crate::request::{Nobody, Request, Tool};
use crate::text;

/// A longer command is no help in a line on stderr.
const LONGEST_STEP: usize = 400;

/// Empty if no rule can allow the request.
#[derive(Debug, Default)]
pub struct Remedy {
    /// The narrowest rules that together allow it.
    pub rules: Vec<Rule>,
    /// A built-in policy that fits, and the rules that it takes besides.
    pub policy: Option<(&'static str, Vec<Rule>)>,
}

impl Remedy {
    /// The command that makes the change, unless it would show a secret or be too long.
    pub fn step(&self) -> Option<String> {
        let (policy, rules) = match &self.policy {
            Some((name, rules)) => (format!(" {name}"), rules),
            None => (String::new(), self.rules.first().map(|_| &self.rules)?),
        };
        let quoted = |rule: &Rule| format!(" '{}'", rule.to_string().replace('\'', r"'\''"));
        let step = format!(
            "guard policy allow{policy}{}",
            String::from_iter(rules.iter().map(quoted))
        );
        (step.len() <= LONGEST_STEP && text::show(&step) == step).then_some(step)
    }
}

impl Gateway {
    pub fn remedy(&self, verdict: &Verdict) -> Remedy {
        let (policy, workspace) = (&self.context.policy, &self.context.workspace);
        let is_final = |subject: &Request| {
            policy.rules().ask.find(subject).is_some()
                || policy.answers.refusal(subject, workspace).is_some()
                || (self.mode() == Mode::Plan && !matches!(subject, Request::Read(_)))
        };
        let is_locked = policy.locks.check("rules.allow").is_err();
        let moves_secret = verdict
            .findings
            .iter()
            .any(|it| it.id == Finding::MOVED_SECRET);
        if is_locked
            || moves_secret
            || !verdict.is_liftable()
            || verdict.subjects.iter().any(is_final)
        {
            return Remedy::default();
        }
        let verdict = self.about_targets(verdict, &Nobody::at(&workspace.cwd));
        let offer = self
            .offers
            .best(&verdict, &crate::role::supposed_user(), &self.context);
        Remedy {
            rules: self.narrowest_rules(&verdict),
            policy: offer.map(|offer| (offer.policy, self.narrowest_rules(&offer.rest))),
        }
    }

    fn narrowest_rules(&self, verdict: &Verdict) -> Vec<Rule> {
        let workspace = &self.context.workspace;
        let narrowest = scopes(&self.context, verdict, &Nobody::at(&workspace.cwd)).swap_remove(0);
        let mut rules = Vec::new();
        for mut rule in narrowest.rules {
            let hosts = std::mem::take(&mut rule.hosts);
            // A rule that lasts must not give a credential to every program.
            let narrowed = verdict
                .beneficiary
                .as_ref()
                .and_then(|who| rule.only_by(who, workspace));
            rules.push(narrowed.unwrap_or(rule));
            rules.extend(
                hosts
                    .into_iter()
                    .filter(|it| it.tool() == Some(Tool::Egress)),
            );
        }
        rules
    }
}
