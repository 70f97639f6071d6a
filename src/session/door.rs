//! The one way from the supervisor to everything that judges: a request goes in, and a [`Ruling`]
//! comes out. Handlers report what a call would do, and make no policy themselves.

use std::cell::RefCell;
use std::sync::Arc;

use nix::errno::Errno;

use super::denial::{CANNOT_RUN, Denial};
use super::lifecycle::Session;
use crate::approval::Details;
use crate::gateway::{Answer, By, Decision, Verdict};
use crate::inspect::{Finding, Level, content, secret_files};
use crate::request::{Caller, Command, Edit, File, FileId, Kind, Op, Request, Stage};
use crate::role;
use crate::undo::{FileAt, Kept};

pub enum Ruling {
    Proceed,
    /// The call goes ahead, but the file gets the content that was judged and not the caller's.
    Substitute(Substitute),
    Deny(Denial),
}

pub enum Substitute {
    /// The file gets these bytes. A file that is renamed or linked arrives as a copy, since the
    /// caller may still be able to write to the original.
    Bytes(Vec<u8>),
    /// A reader gets these bytes, which have stand-ins for the file's secrets, and perhaps a line on
    /// its stderr.
    Copy {
        bytes: Vec<u8>,
        line: Option<String>,
    },
}

/// What only the handler knows about the call behind a request.
pub trait Operation {
    /// The call's errno if it would fail anyway, or 0 if it would change nothing. Such a call is
    /// worth no question and no denial, so this is asked just before either.
    fn natural_result(&self) -> Option<Errno>;

    /// Whether the call itself determines what its file will hold, as a rename does. For a read,
    /// whether the caller can be given a copy in the place of the file.
    fn has_content(&self) -> bool {
        false
    }

    /// That content, or a link's target. `None` if it cannot be read, or is too large to be judged.
    fn content(&self) -> Option<Vec<u8>> {
        None
    }

    /// Whether the handler must resolve the call again before it acts, as after a question.
    fn will_retry(&self) -> bool {
        false
    }
}

impl<F: Fn() -> Option<Errno>> Operation for F {
    fn natural_result(&self) -> Option<Errno> {
        self()
    }
}

/// The session, for the requests of one call.
pub struct Door<'a> {
    pub(super) session: &'a Arc<Session>,
    pub(super) caller: &'a dyn Caller,
    earlier: RefCell<Earlier>,
}

/// What was decided in the call's earlier attempts, and is not asked again.
#[derive(Default)]
struct Earlier {
    allowed: Vec<(Request, Verdict)>,
    without_undo: Option<Edit>,
}

impl<'a> Door<'a> {
    pub fn new(session: &'a Arc<Session>, caller: &'a dyn Caller) -> Self {
        Self {
            session,
            caller,
            earlier: RefCell::default(),
        }
    }

    /// For a door that outlives this call.
    pub fn session(&self) -> Arc<Session> {
        self.session.clone()
    }

    /// Judges `request`, asks if need be, and records the outcome.
    pub fn decide(&self, request: &Request, operation: &dyn Operation) -> Ruling {
        match request {
            // No rule on reads may keep a program from its roots.
            Request::Read(file)
                if file
                    .id()
                    .is_some_and(|id| self.session.trust.fill_if_own(id)) =>
            {
                Ruling::Proceed
            }
            Request::Edit(edit) => self.decide_edit(request, edit, operation),
            _ => self.rule(request, operation, Ruling::Proceed),
        }
    }

    /// The call's later attempts take `request` as allowed.
    pub(super) fn remember_allowed(&self, request: Request, verdict: Verdict) {
        self.earlier.borrow_mut().allowed.push((request, verdict));
    }

    pub(super) fn rule(
        &self,
        request: &Request,
        operation: &dyn Operation,
        if_allowed: Ruling,
    ) -> Ruling {
        let Some(verdict) = self.judge_unless_allowed(request, operation) else {
            return if_allowed;
        };
        if verdict.decision != Decision::Allow
            && let Some(errno) = operation
                .natural_result()
                .or_else(|| self.harmless_failure(request))
        {
            return Ruling::Deny(Denial::silent(errno));
        }
        let verdict = match self.settle(request, verdict) {
            Ok(verdict) => verdict,
            Err(denial) => return Ruling::Deny(denial),
        };
        let ruling = match request {
            Request::Read(file) => self.allow_read(file, &verdict, operation),
            Request::Shell(command) => self.show_page(command, &verdict).unwrap_or(if_allowed),
            _ => if_allowed,
        };
        if operation.will_retry() && verdict.by != By::StandIns {
            self.remember_allowed(request.clone(), verdict);
        }
        ruling
    }

