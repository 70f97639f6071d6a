//! One request on its way through the gateway: unfolding it into parts, and adding up their rulings.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::sync::Arc;

use crate::command::{catalogue, shell};
use crate::gateway::grants::grant::{self, Grant};
use crate::gateway::grants::same_command::is_same_command;
use crate::gateway::verdict::Ruling;
use crate::gateway::{By, Decision, Gateway, Verdict};
use crate::inspect::{AgentWrapper, Finding, Level};
use crate::policy::{Mode, Rule};
use crate::request::{Caller, Command, Process, Request, Stage};

pub struct Evaluation<'a> {
    pub gateway: &'a Gateway,
    pub caller: &'a dyn Caller,
    /// Read once, so that all parts are judged in one mode.
    pub mode: Mode,
    pub verdict: Verdict,
    /// What its allowed commands bring with them. The caller keeps these if the whole request is allowed.
    pub earned: Vec<Arc<Grant>>,
    /// The request, if it is an exec.
    pub exec: Option<&'a Command>,
    /// The part that is being judged is the program that the user launched.
    pub is_launched: bool,
    /// Those of `earned` that belong to the command whose hosts and files are being judged.
    pub acting: Vec<Arc<Grant>>,
    lineage: OnceCell<Vec<Process>>,
}

impl<'a> Evaluation<'a> {
    pub fn new(gateway: &'a Gateway, caller: &'a dyn Caller) -> Self {
        Self {
            gateway,
            caller,
            mode: gateway.mode(),
            verdict: Verdict::default(),
            earned: Vec::new(),
            exec: None,
            is_launched: false,
            acting: Vec::new(),
            lineage: OnceCell::new(),
        }
    }

    /// `known` stands in for what the inspectors of whole requests would find.
    pub fn run(mut self, request: &'a Request, known: Option<Vec<Finding>>) -> Verdict {
        if let Request::Shell(command) = request {
            self.exec = Some(command);
            self.judge_exec(command, known);
        } else {
            let findings = self.inspect_whole(request, known);
            self.judge_part(request, findings);
            if let Request::Edit(edit) = request {
                self.judge_move(edit);
            }
        }
        self.conclude(request)
    }

    pub fn lineage(&self) -> &[Process] {
        self.lineage.get_or_init(|| self.caller.lineage())
    }

    pub fn inspect(&self, part: &Request) -> Vec<Finding> {
        self.gateway.of_parts.inspect(part, self.caller)
    }

    fn inspect_whole(&self, request: &Request, known: Option<Vec<Finding>>) -> Vec<Finding> {
        let mut findings = self.inspect(request);
        findings.append(
            &mut known.unwrap_or_else(|| self.gateway.of_requests.inspect(request, self.caller)),
        );
        findings
    }

    pub fn judge_part(&mut self, part: &Request, findings: Vec<Finding>) {
        // `guard check` foresees reads that a run would not trap.
        if matches!(part, Request::Read(_)) && !self.gateway.context.policy.watch_reads {
            return;
        }
        let ruling = self.rule_on(part, &findings);
        self.record(part, ruling, findings);
    }

    pub fn record(&mut self, subject: &Request, ruling: Ruling, findings: Vec<Finding>) {
        let is_subject = ruling.decision != Decision::Allow;
        let decides = self.verdict.escalate(ruling);
        let subjects = &mut self.verdict.subjects;
        if is_subject && (decides || !subjects.contains(subject)) {
            subjects.retain(|known| known != subject);
            subjects.insert(if decides { 0 } else { subjects.len() }, subject.clone());
        }
        self.note(findings);
    }

    pub fn note(&mut self, findings: Vec<Finding>) {
        let all = &mut self.verdict.findings;
        if all.is_empty() {
            *all = findings;
            return;
        }
        for finding in findings {
            let is_alike = |known: &Finding| known.id == finding.id && known.level == finding.level;
            // A script or a directory can hold the same fault thousands of times.
            if !all.contains(&finding) && all.iter().filter(|known| is_alike(known)).count() < 8 {
                all.push(finding);
            }
        }
    }

