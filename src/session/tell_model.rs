//! Tells the agent's model of denials and waits that it would not otherwise learn of.

use super::denial::Denial;
use super::door::Door;
use crate::command::catalogue::kinds;
use crate::command::shell;
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::AgentWrapper;
use crate::request::{Program, Programs, Request};
use crate::sys::fs::Stat;
use crate::sys::ids::Pid;
use crate::sys::procfs;
use crate::text::{self, clip};

/// A question that the model has been told of, or will be.
pub(super) struct Waiting {
    what: String,
    line: String,
}

impl Door<'_> {
    /// The lines for the stderr of `exec`, if that is the agent starting a command.
    pub fn untold_for(&self, exec: &Request) -> Option<String> {
        let Self {
            session, caller, ..
        } = self;
        if session.untold.is_empty() {
            return None;
        }
        let Request::Shell(exec) = exec else {
            return None;
        };
        let (program, profile) = (caller.program(), session.context.policy.profile.as_ref());
        let command = shell::identify(exec);
        let is_issued = kinds::is_a("shell", &command.program)
            && command.argv.len() > 2
            && self.is_of_an_agent(&program)
            // An agent that guard does not know shows that it reads the output by redirecting it.
            && (profile.is_some() || !is_same(stderr_of(caller.pid()), stderr_of(caller.parent())));
        is_issued
            .then(|| {
                session
                    .untold
                    .take(AgentWrapper::new(profile).may_wrap(&command))
            })
            .filter(|text| !text.is_empty())
    }

    /// Keeps the line of `denial` unless it goes where the model reads.
    pub(super) fn keep_if_unread(&self, request: &Request, denial: &Denial) {
        let Some(line) = denial.line.as_deref() else {
            return;
        };
        let program = self.caller.program();
        let is_known = self.session.context.policy.profile.is_some();
        let is_unread = match self.is_of_an_agent(&program) {
            true => !matches!(request, Request::Shell(_)),
            false => is_known && (!is_under_a_shell(&program) || self.discards_stderr()),
        };
        if is_unread {
            let earlier = line.replacen("denied:", "denied earlier:", 1);
            self.session.untold.add(earlier);
        }
    }

    /// The request of `verdict` is about to wait for a person, for longer than the agent may wait.
    pub(super) fn begin_waiting(&self, request: &Request, verdict: &Verdict) -> Option<Waiting> {
        self.session.approver.can_ask().then_some(())?;
        let what = verdict.subjects.first().unwrap_or(request).masked();
        let what = clip(&text::show(what), 300);
        if self.session.context.policy.profile.is_some() && self.has_stderr_of_command(request) {
            let line = format!("guard: waiting for the user's approval: {what}\n");
            self.caller.tell(&line);
        }
        let line =
            format!("guard: an earlier command still waits for the user's approval: {what}\n");
        self.session.untold.add(line.clone());
        Some(Waiting { what, line })
    }

    /// `verdict` is how the wait has ended.
    pub(super) fn end_waiting(&self, Waiting { what, line }: Waiting, verdict: &Verdict) {
        let untold = &self.session.untold;
        let was_told = !untold.remove(&line);
        let reason = clip(&text::show(&verdict.reason), 600);
        untold.add(match verdict.decision {
            _ if verdict.by == By::Withdrawn => format!(
                "guard: an earlier command was ended while it waited for the user's approval, so this did not happen: {what}\n"
            ),
            _ if !was_told => return,
            Decision::Allow => format!("guard: the user has approved: {what}\n"),
            _ => format!("guard: denied earlier: {what}: {reason}\n"),
        });
    }

    /// A shell that the user launches by itself is no agent.
    fn is_of_an_agent(&self, program: &Program) -> bool {
        match self.session.context.policy.profile {
            Some(_) => program.part != Default::default(),
            None => program.is_agent() && !program.is_shell,
        }
    }

    fn discards_stderr(&self) -> bool {
        let stderr = procfs::read_link(Pid(self.caller.pid()), "fd/2");
        stderr.is_ok_and(|name| name == "/dev/null")
    }

    /// Whether the caller's stderr is still the one that the agent has made for its command, and so
    /// is neither the agent's screen nor part of some program's data.
    fn has_stderr_of_command(&self, request: &Request) -> bool {
        let (pid, own) = (self.caller.pid(), stderr_of(self.caller.pid()));
        if self.is_of_an_agent(&self.caller.program()) {
            return matches!(request, Request::Shell(_))
                && !is_same(own, stderr_of(self.caller.parent()));
        }
        let lineage = self.caller.lineage().into_iter().map(|process| process.pid);
        let first = lineage.take_while(|pid| !Programs::of_run().program_of(*pid).is_agent());
        is_under_a_shell(&self.caller.program())
            && is_same(own, stderr_of(first.last().unwrap_or(pid)))
    }
}

/// An agent starts its model's commands through a shell, and its servers and tools without one.
fn is_under_a_shell(program: &Program) -> bool {
    let mut starters = program.starters.iter().flatten();
    program.is_shell || starters.any(|label| kinds::is_a("shell", &label.name))
}

fn stderr_of(pid: u32) -> Option<Stat> {
    let path = format!("{pid}/fd/2");
    crate::sys::fs::stat_following(procfs::root().ok()?, &*path).ok()
}

fn is_same(one: Option<Stat>, other: Option<Stat>) -> bool {
    one.zip(other)
        .is_some_and(|(one, other)| one.is_same_file(&other))
}
