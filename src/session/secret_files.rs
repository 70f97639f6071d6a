//! The door's part in files with secrets: copies with stand-ins go out, and secrets go back in.

use std::os::fd::BorrowedFd;
use std::path::Path;

use nix::errno::Errno;
use parking_lot::RwLockWriteGuard;

use super::denial::Denial;
use super::door::{Door, Operation, Ruling, Substitute};
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::secret_files;
use crate::inspect::{Level, content};
use crate::policy::Rule;
use crate::request::{Edit, File, Kind, Op, Request, Role};
use crate::text::show;

impl Door<'_> {
    /// Must come before a read of `file` is decided. `opened` is that file, if it is open already.
    pub fn before_read(&self, file: &File, size: u64, opened: Option<BorrowedFd>) {
        secret_files::look_for_key(&self.session.context, file, size, opened);
    }

    /// What the caller gets of `file`, now that `verdict` has allowed the read.
    pub(super) fn allow_read(
        &self,
        file: &File,
        verdict: &Verdict,
        operation: &dyn Operation,
    ) -> Ruling {
        let context = &self.session.context;
        if verdict.by != By::StandIns {
            let is_serious = verdict.findings.iter().any(|it| it.level > Level::Allow);
            if is_serious && secret_files::register_all(context, file) {
                context.secrets.note_release();
            }
            return Ruling::Proceed;
        }
        let real = {
            let _reading = context.places.credentials().memory.writing.read();
            operation.content()
        };
        match real.and_then(|real| secret_files::copy(context, &file.path, real)) {
            Some(bytes) => Ruling::Substitute(Substitute::Copy {
                bytes,
                line: self.notice(file, verdict),
            }),
            None => Ruling::Deny(Denial::new(
                Errno::EACCES,
                Request::Read(file.clone()).masked(),
                "guard cannot make a copy of it with stand-ins",
            )),
        }
    }

    /// Tells a program why its passwords will not work, and the user how to give it the real ones.
    fn notice(&self, file: &File, verdict: &Verdict) -> Option<String> {
        let context = &self.session.context;
        let memory = &context.places.credentials().memory;
        if !verdict.needs_secrets || !memory.is_news(self.caller.pid(), &file.path) {
            return None;
        }
        let rule = Rule::exactly(&Request::Read(file.clone()), &context.workspace);
        let who = verdict.beneficiary.as_ref();
        let narrow = who.and_then(|who| rule.only_by(who, &context.workspace));
        let text = show(format_args!(
            "{} got stand-ins for the secrets in {}; for the real ones, the user can allow {}",
            self.caller.program().name(),
            file.path.display(),
            narrow.unwrap_or(rule),
        ));
        self.warn("secret.withheld", &text);
        Some(format!("guard: {text}\n"))
    }

    /// Whether a file at `path` gets its secrets back when it is saved.
    pub fn keeps_secrets(&self, path: &Path) -> bool {
        secret_files::keeps_secrets(&self.session.context, path)
    }

    /// `content`, which `file` holds, as a writer is to find it.
    pub fn as_shown(&self, file: &File, content: Vec<u8>) -> Vec<u8> {
        secret_files::as_shown(&self.session.context, &file.path, content)
    }

    /// What the file of `edit` is to hold, if the caller saves it as `written`.
    pub fn put_back(&self, edit: &Edit, written: Vec<u8>) -> Vec<u8> {
        let context = &self.session.context;
        let is_seen = |source: &File| {
            context.workspace.provenance.is_new(source) && !self.keeps_secrets(&source.path)
        };
        // An approved tool may have fetched a secret that the rest of the run has not seen.
        let is_own = self.caller.program().role() != Role::Tool && edit.source.iter().all(is_seen);
        let saved = secret_files::save(context, edit, written, is_own);
        let memory = &context.places.credentials().memory;
        if let Some(names) = saved.strays
            && memory.is_news(0, &edit.file.path)
        {
            let path = edit.file.path.display();
            let text =
                format!("{path} has only a stand-in for {names}, under another name or host");
            self.warn("secret.not-put-back", &text);
        }
        saved.bytes
    }

    /// The content that a rename, a link or the like is to bring, if that has had secrets put back.
    pub(super) fn with_secrets(
        &self,
        edit: &Edit,
        operation: &dyn Operation,
    ) -> Result<Option<Vec<u8>>, Denial> {
        let mut sources = edit.source.iter();
        let is_text = sources.all(|source| source.kind() == Some(Kind::Regular))
            && !matches!(edit.op, Op::Symlink | Op::Exchange);
        if !is_text || !self.keeps_secrets(&edit.file.path) {
            return Ok(None);
        }
        let written = operation.content();
        if edit.op == Op::Truncate && self.cuts_into_secret(&edit.file, written.as_deref()) {
            let reason = "it would leave a part of a secret in the open";
            return Err(self.refuse_call("truncate", reason, Errno::EPERM));
        }
        Ok(written.filter(|text| !text.is_empty()).and_then(|written| {
            Some(self.put_back(edit, written.clone())).filter(|saved| *saved != written)
        }))
    }

    /// Whether `file` is cut or padded to `left` so that guard would no longer know a secret in it.
    fn cuts_into_secret(&self, file: &File, left: Option<&[u8]>) -> bool {
        let present = content::present(file).unwrap_or_default();
        let shown = self.as_shown(file, present.clone());
        let is_start = |left: &[u8]| {
            !present.starts_with(left) || shown.starts_with(&self.as_shown(file, left.to_vec()))
        };
        shown != present && !left.is_some_and(is_start)
    }

    /// Whether `edit`, an open for writing whose verdict does not depend on content, gets a draft.
    /// One that is sure to be refused gets none, and fails at once.
    pub(super) fn wants_draft_for_secrets(&self, edit: &Edit) -> bool {
        if !self.keeps_secrets(&edit.file.path) {
            return false;
        }
        let request = Request::Edit(edit.clone());
        let verdict = self.preview(&request);
        let can_wait = verdict.decision == Decision::Ask && self.session.approver.can_ask();
        let is_allowed = verdict.decision == Decision::Allow;
        if can_wait && edit.op == Op::Create {
            self.remember_allowed(request, verdict);
        }
        is_allowed || can_wait
    }

    /// Whether `new` brings a secret to a file that held `old`.
    pub fn adds_secrets(&self, file: &File, old: &[u8], new: &[u8]) -> bool {
        self.keeps_secrets(&file.path)
            && secret_files::adds_secrets(&self.session.context, old, new)
    }

    /// To be held while a file is written in place.
    pub fn writing_secrets(&self) -> RwLockWriteGuard<'_, ()> {
        let credentials = self.session.context.places.credentials();
        credentials.memory.writing.write()
    }
}
