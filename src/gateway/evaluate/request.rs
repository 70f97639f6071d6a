//! Judges a whole request.

use std::sync::Arc;

use super::state::{Evaluation, GUARD};
use crate::gateway::beneficiary::Beneficiary;
use crate::gateway::{By, Decision, Gateway, Verdict};
use crate::inspect::{AgentWrapper, Context, Finding, InspectorKind, Level};
use crate::policy::Rule;
use crate::request::{Caller, Request, Stage};
use crate::role;
use crate::workspace::spelling;

impl Gateway {
    /// Goes through the seven steps. It never waits for a person.
    pub fn judge(&self, request: &Request, caller: &dyn Caller) -> Verdict {
        Evaluation::new(self, caller).run(request, None)
    }

    /// The same for a read whose caller can be given a copy with stand-ins. If the verdict is
    /// [by them](By::StandIns), it does not allow the real file.
    pub(crate) fn judge_open(&self, request: &Request, caller: &dyn Caller) -> Verdict {
        let mut evaluation = Evaluation::new(self, caller);
        evaluation.takes_copy = matches!(request, Request::Read(_));
        evaluation.run(request, None)
    }

    /// Judges a request that is waiting for an answer once more, without troubling hooks or the
    /// adversary again.
    pub fn judge_again(
        &self,
        request: &Request,
        earlier: &Verdict,
        caller: &dyn Caller,
    ) -> Verdict {
        let mut kept = earlier.findings.clone();
        kept.retain(|finding| {
            matches!(
                finding.kind,
                InspectorKind::Guard | InspectorKind::WholeRequest
            )
        });
        let mut evaluation = Evaluation::new(self, caller);
        evaluation.takes_copy = earlier.needs_secrets;
        evaluation.run(request, Some(kept))
    }

    /// The verdict for an allowed request that guard's own `finding` escalates, such as a change
    /// that cannot be undone.
    pub fn judge_finding(
        &self,
        request: &Request,
        finding: Finding,
        caller: &dyn Caller,
    ) -> Verdict {
        Evaluation::new(self, caller)
            .run(request, Some(vec![finding.by(GUARD, InspectorKind::Guard)]))
    }
}

impl<'a> Evaluation<'a> {
    /// `known` takes the place of what the inspectors of whole requests would find.
    fn run(mut self, request: &'a Request, known: Option<Vec<Finding>>) -> Verdict {
        if let Request::Shell(command) = request {
            self.exec = Some(command);
            if command.stage == Stage::Launch {
                self.program = Arc::new(role::supposed_user()).into();
            }
            self.judge_exec(command, known);
        } else if let Request::Container(_) = request {
            self.judge_container(request, known);
        } else {
            if let Request::Read(file) = request {
                let Context {
                    identifier,
                    workspace,
                    ..
                } = self.context;
                identifier.note_read(self.caller, file, workspace);
            }
            let findings = self.inspect_whole(request, known);
            self.judge_part(request, findings);
            self.judge_move(request);
            self.judge_ordinary_spelling(request);
        }
        self.conclude(request)
    }

    /// A file system may take `GITHUB~1` for `.github`, and rules know only the latter.
    fn judge_ordinary_spelling(&mut self, request: &Request) {
        let Some(ordinary) = spelling::of_request(request) else {
            return;
        };
        self.add_part(&ordinary);
        self.judge_move(&ordinary);
    }

    fn conclude(mut self, request: &Request) -> Verdict {
        self.earned.retain(|grant| {
            grant
                .authority
                .rule
                .as_ref()
                .is_none_or(Rule::names_a_program)
        });
        if self.verdict.decision == Decision::Allow && !self.earned.is_empty() {
            let earned = std::mem::take(&mut self.earned);
            self.gateway
                .grants
                .grant(self.lineage(), self.program().clone(), self.exec, earned);
        }
        if self.verdict.is_liftable()
            && self.gateway.probes.includes(
                (request, &self.verdict.findings),
                self.caller,
                self.mode,
                self.context,
            )
        {
            self.verdict = Verdict {
                decision: Decision::Deny,
                by: By::Profile,
                asked: false,
                silent: true,
                ..self.verdict
            };
        }
        // A hook or the adversary refuses a whole script, in which the model would not find its own
        // line.
        if self.verdict.decision == Decision::Deny
            && self.verdict.by == By::Finding
            && let Some(Request::Shell(script)) = self.verdict.subjects.first_mut()
            && script.carrier
        {
            AgentWrapper::new(self.context.policy.profile.as_ref()).strip(script);
        }
        let findings = &self.verdict.findings;
        if findings.iter().any(|finding| finding.level > Level::Allow)
            && !self.caller.is_hypothetical()
        {
            self.verdict.role = Some(self.program().role());
            if let Beneficiary::Named(who) =
                Beneficiary::of(request, findings, self.caller, self.context)
            {
                self.verdict.beneficiary = Some(who);
            }
        }
        self.verdict
            .findings
            .sort_by_key(|finding| std::cmp::Reverse(finding.level));
        self.verdict
    }
}