    fn judge_unless_allowed(
        &self,
        request: &Request,
        operation: &dyn Operation,
    ) -> Option<Verdict> {
        let (gateway, earlier) = (&self.session.gateway, self.earlier.borrow());
        let Some((_, allowed)) = earlier
            .allowed
            .iter()
            .rfind(|(allowed, _)| allowed == request)
        else {
            return Some(match request {
                Request::Read(_) if operation.has_content() => {
                    gateway.judge_open(request, self.caller)
                }
                _ => gateway.judge(request, self.caller),
            });
        };
        // A directory may have gained entries while its move waited for the answer.
        let now =
            moves_directory(request).then(|| gateway.judge_again(request, allowed, self.caller))?;
        let is_covered = now
            .subjects
            .iter()
            .all(|subject| allowed.subjects.contains(subject));
        (now.decision == Decision::Deny || !is_covered).then_some(now)
    }

    /// A link would let the agent change the original. Git links read-only files to save space, and
    /// copies them when told that the two are too far apart. A copy needs no question.
    fn harmless_failure(&self, request: &Request) -> Option<Errno> {
        let Request::Edit(Edit {
            op: Op::Link,
            source: Some(source),
            ..
        }) = request
        else {
            return None;
        };
        let is_read_only = source
            .path
            .symlink_metadata()
            .ok()?
            .permissions()
            .readonly();
        (is_read_only && role::is_git(self.caller)).then_some(Errno::EXDEV)
    }

    /// Denies a request that touches guard itself. No rule or mode can lift that.
    pub fn refuse(&self, request: &Request, id: &'static str, reason: &str) -> Denial {
        let verdict = Verdict {
            decision: Decision::Deny,
            by: By::Guard,
            findings: vec![own_finding(Level::Deny, id, reason.to_owned())],
            subjects: vec![request.clone()],
            reason: reason.to_owned(),
            ..Verdict::default()
        };
        self.settle(request, verdict)
            .err()
            .unwrap_or(Denial::silent(Errno::EACCES))
    }

    /// Denies a call that is no request, since guard cannot judge it.
    pub fn refuse_call(&self, what: &str, reason: &str, errno: Errno) -> Denial {
        self.warn("route.refused", &format!("refused {what}: {reason}"));
        Denial::new(errno, what, reason)
    }

    /// Puts something about the caller in the audit log that is no verdict.
    pub fn note(&self, id: &str, text: &str) {
        self.session.records.note(self.caller.pid(), id, text);
    }

    /// The same, and in the closing summary too.
    pub fn warn(&self, id: &str, text: &str) {
        self.session.records.warn(self.caller.pid(), id, text);
    }