    fn judge_exec(&mut self, command: &Command, mut known: Option<Vec<Finding>>) {
        let workspace = &self.gateway.context.workspace;
        let parts = shell::unfold(command, workspace);
        if command.stage == Stage::Launch {
            self.gateway.launched.get_or_init(|| launched(&parts));
        }
        let mut last_local = None;
        for (position, part) in parts.iter().enumerate() {
            let mut findings = if position == 0 {
                self.inspect_whole(part, known.take())
            } else {
                self.inspect(part)
            };
            let Request::Shell(inner) = part else {
                self.judge_part(part, findings);
                continue;
            };
            self.verdict.is_carrier |= position == 0 && inner.carrier;
            let is_frame = position == 0 && command.stage == Stage::Check;
            self.is_launched = self
                .gateway
                .launched
                .get()
                .is_some_and(|all| all.iter().any(|own| is_same_command(own, inner)));
            if is_frame || inner.carrier || self.is_launched {
                findings.retain(|finding| finding.class.is_none());
            }
            // The shell around a line that is only being checked is guard's invention, and no rule is about it.
            if !is_frame || !findings.is_empty() {
                let ruling = self.rule_on(part, &findings);
                // What runs elsewhere is asked about, and remembered, as the command that takes it there.
                self.record(
                    last_local.filter(|_| inner.remote).unwrap_or(part),
                    ruling,
                    findings,
                );
            }
            if !inner.remote {
                last_local = Some(part);
                self.acting = self
                    .earned
                    .iter()
                    .filter(|grant| grant.is_for(inner))
                    .cloned()
                    .collect();
                self.judge_named(inner, command.stage);
                self.acting.clear();
            }
        }
    }

    /// The destinations that a command names, and under `guard check` its files.
    fn judge_named(&mut self, command: &Command, stage: Stage) {
        let workspace = &self.gateway.context.workspace;
        for destination in catalogue::destinations(command, workspace, self.caller) {
            self.judge_part(&destination, self.inspect(&destination));
        }
        if stage != Stage::Check {
            return;
        }
        for file in catalogue::effects(command, workspace, self.caller).files {
            self.judge_part(&file, self.inspect(&file));
            if let Request::Edit(edit) = &file {
                self.judge_move(edit);
            }
        }
    }

    fn conclude(mut self, request: &Request) -> Verdict {
        let Verdict {
            decision,
            by,
            asked,
            ..
        } = self.verdict;
        self.earned.retain(|grant| {
            grant
                .authority
                .rule
                .as_ref()
                .is_none_or(Rule::names_a_program)
        });
        if decision == Decision::Allow && !self.earned.is_empty() {
            let earned = std::mem::take(&mut self.earned);
            self.gateway.grants.grant(self.lineage(), self.exec, earned);
        }
        let is_liftable =
            asked || (decision == Decision::Deny && matches!(by, By::Mode | By::Answer));
        if is_liftable
            && self
                .gateway
                .context
                .places
                .is_dispensable(request, self.caller, self.mode)
        {
            self.verdict = Verdict {
                decision: Decision::Deny,
                by: By::Profile,
                asked: false,
                silent: true,
                ..self.verdict
            };
        }
        // A hook or the adversary refuses a whole script, in which the model would not find its own line.
        if let (Decision::Deny, By::Finding, Some(Request::Shell(script))) =
            (decision, by, self.verdict.subjects.first_mut())
            && script.carrier
        {
            AgentWrapper::new(self.gateway.context.policy.profile.as_ref()).strip(script);
        }
        if self
            .verdict
            .findings
            .iter()
            .any(|finding| finding.level > Level::Allow)
        {
            self.verdict
                .findings
                .sort_by_key(|finding| std::cmp::Reverse(finding.level));
        }
        self.verdict
    }
}

/// The launched command, and the program in `env X=1 PROGRAM` or `npx PROGRAM`, but not in `sh -c SCRIPT`.
fn launched(parts: &[Request]) -> Vec<Command> {
    let commands = || parts.iter().filter_map(grant::command_of);
    let words = commands().next().map_or(&[][..], |first| &first.argv);
    let takes_a_script = |word: &OsString| matches!(word.as_encoded_bytes(), [b'-', .., b'c']);
    let is_last = |command: &&Command| {
        words
            .strip_suffix(&command.argv[..])
            .is_some_and(|before| !before.last().is_some_and(takes_a_script))
    };
    commands().filter(is_last).cloned().collect()
}
