//! One request on its way through the gateway, and the sum of its parts' rulings.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::gateway::grants::grant::Grant;
use crate::gateway::grants::holding::Claimant;
use crate::gateway::verdict::Ruling;
use crate::gateway::{Decision, Gateway, Verdict};
use crate::inspect::{Context, Finding, InspectorKind};
use crate::policy::{Mode, RuleLists};
use crate::request::{Caller, Command, Process, Program, Request};

/// The inspector's name on findings that guard makes itself.
pub const GUARD: &str = "guard";

pub struct Evaluation<'a> {
    pub gateway: &'a Gateway,
    pub context: &'a Context,
    pub caller: &'a dyn Caller,
    /// What the caller runs. Most opens are judged without that.
    pub program: OnceCell<Arc<Program>>,
    /// While the hosts and files that a command names are judged: that command, and the program
    /// that it should turn out to be.
    pub naming: Option<(Command, Program)>,
    /// Read once, so that all parts are judged in one mode.
    pub mode: Mode,
    /// The same for the rules.
    pub rules: &'a RuleLists,
    pub verdict: Verdict,
    /// What its allowed commands bring with them. The caller keeps these if the whole request is
    /// allowed.
    pub earned: Vec<Arc<Grant>>,
    /// The request, if it is an exec.
    pub exec: Option<&'a Command>,
    /// The part that is being judged is the program that the user launched.
    pub is_launched: bool,
    /// The part is an open, for which a copy can take the file's place.
    pub takes_copy: bool,
    /// Those of `earned` that belong to the command whose hosts and files are being judged.
    pub acting: Vec<Arc<Grant>>,
    /// The verdict's subjects, of which a command can have thousands.
    subjects: FxHashSet<Request>,
    lineage: OnceCell<Vec<Process>>,
}

impl<'a> Evaluation<'a> {
    pub fn new(gateway: &'a Gateway, caller: &'a dyn Caller) -> Self {
        Self {
            gateway,
            context: &gateway.context,
            caller,
            program: OnceCell::new(),
            naming: None,
            mode: gateway.mode(),
            rules: gateway.context.policy.rules(),
            verdict: Verdict::default(),
            earned: Vec::new(),
            exec: None,
            is_launched: false,
            takes_copy: false,
            acting: Vec::new(),
            subjects: FxHashSet::default(),
            lineage: OnceCell::new(),
        }
    }

    pub fn program(&self) -> &Arc<Program> {
        self.program.get_or_init(|| self.caller.program())
    }

    /// The program that would make the part that is being judged.
    pub fn actor(&self) -> &Program {
        self.naming
            .as_ref()
            .map_or_else(|| &**self.program(), |(_, program)| program)
    }

    pub fn claimant(&self) -> Claimant<'_> {
        Claimant {
            program: self.program(),
            naming: self.naming.as_ref().map(|(command, _)| command),
        }
    }

    pub fn lineage(&self) -> &[Process] {
        self.lineage.get_or_init(|| self.caller.lineage())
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

    /// What the inspectors of parts find.
    pub fn inspect(&self, part: &Request) -> Vec<Finding> {
        if let Request::Edit(edit) = part {
            let provenance = &self.context.workspace.provenance;
            provenance.before_change(edit);
        }
        let mut findings = self.gateway.inspectors.inspect(part, self.caller, |kind| {
            kind != InspectorKind::WholeRequest
        });
        self.context
            .agents
            .apply(part, || self.actor(), &mut findings);
        findings
    }

    /// What all inspectors find. `known` takes the place of asking those of whole requests.
    pub fn inspect_whole(&self, request: &Request, known: Option<Vec<Finding>>) -> Vec<Finding> {
        let mut findings = self.inspect(request);
        findings.extend(self.inspect_as_whole(request, known));
        findings
    }

    /// What the inspectors of whole requests find, unless that is `known`.
    pub fn inspect_as_whole(&self, request: &Request, known: Option<Vec<Finding>>) -> Vec<Finding> {
        let is_wanted = |kind| kind == InspectorKind::WholeRequest;
        known.unwrap_or_else(|| (self.gateway.inspectors).inspect(request, self.caller, is_wanted))
    }

    pub fn add_subject(&mut self, subject: &Request) {
        if self.subjects.insert(subject.clone()) {
            self.verdict.subjects.push(subject.clone());
        }
    }

    pub fn record(&mut self, subject: &Request, ruling: Ruling, findings: Vec<Finding>) {
        let is_subject = ruling.decision != Decision::Allow;
        let decides = self.verdict.escalate(ruling);
        if is_subject {
            self.add_subject(subject);
        }
        let subjects = &mut self.verdict.subjects;
        if decides && let Some(position) = subjects.iter().position(|known| known == subject) {
            subjects[..=position].rotate_right(1);
        }
        self.note(findings);
    }
}
