//! Has closed drafts judged, and gives their files what was allowed.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};

use super::writer::Absent;
use super::{Attributes, Draft};
use crate::inspect::content;
use crate::request::{Caller, Edit, File, Op, Request};
use crate::session::{Denial, Door, Ruling, Session, Substitute};
use crate::supervisor::serve::{Access, Error, PathLocks, Result};
use crate::sys::{self, procfs};
use crate::undo::FileAt;

/// How often a draft is judged anew because its file has changed meanwhile.
const MOST_ATTEMPTS: usize = 8;

/// A name for a file that guard is still writing. No run can read a file with this ending.
pub fn unfinished_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!(
        ".{}-{}.guard-copy",
        std::process::id(),
        COUNT.fetch_add(1, Relaxed)
    )
}

pub struct Settler {
    pub session: Arc<Session>,
    pub locks: Arc<PathLocks>,
}

/// The change that a draft comes to.
struct Proposal {
    edit: Edit,
    /// What the file held when this was made.
    present: Option<Vec<u8>>,
    /// The edit has secrets where the draft has stand-ins.
    is_restored: bool,
}

impl Proposal {
    /// `None` if the file is gone, and the draft with it.
    fn of(draft: &Draft, door: &Door) -> Option<Self> {
        let file = draft.file()?;
        let (present, mut new) = (content::present(&file), draft.content());
        // What somebody else has written meanwhile stays, as it would under a real append.
        if let (Some(base), Some(present), Some(new)) = (&draft.appends_to, &present, &mut new)
            && new.starts_with(base)
        {
            new.splice(..base.len(), door.as_shown(&file, present.clone()));
        }
        let mut edit = Edit::new(Op::Write, file);
        edit.content = new.clone().map(|new| door.put_back(&edit, new));
        Some(Self {
            is_restored: edit.content != new,
            edit,
            present,
        })
    }

    fn request(&self) -> Request {
        Request::Edit(self.edit.clone())
    }
}

impl Settler {
    /// Returns false, and does nothing, if `draft` is not simply allowed.
    pub fn settle_unasked(&self, draft: &Arc<Draft>) -> bool {
        let is_allowed = || {
            let caller = Absent::new(&draft.writer);
            let door = Door::new(&self.session, &caller);
            let Some(proposal) = Proposal::of(draft, &door) else {
                return Some(false);
            };
            let is_allowed = door.would_allow(&proposal.request());
            // A change that changes nothing is worth no question.
            let is_unchanged = !draft.is_new
                && proposal.present.is_some()
                && proposal.present == proposal.edit.content;
            (is_allowed || is_unchanged).then_some(is_allowed)
        };
        match catch_unwind(AssertUnwindSafe(is_allowed)) {
            Ok(Some(true)) => self.settle_together(std::slice::from_ref(draft)),
            Ok(Some(false)) => {}
            Ok(None) | Err(_) => return false,
        }
        true
    }

    /// Asks at most one question.
    pub fn settle_together(&self, drafts: &[Arc<Draft>]) {
        // A draft that guard fails on is dropped, and nobody waits for it for ever.
        drop(catch_unwind(AssertUnwindSafe(|| {
            self.decide_and_apply(drafts)
        })));
    }

    fn decide_and_apply(&self, drafts: &[Arc<Draft>]) {
        let (drafts, proposals): (Vec<_>, Vec<_>) = drafts
            .iter()
            .filter_map(|draft| {
                let caller = Absent::new(&draft.writer);
                Some((
                    draft,
                    Proposal::of(draft, &Door::new(&self.session, &caller))?,
                ))
            })
            .unzip();
        let callers: Vec<_> = drafts
            .iter()
            .map(|draft| Absent::new(&draft.writer))
            .collect();
        let doors: Vec<_> = callers
            .iter()
            .map(|caller| Door::new(&self.session, caller))
            .collect();
        let requests: Vec<_> = doors
            .iter()
            .zip(proposals.iter().map(Proposal::request))
            .collect();
        let rulings = Door::decide_together(&requests);
        for (position, (proposal, ruling)) in proposals.into_iter().zip(rulings).enumerate() {
            let step = Step {
                locks: &self.locks,
                draft: drafts[position],
                caller: &callers[position],
                door: &doors[position],
            };
            if let Err(error) = step.conclude(proposal, ruling) {
                let text = format!(
                    "{} was not written: {}",
                    step.draft.path().display(),
                    error.errno().desc()
                );
                step.door.warn("draft.not-written", &text);
            }
            step.caller.lock.take();
        }
    }
}

