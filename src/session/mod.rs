//! One run as the supervisor sees it: a request goes in, and a judged, asked and recorded outcome comes out.

mod records;
mod setup;

use std::sync::Arc;

use parking_lot::Mutex;
pub use records::Records;
pub use setup::Settings;

use crate::approval::Approver;
use crate::audit::Run;
use crate::audit::report::Reports;
use crate::gateway::{Answer, By, Decision, Gateway, Verdict};
use crate::hooks::Hooks;
use crate::inspect::{Context, Finding, Level};
use crate::request::{Caller, Edit, Request};
use crate::text::{self, clip};
use crate::undo::{FileAt, Journal, Kept};

pub struct Session {
    pub context: Context,
    pub approver: Approver,
    pub records: Arc<Records>,
    run: Run,
    gateway: Arc<Gateway>,
    journal: Journal,
    hooks: Option<Arc<Hooks>>,
    reports: Reports,
    quiet: bool,
    /// The process and the line of the latest refused exec.
    refused_exec: Mutex<(u32, Option<String>)>,
}

/// A request that must fail.
#[derive(Debug)]
pub struct Denial {
    /// For the caller's stderr, with its line break. `None` for a probe that is refused silently.
    pub line: Option<String>,
}

impl Denial {
    /// A pipe takes a line with both in one piece. The reason may hold the user's message.
    const LONGEST_REQUEST: usize = 300;
    const LONGEST_REASON: usize = 600;

    pub fn new(what: impl ToString, reason: &str) -> Self {
        let what = clip(&text::show(what), Self::LONGEST_REQUEST);
        let reason = clip(&text::show(reason), Self::LONGEST_REASON);
        Self {
            line: Some(format!("guard: denied: {what}: {reason}\n")),
        }
    }
}

impl Session {
    /// The gateway's verdict. Nothing is asked or recorded.
    pub fn judge(&self, request: &Request, caller: &dyn Caller) -> Verdict {
        self.gateway.judge(request, caller)
    }

    /// Asks if `verdict` says so, and records the outcome.
    pub fn settle(
        &self,
        request: &Request,
        verdict: Verdict,
        caller: &dyn Caller,
    ) -> Result<(), Denial> {
        self.conclude(request, self.ask(request, verdict, caller), caller)
    }

    /// The verdict as things stand now, without troubling hooks or models again.
    pub fn judge_again(
        &self,
        request: &Request,
        earlier: &Verdict,
        caller: &dyn Caller,
    ) -> Verdict {
        self.gateway.judge_again(request, earlier, caller)
    }

    /// Denies a request for a reason of guard's own, which no rule or mode can lift.
    pub fn refuse(
        &self,
        request: &Request,
        id: &'static str,
        reason: &str,
        caller: &dyn Caller,
    ) -> Denial {
        let verdict = Verdict {
            decision: Decision::Deny,
            by: By::Guard,
            findings: vec![own_finding(Level::Deny, id, reason.to_owned())],
            subjects: vec![request.clone()],
            reason: reason.to_owned(),
            ..Verdict::default()
        };
        self.conclude(request, verdict, caller)
            .err()
            .unwrap_or(Denial { line: None })
    }

    /// Denies a call that is no tool request.
    pub fn refuse_route(&self, what: &str, reason: &str, caller: &dyn Caller) -> Denial {
        self.records.warn(
            caller.pid(),
            "route.refused",
            &format!("refused {what}: {reason}"),
        );
        Denial::new(what, reason)
    }

