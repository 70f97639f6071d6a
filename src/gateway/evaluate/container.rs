//! The parts of a request to a container daemon: its actions, and those that its Compose command
//! will evidently go on to.

use std::ffi::OsString;
use std::path::Path;

use super::state::Evaluation;
use crate::container::compose::{self, Foreseen};
use crate::container::image;
use crate::gateway::verdict::Ruling;
use crate::gateway::{APPROVAL_COVERS_IT, By, Decision, Outside};
use crate::inspect::{Finding, InspectorKind, Level};
use crate::policy::parse_peer;
use crate::request::{Action, Destination, Edit, Extent, File, Request, Verb};

impl Evaluation<'_> {
    pub(super) fn judge_container(&mut self, request: &Request, known: Option<Vec<Finding>>) {
        let actions = request.container_actions();
        let mut of_whole = self.inspect_as_whole(request, known);
        for action in actions {
            let part = Request::Container(action.clone().into());
            let mut findings = self.inspect(&part);
            findings.append(&mut of_whole);
            let ruling = self.rule_on_action(action, &part, &findings);
            self.record(&part, ruling, findings);
        }
        if actions.iter().any(changes_something_outside) {
            self.verdict.outside = Some(Outside::Change);
        }
        // Compose makes its networks and volumes first, and a no should leave none behind.
        let begins_a_project = |it: &Action| it.verb == Verb::Create && it.project.is_some();
        let decision = self.verdict.decision;
        if !self.caller.is_hypothetical()
            && (decision == Decision::Ask
                || decision == Decision::Allow && actions.iter().any(begins_a_project))
        {
            self.add_foreseen(&self.caller.arguments(), &self.caller.cwd());
        }
    }

    /// Adds what a Compose command will ask about later. What it will be denied is left to its own
    /// request, since the files may mean something else than guard makes of them.
    pub(super) fn add_foreseen(&mut self, argv: &[OsString], cwd: &Path) {
        let run = (&*self.context.workspace, &*self.context.containers);
        let foreseen = compose::foresee((argv, cwd), self.caller, run);
        // The other services are shown only with a question that is asked anyway.
        let (selected, others): (Vec<_>, _) = foreseen.into_iter().partition(|it| it.is_selected);
        for Foreseen {
            action,
            is_selected,
        } in selected.into_iter().chain(others)
        {
            let part = Request::Container(action.clone().into());
            let shown = &self.verdict.subjects;
            if shown.iter().any(|it| it.to_string() == part.to_string())
                || !is_selected && self.verdict.decision != Decision::Ask
            {
                continue;
            }
            let findings = self.inspect(&part);
            let is_grave = findings.iter().any(|it| it.level >= Level::Confirm);
            let ruling = self.rule_on_action(&action, &part, &findings);
            let is_shown = ruling.decision == Decision::Ask
                || ruling.decision == Decision::Deny && self.caller.is_hypothetical();
            if is_shown && (is_selected || !is_grave) {
                self.record(&part, ruling, findings);
            }
        }
    }

    fn rule_on_action(&mut self, action: &Action, part: &Request, findings: &[Finding]) -> Ruling {
        let mut reached = reached_by(action).into_iter();
        if let Some(ruling) = reached.find_map(|other| self.forbidden(&other, &[])) {
            return ruling;
        }
        let ruling = self.rule_on(part, findings);
        let is_plain = |it: &Finding| it.level <= Level::Ask && it.kind == InspectorKind::BuiltIn;
        if (ruling.decision, ruling.by) == (Decision::Ask, By::Finding)
            && findings.iter().all(is_plain)
            && self.gateway.projects.has(action)
        {
            return Ruling::new(Decision::Allow, By::Answer, APPROVAL_COVERS_IT);
        }
        ruling
    }
}

/// The file or the host that `action` hands to the daemon. A rule that denies it holds here too.
fn reached_by(action: &Action) -> Vec<Request> {
    let file = || File::at(action.object.clone().into());
    match action.verb {
        Verb::Mount => vec![Request::Read(file()), Request::Edit(Edit::writing(file()))],
        Verb::MountReadOnly => vec![Request::Read(file())],
        Verb::Pull | Verb::Push => {
            let registry = parse_peer(image::registry(&action.object));
            let registry = registry.map(|peer| Request::Egress(Destination::Internet(peer)));
            registry.into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// Whether undo cannot reach what `action` changes.
fn changes_something_outside(action: &Action) -> bool {
    use Verb::*;
    let changes = matches!(
        action.verb,
        Exec | Change | Remove | Prune | Push | Mount | Privileged | Unknown
    );
    changes && action.extent == Extent::Outside
}