/// The last step of one draft.
struct Step<'a> {
    locks: &'a Arc<PathLocks>,
    draft: &'a Draft,
    caller: &'a Absent<'a>,
    door: &'a Door<'a>,
}

impl Step<'_> {
    fn conclude(&self, mut proposal: Proposal, mut ruling: Ruling) -> Result<()> {
        for _ in 0..MOST_ATTEMPTS {
            let request = proposal.request();
            if let Ruling::Substitute(Substitute::Bytes(bytes)) = &ruling {
                proposal.edit.content = Some(bytes.clone());
            }
            let result = match &ruling {
                Ruling::Deny(denial) => Err(Error::Denied(denial.clone())),
                _ => self.apply(
                    &proposal,
                    matches!(ruling, Ruling::Proceed) && !proposal.is_restored,
                ),
            };
            self.caller.lock.take();
            match result {
                Err(Error::Stale) => {}
                Err(Error::Denied(denial)) => return self.take_back(&denial),
                result => {
                    let outcome = result.as_ref().map_err(|error| error.errno().desc());
                    self.door.completed(&request, outcome.copied());
                    return result;
                }
            }
            let Some(again) = Proposal::of(self.draft, self.door) else {
                return Ok(());
            };
            ruling = self.door.decide(&again.request(), &|| None);
            proposal = again;
        }
        Err(Error::Stale)
    }

    /// `is_as_written` says that the edit has the draft's own bytes.
    fn apply(&self, Proposal { edit, present, .. }: &Proposal, is_as_written: bool) -> Result<()> {
        if edit.content.is_none() && self.door.keeps_secrets(&edit.file.path) {
            return Err(Errno::EFBIG.into());
        }
        let mut attributes = self.draft.attributes()?;
        let now = Attributes::of(&self.draft.target)?;
        let chmod = Request::Edit(Edit::new(Op::Chmod, edit.file.clone()));
        if (attributes.mode, attributes.owner) != (now.mode, now.owner)
            && !self.draft.is_new
            && !self.door.would_allow(&chmod)
        {
            (attributes.mode, attributes.owner) = (now.mode, now.owner);
        }
        self.lock(&edit.file)?;
        if content::present(&edit.file) != *present {
            return Err(Error::Stale);
        }
        if self.draft.takes_the_place && is_as_written {
            attributes.give_to(&self.draft.written)?;
            self.remove(&edit.file)?;
            return self.link(edit);
        }
        // Whoever has the file open, or knows it by another name, must not find a secret in it that
        // was not there.
        let old = present.as_deref().unwrap_or_default();
        match &edit.content {
            Some(new) if self.door.adds_secrets(&edit.file, old, new) => {
                self.replace(edit, new, attributes)
            }
            _ => self.fill(edit, attributes),
        }
    }

    /// Puts a new file with `content` in the place of the locked one.
    fn replace(&self, edit: &Edit, content: &[u8], attributes: Attributes) -> Result<()> {
        let name = unfinished_name();
        let path = edit.file.path.with_file_name(&name);
        let lock = self.locks.enqueue(&[&path], Access::Exclusive);
        if !lock.is_granted() {
            return Err(Error::Stale);
        }
        let making = Edit::new(Op::Create, File::at(path.clone()));
        let mut made = None;
        self.change(&making, |(directory, name)| {
            let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
            made = Some(fs::File::from(sys::fs::open(
                directory, name, flags, 0o600, 0,
            )?));
            Ok(())
        })?;
        let moving = Edit {
            op: Op::Rename,
            source: Some(File::at(path.clone())),
            ..edit.clone()
        };
        let fill_and_move = |mut made: fs::File| {
            made.write_all(content)?;
            attributes.give_to(&made)?;
            drop(made);
            self.change(&moving, |(directory, target)| {
                let (from, to) = (name.as_bytes(), target.as_encoded_bytes());
                Ok(sys::fs::rename((directory, from), (directory, to), 0)?)
            })
        };
        let moved = made.ok_or(Error::Stale).and_then(fill_and_move);
        moved.or_else(|error| self.remove(&File::at(path)).and(Err(error)))
    }

    /// A refused draft leaves no empty file behind, nor a gap where its writer has removed a file in
    /// order to replace it.
    fn take_back(&self, denial: &Denial) -> Result<()> {
        if let Some(line) = &denial.line {
            self.draft.writer.tell(line);
        }
        let Some(file) = self.draft.file().filter(|_| self.draft.is_new) else {
            return Ok(());
        };
        self.lock(&file)?;
        if self.draft.target.metadata()?.len() > 0 {
            return Ok(());
        }
        let Some(removed) = self
            .door
            .removed(&file)
            .filter(|old| old.by == self.caller.pid())
        else {
            return self.remove(&file);
        };
        let edit = Edit {
            content: Some(removed.content),
            ..Edit::new(Op::Write, file)
        };
        let attributes = Attributes {
            mode: removed.mode & 0o7777,
            ..Attributes::of(&self.draft.target)?
        };
        self.fill(&edit, attributes)
    }

    /// Keeps `file`'s path leading to the real file.
    fn lock(&self, file: &File) -> Result<()> {
        let lock = self.locks.enqueue(&[&file.path], Access::Exclusive);
        lock.wait();
        self.caller.lock.replace(Some(lock));
        match self.draft.file().as_ref() == Some(file) {
            true => Ok(()),
            false => Err(Error::Stale),
        }
    }

    fn fill(&self, edit: &Edit, attributes: Attributes) -> Result<()> {
        self.change(edit, |_| {
            let target = &self.draft.target;
            // Whoever makes a file may write to it, even if it is made read-only.
            if self.draft.is_new && target.metadata()?.mode() & libc::S_IWUSR == 0 {
                procfs::set_mode(target.as_fd(), 0o600)?;
            }
            let mut file = fs::File::from(procfs::reopen(target, libc::O_WRONLY, 0)?);
            // It is cut afterwards, so that it is at no time empty.
            let _writing = edit.content.as_ref().map(|_| self.door.writing_secrets());
            let length = match &edit.content {
                Some(content) => {
                    file.write_all(content)?;
                    content.len() as u64
                }
                None => io::copy(&mut self.draft.reader()?, &mut file)?,
            };
            file.set_len(length)?;
            Ok(attributes.give_to(&file)?)
        })
    }

    fn remove(&self, file: &File) -> Result<()> {
        self.change(&Edit::new(Op::Unlink, file.clone()), |(directory, name)| {
            Ok(unlinkat(directory, name, UnlinkatFlags::NoRemoveDir)?)
        })
    }

    fn link(&self, edit: &Edit) -> Result<()> {
        let edit = Edit {
            content: edit.content.clone(),
            ..Edit::new(Op::Create, File::at(edit.file.path.clone()))
        };
        let draft = procfs::path_to(&self.draft.written);
        self.change(&edit, |(directory, name)| {
            Ok(linkat(
                AT_FDCWD,
                &*draft,
                directory,
                name,
                AtFlags::AT_SYMLINK_FOLLOW,
            )?)
        })
    }

    /// Makes one change to the locked file, as a call would: kept for undo, and made known.
    fn change(
        &self,
        edit: &Edit,
        act: impl FnOnce((std::os::fd::BorrowedFd, &std::ffi::OsStr)) -> Result<()>,
    ) -> Result<()> {
        let path = &edit.file.path;
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Error::Stale)?;
        let flags = libc::O_PATH | libc::O_DIRECTORY;
        let directory = sys::fs::open(AT_FDCWD, parent, flags, 0, libc::RESOLVE_NO_SYMLINKS)?;
        let location = FileAt::Entry(directory.as_fd(), name);
        let source = edit.source.as_ref().and_then(|it| it.path.file_name());
        let source = source.map(|name| FileAt::Entry(directory.as_fd(), name));
        let kept = self
            .door
            .keep(edit, location, source, &|| None)
            .map_err(Error::Denied)?;
        if self.caller.lock.borrow().is_none() {
            return Err(Error::Stale);
        }
        act((directory.as_fd(), name))?;
        kept.into_iter().for_each(|kept| kept.done());
        self.door.changed(edit, 1, || File::at(path.clone()).id());
        Ok(())
    }
}
