//! The seven steps that decide one part of a request.

use std::sync::Arc;

use super::state::{Evaluation, GUARD};
use crate::gateway::grants::cover::Lifts;
use crate::gateway::grants::grant::{Authority, Claim, Grant, command_of, lifts};
use crate::gateway::grants::holding::Holding;
use crate::gateway::intent::Intent;
use crate::gateway::intent::answered::Settled;
use crate::gateway::intent::reach::Later;
use crate::gateway::verdict::APPROVAL_COVERS_IT;
use crate::gateway::verdict::Ruling;
use crate::gateway::{By, Decision, temp_file};
use crate::inspect::{Class, Context, Finding, InspectorKind, Level};
use crate::policy::{Action, Entry, Mode, Row, Rule, RuleSet, path_of};
use crate::request::{Destination, Op, Request, Stage};

impl Evaluation<'_> {
    pub fn judge_part(&mut self, part: &Request, findings: Vec<Finding>) {
        // `guard check` foresees reads that a run would not trap.
        if matches!(part, Request::Read(_)) && !self.context.policy.watch_reads {
            return;
        }
        let ruling = self.rule_on(part, &findings);
        self.record(part, ruling, findings);
    }

    /// Inspects and judges one more part.
    pub fn add_part(&mut self, part: &Request) {
        self.judge_part(part, self.inspect(part));
    }

    pub(super) fn rule_on(&mut self, part: &Request, findings: &[Finding]) -> Ruling {
        let policy = &self.context.policy;
        if let Some(ruling) = self.forbidden(part, findings) {
            return ruling;
        }
        if let Request::Egress(Destination::Listen(_)) = part {
            let opening = self.rules.allow.find_for(part, self.actor()).filter(|_| {
                self.mode != Mode::Plan && self.rules.ask.find_for(part, self.actor()).is_none()
            });
            return opening.map_or_else(Ruling::default, |entry| allowed_by(entry, By::Rule));
        }
        let row = self.row(part, findings);
        let action = row.map_or(Action::Allow, |row| self.mode.action(row));
        let ask_rule = self.restricting_rule(&self.rules.ask, part);
        let is_free = action == Action::Allow && ask_rule.is_none();
        // A rule on a command matters even so: it covers what the command goes on to do.
        if is_free && !matches!(part, Request::Shell(_)) {
            return Ruling::default();
        }
        let need = policy
            .needs
            .find_where(part, |rule| self.allows(rule, part, findings));
        if self.mode == Mode::Plan
            && action == Action::Deny
            && need.is_none()
            && !matches!(part, Request::Read(_))
        {
            return Ruling::new(
                Decision::Deny,
                By::Mode,
                "plan mode allows only what is read-only",
            );
        }
        if let (Some(entry), None) = (need, ask_rule) {
            return allowed_by(entry, By::Profile);
        }
        if let Some(ruling) = self.permitted(
            &Claim {
                part,
                findings,
                has_ask_rule: ask_rule.is_some(),
            },
            is_free,
        ) {
            return ruling;
        }
        if is_free {
            return Ruling::default();
        }
        // Another run may have been given the answer.
        if policy.answers.refresh(&self.context.workspace) {
            return self.rule_on(part, findings);
        }
        if self.context.agents.is_refused(part, self.actor()) {
            let reason = "the user has refused this agent its login, hosts and state";
            return Ruling::new(Decision::Deny, By::Answer, reason);
        }
        if ask_rule.is_none()
            && let Some(ruling) = self.with_stand_ins(part, findings, action)
        {
            return ruling;
        }
        let mut ruling = self.by_table(part, findings, row, action, ask_rule);
        if ruling.by == By::Finding
            && let Some(why) = self.why_withheld(part)
        {
            ruling.reason = format!("{}; {why}", ruling.reason);
        }
        if ruling.decision == Decision::Ask
            && let Some(reason) =
                self.gateway
                    .refusals
                    .find(part, self.caller, &self.context.workspace)
        {
            return Ruling::new(Decision::Deny, By::Answer, reason);
        }
        match ruling.decision {
            Decision::Ask => self.unless_answered(part, findings, ruling),
            _ => ruling,
        }
    }

    /// `asking`, unless the caller's command has had its answer to the same intent.
    fn unless_answered(&mut self, part: &Request, findings: &[Finding], asking: Ruling) -> Ruling {
        /// A directory that moves can have a million entries.
        const MOST_INTENTS: usize = 16;
        let intents = &self.gateway.intents;
        let has_room = self.verdict.intents.len() < MOST_INTENTS;
        if self.caller.is_hypothetical() || !has_room && intents.is_empty() {
            return asking;
        }
        let rule_or_mode = (asking.by != By::Finding).then_some(&*asking.reason);
        let who = (self.actor(), self.caller);
        let intent = Intent::new(part, findings, rule_or_mode, who, self.context);
        let settled = (!intents.is_empty()).then(|| {
            let later = Later {
                intent: &intent,
                caller: self.caller,
                lineage: self.lineage(),
            };
            intents.settle(later, self.context)
        });
        match settled.flatten() {
            Some(Settled::Allowed(grant)) => {
                self.earned.extend(grant);
                Ruling::new(Decision::Allow, By::Answer, APPROVAL_COVERS_IT)
            }
            Some(Settled::Refused(reason)) => Ruling::new(Decision::Deny, By::Answer, reason),
            None => {
                self.verdict.intents.extend(has_room.then_some(intent));
                asking
            }
        }
    }

    /// Whether the allow `rule`, which matches `part`, holds for whoever makes it.
    fn allows(&self, rule: &Rule, part: &Request, findings: &[Finding]) -> bool {
        let actor = self.actor();
        let is_grave = || {
            findings
                .iter()
                .any(|finding| finding.level >= Level::Confirm)
        };
        // The project's code in a tool's process is no part of the tool.
        let is_mixed = rule.is_by_program_alone() && actor.loaded_local_code.is_raised();
        rule.holds_for(actor) && lifts(rule, part, findings) && !(is_mixed && is_grave())
    }

    /// Says so if `part` would be allowed to another program, and which rule gives it to this one.
    fn why_withheld(&self, part: &Request) -> Option<String> {
        if !matches!(part, Request::Read(_) | Request::Egress(_)) || self.exec.is_some() {
            return None;
        }
        let Context {
            policy, workspace, ..
        } = self.context;
        let is_others = |rule: &Rule| !rule.holds_for(self.actor());
        let remembered = policy.answers.approval(part, workspace, is_others);
        if let Some(entry) = remembered
            .as_ref()
            .or_else(|| self.rules.allow.find_where(part, is_others))
        {
            return Some(format!(
                "the rule {} does not hold for this process",
                entry.rule
            ));
        }
        let covers = |grant: &Grant, _: &Holding| {
            let mut covers = grant.covers.including(part);
            grant.is_running() && covers.any(|(_, lifts)| !matches!(lifts, Lifts::Need(_, false)))
        };
        let grant = self.gateway.grants.find(|| self.lineage(), None, covers)?;
        let tool = &grant.command.as_ref()?.program;
        Some(format!(
            "only the installed {tool} and its helpers have it, unless you allow {}",
            Rule::exactly(part, workspace)
        ))
    }

    /// The ask or deny rule for `part`.
    fn restricting_rule<'r>(&self, rules: &'r RuleSet, part: &Request) -> Option<&'r Entry> {
        rules.find_where(part, |rule| {
            rule.holds_for(self.actor())
                && !(self.is_launched && rule.is_any_command())
                && !(rule.is_by_model() && self.is_agents_need(part))
        })
    }

    /// Whether the agent does `part` for itself, as when it calls its model.
    fn is_agents_need(&self, part: &Request) -> bool {
        let needs = &self.context.policy.needs;
        needs.find_for(part, self.actor()).is_some()
    }

    /// Step 1.
    pub(super) fn forbidden(&self, part: &Request, findings: &[Finding]) -> Option<Ruling> {
        let policy = &self.context.policy;
        let (by, reason) =
            if let Some(finding) = findings.iter().find(|finding| finding.level == Level::Deny) {
                (By::Finding, finding.reason.to_string())
            } else if let Some(entry) = self.restricting_rule(&self.rules.deny, part) {
                (
                    By::Rule,
                    format!("the rule {} forbids it ({})", entry.rule, entry.origin()),
                )
            } else {
                let entry = policy.answers.refusal(part, &self.context.workspace)?;
                (
                    By::Answer,
                    format!("the user has refused {} ({})", entry.rule, entry.origin()),
                )
            };
        Some(Ruling::new(Decision::Deny, by, reason))
    }

    fn row(&self, part: &Request, findings: &[Finding]) -> Option<Row> {
        Some(match findings.iter().map(|finding| finding.level).max()? {
            Level::Confirm | Level::Deny => Row::Confirm,
            Level::Ask => Row::Ask,
            Level::Allow => match (
                findings.iter().filter_map(|finding| finding.class).max()?,
                part,
            ) {
                (Class::ReadOnly, _) => Row::ReadOnly,
                (Class::Ordinary, _) => Row::Ordinary,
                (Class::Unknown, _) => Row::Unknown,
                // Only this mode needs to know whether git ignores the file, which takes time to
                // find out.
                (Class::NewFile, _) if self.mode != Mode::Manual || self.is_new_work(part) => {
                    Row::NewFile
                }
                (Class::Change | Class::NewFile, _) => Row::Change,
            },
        })
    }

    /// Not what git ignores or already tracks, nor the temporary file through which an existing one
    /// is saved.
    fn is_new_work(&self, part: &Request) -> bool {
        let context = self.context;
        let saves_another = || matches!(temp_file::target_of(part, self.caller, &context.workspace), Some(Request::Edit(edit)) if edit.op == Op::Write);
        path_of(part).is_some_and(|path| {
            context.places.is_new_work(path)
                && !context.workspace.provenance.is_tracked(path)
                && !temp_file::is_anonymous(path)
        }) && !saves_another()
    }

    /// Steps 3 and 5. An ask rule (step 4) stands between them: it holds back rules, but not
    /// answers.
    fn permitted(&mut self, claim: &Claim, is_free: bool) -> Option<Ruling> {
        let ruling = self.permitted_by_rule(claim);
        if ruling.is_some() || is_free {
            return ruling;
        }
        self.permitted_by_grant(claim)
            .or_else(|| self.deferred(claim))
            .or_else(|| {
                let target =
                    temp_file::target_of(claim.part, self.caller, &self.context.workspace)?;
                let claim = Claim {
                    part: &target,
                    ..*claim
                };
                self.permitted_by_rule(&claim)
                    .or_else(|| self.permitted_by_grant(&claim))
            })
    }

    fn permitted_by_rule(
        &mut self,
        &Claim {
            part,
            findings,
            has_ask_rule,
        }: &Claim,
    ) -> Option<Ruling> {
        let context = self.context;
        let accept = |rule: &Rule| self.allows(rule, part, findings);
        let remembered = context
            .policy
            .answers
            .approval(part, &context.workspace, accept);
        let (entry, by) = match &remembered {
            Some(entry) => (entry, By::Answer),
            None if has_ask_rule => return None,
            None => {
                // Of several rules on a command, the one that says most covers most.
                let allow = &self.rules.allow;
                let any = allow.find_where(part, accept)?;
                let better = |is_better: fn(&Rule) -> bool| {
                    allow.find_where(part, |rule| is_better(rule) && accept(rule))
                };
                let tests = [Rule::is_exact, Rule::names_an_action, Rule::names_a_program];
                let best = command_of(part).and_then(|_| tests.into_iter().find_map(better));
                (best.unwrap_or(any), By::Rule)
            }
        };
        let ruling = allowed_by(entry, by);
        if entry.rule.is_by_program() && matches!(part, Request::Read(_)) {
            // It is about to hold what the rule keeps from other programs.
            self.actor().approved.raise();
        }
        if let Some(command) = command_of(part) {
            let authority = Authority {
                by,
                reason: ruling.reason.clone(),
                rule: Some(entry.rule.clone()),
                shown: Vec::new(),
            };
            self.earned.extend(
                Grant::by_rule(command, &Arc::new(authority), context)
                    .into_iter()
                    .map(Arc::new),
            );
        }
        Some(ruling)
    }

    pub(super) fn permitted_by_grant(&mut self, claim: &Claim) -> Option<Ruling> {
        let command = command_of(claim.part);
        let own = if command.is_some() {
            &self.earned
        } else {
            &self.acting
        };
        let own = own
            .iter()
            .rev()
            .find(|grant| grant.permits(claim, &Holding::Earned, self.claimant()))
            .cloned();
        let permits =
            |grant: &Grant, holding: &Holding| grant.permits(claim, holding, self.claimant());
        let grant = own.or_else(|| {
            self.gateway
                .grants
                .find(|| self.lineage(), self.exec, permits)
        })?;
        // A running command comes here again on its way through `env`, a shim or its interpreter.
        // That is all in one process, and a hook that repeats the command gains nothing.
        let is_own = || {
            let is_it = |held: &Grant, _: &Holding| std::ptr::eq(held, &*grant);
            let process = || self.lineage().get(..1).unwrap_or_default();
            self.gateway.grants.find(process, None, is_it).is_some()
        };
        if let Some(command) = command.filter(|command| command.stage == Stage::Exec)
            && grant.is_for(command)
            && (!grant.is_running() || is_own())
        {
            self.earned.push(Arc::new(grant.handed_to(
                command,
                self.context,
                self.caller,
            )?));
        }
        Some(Ruling::new(
            Decision::Allow,
            grant.authority.by,
            grant.authority.reason.clone(),
        ))
    }

    /// A rule allows a command whatever it names, but does not open what it names.
    fn deferred(&mut self, claim: &Claim) -> Option<Ruling> {
        self.acting.iter().find(|grant| grant.defers(claim))?;
        let reason = format!(
            "the rule does not cover `{}`, which is judged when it happens",
            claim.part.masked()
        );
        let note =
            Finding::new(Level::Allow, "rule.not-covered", reason).by(GUARD, InspectorKind::Guard);
        self.note(vec![note]);
        Some(Ruling::default())
    }

    /// Steps 4, 6 and 7.
    fn by_table(
        &self,
        part: &Request,
        findings: &[Finding],
        row: Option<Row>,
        mut action: Action,
        ask_rule: Option<&Entry>,
    ) -> Ruling {
        let worst = findings
            .iter()
            .filter(|finding| finding.level > Level::Allow)
            .rev()
            .max_by_key(|finding| finding.level);
        let (by, reason) = if let Some(entry) = ask_rule {
            action = action.max(if self.mode == Mode::Plan {
                Action::Ask
            } else {
                self.mode.action(Row::Confirm)
            });
            (
                By::Rule,
                format!("the rule {} asks about it ({})", entry.rule, entry.origin()),
            )
        } else if let Some(finding) = worst {
            (By::Finding, finding.reason.to_string())
        } else {
            let what = match row {
                _ if self.mode == Mode::AllowList => "whatever no rule allows",
                _ if self.mode == Mode::AllowOnly => {
                    let reason = "allow-only mode denies whatever no rule allows";
                    return Ruling {
                        asked: true,
                        ..Ruling::new(Decision::Deny, By::Mode, reason)
                    };
                }
                Some(Row::NewFile) => "new files",
                _ => "unknown programs",
            };
            (By::Mode, format!("{} mode asks about {what}", self.mode))
        };
        let is_read_only = || {
            self.gateway
                .classifier
                .as_ref()
                .zip(command_of(part))
                .is_some_and(|(classifier, command)| classifier.is_read_only(command, self.caller))
        };
        match action {
            Action::Allow => Ruling::default(),
            Action::Model if is_read_only() => {
                Ruling::new(Decision::Allow, By::Model, "the model finds it read-only")
            }
            Action::Model | Action::Ask => Ruling::new(Decision::Ask, by, reason),
            Action::Deny => {
                let reason = format!("{reason}; {} mode denies that without asking", self.mode);
                Ruling {
                    asked: self.mode != Mode::Plan,
                    ..Ruling::new(Decision::Deny, By::Mode, reason)
                }
            }
        }
    }
}

fn allowed_by(entry: &Entry, by: By) -> Ruling {
    let kind = if by == By::Answer {
        "remembered answer"
    } else {
        "rule"
    };
    Ruling::new(
        Decision::Allow,
        by,
        format!("the {kind} {} allows it ({})", entry.rule, entry.origin()),
    )
}
