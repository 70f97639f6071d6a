//! The door's part in judging files by content: which content a request carries, which writes are
//! held back, and one question for several files.

use super::door::{Door, Operation, Ruling, Substitute};
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::content::{self, Removed};
use crate::request::{Edit, File, Kind, Op, Request};
use crate::role;

impl Door<'_> {
    /// Decides an edit, with what its file will hold if that matters.
    pub(super) fn decide_edit(
        &self,
        request: &Request,
        edit: &Edit,
        operation: &dyn Operation,
    ) -> Ruling {
        let context = &self.session.context;
        if let Some(denied) = self.decide_foreseen(edit, operation) {
            return denied;
        }
        let brings_content = edit.content.is_none() && operation.has_content();
        match brings_content.then(|| self.with_secrets(edit, operation)) {
            Some(Ok(Some(bytes))) => return self.rule_on_content(edit, bytes, operation),
            Some(Err(denial)) => return Ruling::Deny(denial),
            _ => {}
        }
        if !brings_content || !self.goes_by_content(edit) {
            return self.rule(request, operation, Ruling::Proceed);
        }
        if edit.op == Op::Exchange {
            let edit = content::with_moved(context, edit.clone(), self.caller);
            return self.rule(&Request::Edit(edit), operation, Ruling::Proceed);
        }
        // A link that a rule allows stays a link, and does not become a copy.
        let is_allowed_link = edit.op == Op::Link && self.would_allow(request);
        let Some(bytes) = operation.content().filter(|_| !is_allowed_link) else {
            return self.rule(request, operation, Ruling::Proceed);
        };
        self.rule_on_content(edit, bytes, operation)
    }

    fn rule_on_content(&self, edit: &Edit, bytes: Vec<u8>, operation: &dyn Operation) -> Ruling {
        let judged = Request::Edit(Edit {
            content: Some(bytes.clone()),
            ..edit.clone()
        });
        self.rule(
            &judged,
            operation,
            Ruling::Substitute(Substitute::Bytes(bytes)),
        )
    }

    /// Whether `edit`, an open for writing, is to get a draft: its verdict depends on what will be
    /// written, or secrets may have to be put back. A new file is made empty meanwhile.
    pub fn wants_draft(&self, edit: &Edit, appends: bool) -> bool {
        let is_regular = matches!(edit.file.kind(), None | Some(Kind::Regular));
        if !is_regular || !self.goes_by_content(edit) {
            return is_regular && self.wants_draft_for_secrets(edit);
        }
        let (context, approver) = (&self.session.context, &self.session.approver);
        let unseen = self.preview(&Request::Edit(edit.clone())).decision;
        let can_ask = unseen == Decision::Ask && approver.can_ask();
        if self.is_for_a_hook(edit) {
            return unseen == Decision::Allow || can_ask;
        }
        // A write that is refused later has seemed to succeed. So what is sure to be refused fails
        // at once: anything added to one of the user's own scripts.
        let is_hopeless = appends && !can_ask && content::is_a_users_script(context, &edit.file);
        let keeps_secrets = self.keeps_secrets(&edit.file.path);
        if unseen == Decision::Allow || is_hopeless {
            return keeps_secrets && unseen == Decision::Allow;
        }
        let unchanged = Request::Edit(Edit {
            content: Some(content::present(&edit.file).unwrap_or_default()),
            ..edit.clone()
        });
        let verdict = self.preview(&unchanged);
        if verdict.decision == Decision::Allow {
            return true;
        }
        // The file's place is a question too, which can wait to be asked with the content. Where
        // nobody can be asked the open fails at once, unless it may bring the same bytes again.
        let can_wait = verdict.decision == Decision::Ask
            && (verdict.by == By::Finding || keeps_secrets && can_ask)
            && (edit.op == Op::Truncate || can_ask);
        if can_wait && edit.op == Op::Create {
            self.remember_allowed(unchanged, verdict);
        }
        can_wait
    }

    /// Whether the caller's renames may wait as drafts, for one question about all of a command's
    /// files. Other programs than these act on a rename's result, so they are asked at once.
    pub fn gathers_moves(&self) -> bool {
        self.session.approver.can_ask() && role::is_named(self.caller, &["mv", "sed"])
    }

    /// Whether the rename `edit` needs an answer for its content only. Its source must be the run's,
    /// since that is gone even if the answer is no.
    pub fn can_gather(&self, edit: &Edit) -> bool {
        let provenance = &self.session.context.workspace.provenance;
        let verdict = self.preview(&Request::Edit(edit.clone()));
        edit.source
            .as_ref()
            .is_some_and(|source| provenance.is_new(source))
            && verdict.decision == Decision::Ask
            && verdict.subjects == [Request::Edit(edit.clone())]
            && self.wants_draft(&Edit::writing(edit.file.clone()), false)
    }

    /// Whether the verdict on `edit` depends on what its file will hold.
    pub fn goes_by_content(&self, edit: &Edit) -> bool {
        content::is_judged(&self.session.context, edit, self.caller) || self.is_for_a_hook(edit)
    }

    /// Whether only a hook must see what the file will hold.
    fn is_for_a_hook(&self, edit: &Edit) -> bool {
        let hooks = self.session.hooks.as_ref();
        hooks.is_some_and(|hooks| hooks.needs_content(edit, self.caller))
            && !content::is_judged(&self.session.context, edit, self.caller)
    }

    /// Whether `request` would be allowed without a question. Hooks are not asked, and nothing is
    /// recorded.
    pub fn would_allow(&self, request: &Request) -> bool {
        self.preview(request).decision == Decision::Allow
    }

    pub(super) fn preview(&self, request: &Request) -> Verdict {
        self.session
            .gateway
            .judge_again(request, &Verdict::default(), self.caller)
    }

    /// The file that the run last removed from `file`'s path.
    pub fn removed(&self, file: &File) -> Option<Removed> {
        content::removed(&self.session.context, file)
    }

    /// Decides the requests of one command, each through the door of its own caller, with one
    /// question for all that need an answer. This is where a closed draft is ruled on:
    /// [`Substitute::Bytes`] would give its file other bytes than the draft's.
    pub fn decide_together(requests: &[(&Door, Request)]) -> Vec<Ruling> {
        let mut verdicts: Vec<_> = requests
            .iter()
            .map(|(door, request)| door.session.gateway.judge(request, door.caller))
            .collect();
        let mut open: Vec<_> = requests
            .iter()
            .zip(&mut verdicts)
            .filter(|(_, verdict)| verdict.decision == Decision::Ask)
            .collect();
        if let [((door, request), first), others @ ..] = &mut open[..] {
            for (_, other) in others.iter() {
                first.subjects.extend_from_slice(&other.subjects);
                let findings = other
                    .findings
                    .iter()
                    .filter(|new| !first.findings.contains(new));
                first.findings.extend(findings.cloned().collect::<Vec<_>>());
            }
            let why = first.reason.clone();
            **first = door.ask(request, first.clone());
            for (_, other) in others {
                // A rule or a mode may have decided the first meanwhile, and not the others.
                if other
                    .subjects
                    .iter()
                    .all(|subject| first.subjects.contains(subject))
                {
                    other.decision = first.decision;
                    other.reason = first.reason.replacen(&why, &other.reason, 1);
                    (other.by, other.asked) = (By::Answer, false);
                }
            }
        }
        let settled = requests.iter().zip(verdicts);
        settled
            .map(
                |((door, request), verdict)| match door.settle(request, verdict) {
                    Ok(_) => Ruling::Proceed,
                    Err(denial) => Ruling::Deny(denial),
                },
            )
            .collect()
    }

    /// Git is stopped before its first change if a later one would be refused. A yes covers those
    /// changes, with the content that was shown.
    fn decide_foreseen(&self, edit: &Edit, operation: &dyn Operation) -> Option<Ruling> {
        let foreseen = content::foreseen(&self.session.context, edit, self.caller);
        let mut doubtful: Vec<_> = foreseen
            .into_iter()
            .map(|edit| (self, Request::Edit(edit)))
            .filter(|(_, request)| !self.would_allow(request))
            .collect();
        if doubtful.is_empty() || operation.natural_result().is_some() {
            return None;
        }
        let is_forbidden =
            |(_, request): &(_, Request)| self.preview(request).decision == Decision::Deny;
        if let Some(position) = doubtful.iter().position(is_forbidden) {
            doubtful = vec![doubtful.swap_remove(position)];
        }
        let mut rulings = Self::decide_together(&doubtful).into_iter();
        rulings.find(|ruling| matches!(ruling, Ruling::Deny(_)))
    }
}
