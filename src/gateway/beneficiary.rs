//! Whom a remembered yes is for. One to a credential, a key agent, or a host that a known tool
//! needs holds for the program that asked, so that "always" gives no key to everyone.

use super::grants::cover::Cover;
use crate::command::catalogue::{self, kinds};
use crate::command::shell;
use crate::inspect::{Context, Finding};
use crate::policy::can_name;
use crate::request::{Caller, Destination, Program, Request};

pub enum Beneficiary {
    Everyone,
    /// What follows `by` in the rule.
    Named(String),
    /// No rule can name the program, since the run has written or changed it.
    Nameless,
}

impl Beneficiary {
    pub fn of(
        subject: &Request,
        findings: &[Finding],
        caller: &dyn Caller,
        context: &Context,
    ) -> Self {
        let program = caller.program();
        let is_found = |start: &str| findings.iter().any(|finding| finding.id.starts_with(start));
        let is_guarded = match subject {
            Request::Read(_) => is_found("credential."),
            Request::Edit(_) => is_found("agent.state"),
            Request::Egress(Destination::Unix(_)) => is_found("egress.keys"),
            Request::Egress(Destination::Internet(_)) => {
                context.agents.is_for_launched(subject)
                    || is_needed(subject, &program, caller, context)
            }
            _ => false,
        };
        if !is_guarded {
            return Self::Everyone;
        }
        name_of(&program).map_or(Self::Nameless, Self::Named)
    }
}

/// Whether the entry of `program`, or of a tool that it helps, covers `subject`.
fn is_needed(subject: &Request, program: &Program, caller: &dyn Caller, context: &Context) -> bool {
    let commands = program
        .principals()
        .filter_map(|tool| tool.command.as_ref());
    commands
        .flat_map(|command| catalogue::effects(command, &context.workspace, caller).needs)
        .any(|need| Cover::of_need(need.request).includes(subject))
}

/// What follows `by` in a rule for `program`.
fn name_of(program: &Program) -> Option<String> {
    if program.is_agent() {
        return Some("agent".into());
    }
    let own = program
        .labels
        .first()
        .filter(|_| !program.tampered.is_raised())?;
    let name = Some(&own.name).filter(|name| own.is_proven && can_name(name))?;
    // These start other people's code: hooks, install scripts, or whatever they are told to.
    let runs_others = program.command.is_some()
        || program.serves.is_some()
        || kinds::runs_code(name)
        || shell::is_wrapper(name);
    Some(if runs_others {
        format!("{name} alone")
    } else {
        name.clone()
    })
}
