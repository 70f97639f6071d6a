//! What `guard check` says beside its verdict: why a rule that matches did not help, and what only
//! a run can tell.

use crate::command::catalogue::{self, Invocation, kinds};
use crate::command::shell;
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::{Context, Level, content, telemetry};
use crate::request::{Caller, Command, Destination, Request, is_localhost};
use crate::text::clip;

/// A script can hold thousands of commands.
const MOST_NOTES: usize = 8;

/// The allow rules that match what `verdict` is about, each with why it did not apply.
pub fn unused_rules(verdict: &Verdict, caller: &dyn Caller, context: &Context) -> Vec<String> {
    let is_confirmed = verdict.findings.iter().any(|it| it.level == Level::Confirm);
    let explain = |subject: &Request| {
        let entry = context.policy.rules().allow.find(subject)?;
        let why = match (verdict.by, verdict.asked) {
            (By::Rule, _) | (_, false) => "what speaks against the request comes first",
            _ if !entry.rule.holds_for(&caller.program()) && !is_confirmed => {
                "it holds for another program; see --by"
            }
            _ if entry.rule.holds_for(&caller.program()) && is_confirmed => {
                "it is too broad: it must name what needs confirmation"
            }
            _ => "it holds for another program (see --by), or is too broad",
        };
        Some(format!(
            "{} ({}) matches, but {why}",
            entry.rule,
            entry.origin()
        ))
    };
    let subjects = verdict.subjects.iter();
    subjects.filter_map(explain).take(MOST_NOTES).collect()
}

/// What may make a run decide otherwise.
pub fn unknowns(
    request: &Request,
    verdict: &Verdict,
    caller: &dyn Caller,
    context: &Context,
) -> Vec<String> {
    let mut notes = Vec::new();
    if verdict.decision == Decision::Deny && !verdict.asked {
        return notes;
    }
    if !context.policy.hook_files.is_empty() {
        notes.push("what your hooks say: a check runs none".into());
    }
    let about_subject = |subject| of_subject(subject, verdict, caller, context);
    notes.extend(verdict.subjects.iter().filter_map(about_subject));
    if let Request::Shell(line) = request {
        let parts = shell::unfold(line, &context.workspace);
        notes.extend(parts.iter().skip(1).filter_map(|part| match part {
            Request::Shell(command) => of_command(command),
            _ => None,
        }));
    }
    notes.dedup();
    notes.truncate(MOST_NOTES);
    notes
}

fn of_subject(
    subject: &Request,
    verdict: &Verdict,
    caller: &dyn Caller,
    context: &Context,
) -> Option<String> {
    let depends_on_files = |command| {
        let assessment = Invocation::new(command, &context.workspace, caller).assess();
        assessment.hits.iter().any(|hit| hit.rule.loses.is_some())
    };
    let note = match subject {
        Request::Edit(edit) if content::is_judged(context, edit, caller) => {
            "what the file will hold: a run allows content that adds nothing to run"
        }
        _ if telemetry::includes(subject, &verdict.findings, caller, context) => {
            "who wants it: a run refuses telemetry silently, unless a command names it"
        }
        Request::Egress(Destination::Internet(peer))
            if peer.host.as_deref().is_some_and(is_localhost)
                || peer.address.is_some_and(|address| address.is_loopback()) =>
        {
            "who listens there: a run may reach its own servers"
        }
        Request::Shell(command) if depends_on_files(command) => {
            "what would be lost: a run may destroy its own work, build output, and single files that git can restore"
        }
        _ => return None,
    };
    Some(note.into())
}

fn of_command(command: &Command) -> Option<String> {
    let program = &command.program;
    let words = || clip(&command.masked(), 80);
    if command.carrier || command.remote {
        None
    } else if !command.computed.is_empty() {
        Some(format!(
            "the words of `{}`: a run judges them at its exec",
            words()
        ))
    } else if !catalogue::knows(program)
        || kinds::runs_code(program)
        || kinds::is_a("launcher", program)
    {
        Some(format!(
            "what `{}` goes on to do: a run judges that as it happens",
            words()
        ))
    } else {
        None
    }
}