    /// Keeps the undo data for an allowed edit.
    pub fn keep<'a>(
        &'a self,
        edit: &'a Edit,
        file: FileAt,
        source: Option<FileAt>,
    ) -> std::io::Result<Kept<'a>> {
        self.journal.keep(edit, file, source)
    }

    /// Asks whether an edit may go ahead although it could not be undone.
    pub fn decide_unkept(
        &self,
        edit: &Edit,
        error: &std::io::Error,
        caller: &dyn Caller,
    ) -> Result<(), Denial> {
        let request = Request::Edit(edit.clone());
        let finding = own_finding(
            Level::Confirm,
            "undo.not-kept",
            format!("it could not be undone: {error}"),
        );
        self.settle(
            &request,
            self.gateway.judge_finding(&request, finding, caller),
            caller,
        )?;
        self.journal.not_kept(edit);
        Ok(())
    }

    /// Tells the hooks how an allowed request went.
    pub fn completed(&self, request: &Request, caller: &dyn Caller, outcome: Result<(), &str>) {
        if let (Request::Shell(command), Ok(())) = (request, outcome) {
            self.gateway.started(command, caller);
        }
        if let Some(hooks) = &self.hooks {
            hooks.settled(request, caller, outcome);
        }
    }

    /// Turns `Ask` into `Allow` or `Deny`.
    fn ask(&self, request: &Request, mut verdict: Verdict, caller: &dyn Caller) -> Verdict {
        while verdict.decision == Decision::Ask {
            caller.will_wait();
            let question = self.gateway.question(request, &verdict, caller);
            let judge = || self.judge_again(request, &verdict, caller);
            let Some(answer) = self
                .approver
                .ask(&question, caller, &|| judge().decision != Decision::Ask)
            else {
                verdict = judge();
                continue;
            };
            if let Err(error) = self.gateway.learn(&question, &answer, caller) {
                self.records.warn(
                    caller.pid(),
                    "answer.not-saved",
                    &format!("an answer could not be saved: {error:#}"),
                );
            }
            if let (Some(hooks), Some(message)) = (&self.hooks, &answer.message) {
                hooks.prompt_submitted(message);
            }
            verdict = answered(verdict, &answer);
        }
        verdict
    }

    fn conclude(
        &self,
        request: &Request,
        verdict: Verdict,
        caller: &dyn Caller,
    ) -> Result<(), Denial> {
        let subject = verdict.subjects.first().unwrap_or(request);
        if let Err(error) = self.records.log.record(request, &verdict, caller) {
            let reason = format!("the audit log cannot be written: {error}");
            self.records.summary.warn(&reason);
            return Err(Denial::new(subject.masked(), &reason));
        }
        if verdict.decision == Decision::Allow {
            return Ok(());
        }
        self.completed(request, caller, Err(&verdict.reason));
        if verdict.silent || verdict.by == By::Withdrawn {
            return Err(Denial { line: None });
        }
        let denial = Denial::new(subject.masked(), &verdict.reason);
        if matches!(request, Request::Shell(_)) && self.is_retry(caller, &denial) {
            return Err(Denial { line: None });
        }
        self.records
            .summary
            .denied(request, &verdict, &self.gateway.rules_to_allow(&verdict));
        Err(denial)
    }

    /// After a refusal, a search of `PATH` tries the same program in the next directory.
    fn is_retry(&self, caller: &dyn Caller, denial: &Denial) -> bool {
        let now = (caller.pid(), denial.line.clone());
        std::mem::replace(&mut *self.refused_exec.lock(), now.clone()) == now
    }
}

fn own_finding(level: Level, id: &'static str, reason: String) -> Finding {
    Finding {
        inspector: "guard".into(),
        ..Finding::new(level, id, reason)
    }
}

fn answered(verdict: Verdict, answer: &Answer) -> Verdict {
    let why = &verdict.reason;
    let reason = match (answer.allow, answer.by, &answer.message) {
        (true, ..) => why.clone(),
        (false, _, Some(message)) => format!("the user said: {message}"),
        (false, By::User, None) => format!("{why}; the user said no"),
        (false, By::Timeout, None) => format!("{why}; the user did not answer in time"),
        (false, By::Withdrawn, None) => format!("{why}; the caller ended before an answer"),
        (false, ..) => format!("{why}; it needs approval, and there is nobody to ask"),
    };
    let decision = if answer.allow {
        Decision::Allow
    } else {
        Decision::Deny
    };
    Verdict {
        decision,
        by: answer.by,
        asked: true,
        reason,
        ..verdict
    }
}
