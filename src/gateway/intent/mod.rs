//! One command asks about one intent once.
//!
//! Each part of a request that needs a question has an [`Intent`]: what is asked, and on which
//! grounds. The question gives it a `reach`, which says what else amounts to the same, and shows
//! that. `answered` then applies the answer to the rest of the `command`.

pub mod answered;
mod command;
pub mod reach;
pub mod tool;
pub mod tree;

use super::grants::cover::is_whole_tree;
use crate::inspect::Context;
use crate::inspect::{Finding, InspectorKind, Level, content};
use crate::request::{Caller, Edit, Op, Program, Request, Trust};

/// A part of a request that needs an answer.
#[derive(Clone, Debug)]
pub struct Intent {
    part: Request,
    /// What speaks against it.
    findings: Vec<Finding>,
    /// The reason, if an ask rule or the mode asks.
    rule_or_mode: Option<String>,
    /// For an edit.
    gravity: Gravity,
    /// Its question would show what the file will hold.
    goes_by_content: bool,
    /// The name of the program that makes it, and how far that name holds.
    actor: (String, Trust),
}

/// What an edit does to what others have made, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    /// Nothing: it makes a file, or changes one that the run has made.
    #[default]
    Adds,
    ChangesAttributes,
    Overwrites,
    Removes,
}

impl Intent {
    pub(super) fn new(
        part: &Request,
        findings: &[Finding],
        rule_or_mode: Option<&str>,
        (actor, caller): (&Program, &dyn Caller),
        context: &Context,
    ) -> Self {
        let edit = match part {
            Request::Edit(edit) => Some(edit),
            _ => None,
        };
        let serious = findings.iter().filter(|it| it.level > Level::Allow);
        Self {
            part: part.clone(),
            findings: serious.cloned().collect(),
            rule_or_mode: rule_or_mode.map(String::from),
            gravity: edit.map_or(Gravity::Adds, |edit| gravity_of(edit, context)),
            goes_by_content: edit.is_some_and(|edit| content::is_judged(context, edit, caller)),
            actor: (actor.name.clone(), actor.trust()),
        }
    }

    /// Whether only guard's own inspectors ask, and want no confirmation.
    fn is_plain(&self) -> bool {
        let is_own = |it: &Finding| it.kind == InspectorKind::BuiltIn;
        self.rule_or_mode.is_none()
            && !self.needs_confirmation()
            && self.findings.iter().all(is_own)
    }

    fn needs_confirmation(&self) -> bool {
        self.findings.iter().any(|it| it.level >= Level::Confirm)
    }

    /// Whether all that guard's own inspectors want confirmed has an id that starts like this.
    fn confirms_only(&self, start: &str) -> bool {
        let is_other = |finding: &Finding| {
            finding.level >= Level::Confirm
                && finding.kind == InspectorKind::BuiltIn
                && !finding.id.starts_with(start)
        };
        self.needs_confirmation() && !self.findings.iter().any(is_other)
    }

    /// Whether nothing speaks against `later` that did not speak against this.
    fn has_grounds_of(&self, later: &Self) -> bool {
        later.part.tool() == self.part.tool()
            && (later.rule_or_mode.is_none() || later.rule_or_mode == self.rule_or_mode)
            && later.findings.iter().all(|finding| self.showed(finding))
    }

    fn showed(&self, finding: &Finding) -> bool {
        let is_built_in = finding.kind == InspectorKind::BuiltIn;
        // Any question about a host is also one about looking it up and connecting to it.
        is_built_in && ["egress.host", "egress.lookup"].contains(&&*finding.id)
            || self.findings.iter().any(|shown| {
                // All that a hook says has one id.
                (&shown.inspector, &shown.id, shown.level)
                    == (&finding.inspector, &finding.id, finding.level)
                    && (is_built_in || shown.reason == finding.reason)
            })
    }
}

fn gravity_of(edit: &Edit, context: &Context) -> Gravity {
    match edit.op {
        // A directory that the run has made may hold others' files by now, and moves with them.
        Op::Rmdir if is_whole_tree(edit) => Gravity::Removes,
        _ if edit.file.found.is_none() || context.workspace.provenance.is_new(&edit.file) => {
            Gravity::Adds
        }
        Op::Unlink | Op::Rmdir | Op::Exchange => Gravity::Removes,
        op if op.is_metadata() => Gravity::ChangesAttributes,
        _ => Gravity::Overwrites,
    }
}