    /// Keeps the undo data for an allowed edit. Where that fails, the edit needs a confirmation.
    pub fn keep<'e>(
        &'e self,
        edit: &'e Edit,
        file: FileAt<'e>,
        source: Option<FileAt<'e>>,
        operation: &dyn Operation,
    ) -> Result<Option<Kept<'e>>, Denial> {
        let Session {
            journal, gateway, ..
        } = &**self.session;
        content::before_change(&self.session.context, edit, self.caller);
        secret_files::before_change(&self.session.context, edit);
        let error = match journal.keep(edit, file, source) {
            Ok(kept) => return Ok(Some(kept)),
            // The files may be others after a rewind, and the call is resolved anew after any wait.
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                self.caller.will_wait();
                journal.wait_for_rewind();
                return Ok(None);
            }
            Err(_) if self.earlier.borrow().without_undo.as_ref() == Some(edit) => return Ok(None),
            Err(error) => error,
        };
        if let Some(errno) = operation.natural_result() {
            return Err(Denial::silent(errno));
        }
        let request = Request::Edit(edit.clone());
        let finding = own_finding(
            Level::Confirm,
            "undo.not-kept",
            format!("it could not be undone: {error}"),
        );
        let verdict = self.settle(
            &request,
            gateway.judge_finding(&request, finding, self.caller),
        )?;
        journal.not_kept(edit);
        let mut earlier = self.earlier.borrow_mut();
        earlier.without_undo = Some(edit.clone());
        earlier.allowed.push((request, verdict));
        Ok(None)
    }

    /// The caller is about to open a file for writing that it holds already, which is no edit. The
    /// close of that descriptor would otherwise pass for another author's.
    pub fn reopening(&self, file: &File) {
        if let Some(id) = file.id() {
            self.session
                .context
                .workspace
                .provenance
                .authors
                .reopening(id);
        }
    }

    /// An edit has been made. `links` is how many names the file at its path had before, and `now`
    /// finds the file that is there afterwards.
    pub fn changed(&self, edit: &Edit, links: u32, now: impl Fn() -> Option<FileId>) {
        self.session.context.after_change(edit, links.into(), now);
    }

    /// Says how an allowed request went.
    pub fn completed(&self, request: &Request, outcome: Result<(), &str>) {
        if let (Request::Shell(command), Ok(())) = (request, outcome) {
            self.session.gateway.started(command, self.caller);
        }
        if let Some(hooks) = &self.session.hooks {
            hooks.settled(request, self.caller, outcome);
        }
    }

    /// Asks if `verdict` says so, and records the outcome.
    pub(super) fn settle(&self, request: &Request, verdict: Verdict) -> Result<Verdict, Denial> {
        let Session {
            records,
            gateway,
            context,
            ..
        } = &**self.session;
        let verdict = self.ask(request, verdict);
        let subject = verdict.subjects.first().unwrap_or(request);
        let errno = if matches!(request, Request::Shell(_)) {
            Errno::EPERM
        } else {
            Errno::EACCES
        };
        if let Err(error) = records.log.record(request, &verdict, self.caller) {
            let reason = format!("the audit log cannot be written: {error}");
            records.summary.warn(&reason);
            return Err(Denial::new(errno, subject.masked(), &reason));
        }
        if verdict.decision == Decision::Allow {
            return Ok(verdict);
        }
        self.completed(request, Err(&verdict.reason));
        let mut denial = Denial::new(errno, subject.masked(), &verdict.reason);
        if verdict.silent
            || verdict.by == By::Withdrawn
            || errno == Errno::EPERM && self.is_retry(&denial)
        {
            denial.line = None;
        } else {
            let remedy = gateway.remedy(&verdict);
            let step = remedy.step();
            records
                .summary
                .denied(request, &verdict, &remedy.rules, step.clone());
            // Whoever has just said no is not looking for a way to allow it.
            if let Some(step) = step.filter(|_| !matches!(verdict.by, By::User | By::Answer)) {
                denial.name_step(&step);
            }
        }
        self.keep_if_unread(request, &denial);
        let is_exec = matches!(
            request,
            Request::Shell(Command {
                stage: Stage::Exec,
                ..
            })
        );
        // Under an editor nobody sees the agent's stderr, so any program must fail with the reason.
        let is_agents_shell = verdict.is_carrier && context.policy.profile.is_some();
        let is_under_editor = self.session.approver.has_editor() && !verdict.silent;
        denial.exit_status =
            (is_exec && (is_agents_shell || is_under_editor)).then_some(CANNOT_RUN);
        Err(denial)
    }

    /// Turns `Ask` into `Allow` or `Deny`.
    pub(super) fn ask(&self, request: &Request, mut verdict: Verdict) -> Verdict {
        let Session {
            gateway,
            approver,
            hooks,
            ..
        } = &**self.session;
        if verdict.decision != Decision::Ask {
            return verdict;
        }
        self.caller.will_wait();
        let waiting = self.begin_waiting(request, &verdict);
        let announce = |details: &Details| {
            if let Some(hooks) = hooks {
                let (what, question) = (details.what.join("; "), serde_json::json!(details));
                hooks.asked(request, self.caller, &what, question);
            }
        };
        while verdict.decision == Decision::Ask {
            let question = gateway.question(request, &verdict, self.caller);
            let judge = || gateway.judge_again(request, &verdict, self.caller);
            let Some(_asking) = gateway.begin_asking(&question, self.caller) else {
                verdict = judge();
                continue;
            };
            let is_settled = || judge().decision != Decision::Ask;
            let Some(answer) = approver.ask(&question, self.caller, &is_settled, &announce) else {
                verdict = judge();
                continue;
            };
            if let Err(error) = gateway.learn(&question, &answer, self.caller) {
                self.warn(
                    "answer.not-saved",
                    &format!("an answer could not be saved: {error:#}"),
                );
            }
            approver.reconsider();
            if let (Some(hooks), Some(message)) = (hooks, &answer.message) {
                hooks.prompt_submitted(message);
            }
            verdict = answered(verdict, &answer);
        }
        if let Some(waiting) = waiting {
            self.end_waiting(waiting, &verdict);
        }
        verdict
    }

    /// After a refusal, a search of `PATH` tries the same program in the next directory.
    fn is_retry(&self, denial: &Denial) -> bool {
        let now = (self.caller.pid(), denial.line.clone());
        std::mem::replace(&mut *self.session.refused_exec.lock(), now.clone()) == now
    }
}

fn moves_directory(request: &Request) -> bool {
    let Request::Edit(Edit {
        file,
        source: Some(source),
        ..
    }) = request
    else {
        return false;
    };
    [file, source]
        .iter()
        .any(|end| end.kind() == Some(Kind::Directory))
}

pub(super) fn own_finding(level: Level, id: &'static str, reason: String) -> Finding {
    Finding {
        inspector: "guard".into(),
        ..Finding::new(level, id, reason)
    }
}

fn answered(verdict: Verdict, answer: &Answer) -> Verdict {
    let why = &verdict.reason;
    if verdict.needs_secrets && matches!(answer.by, By::StandIns | By::Nobody) {
        return verdict.with_stand_ins(answer.by == By::StandIns);
    }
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
