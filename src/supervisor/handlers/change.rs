//! The one way by which a file is changed: resolve, judge, keep its earlier state, act.

use nix::errno::Errno;

use crate::gateway::{Decision, Verdict};
use crate::request::{Edit, Kind, Op, Request};
use crate::supervisor::call::Call;
use crate::supervisor::path::cache::Moment;
use crate::supervisor::path::proc_access;
use crate::supervisor::path::resolved::{self, CHANGED, Resolved, retrying};
use crate::supervisor::process::membership::Membership;
use crate::sys::credentials::CAP_FOWNER;
use crate::sys::fs::{self, Stat};

/// A change that a call asks for.
pub struct Change {
    pub op: Op,
    pub file: Resolved,
    pub source: Option<Resolved>,
    pub content: Option<Vec<u8>>,
}

impl Change {
    pub fn new(op: Op, file: Resolved) -> Self {
        Self {
            op,
            file,
            source: None,
            content: None,
        }
    }

    fn named_source(&self) -> Option<&Resolved> {
        self.source.as_ref().filter(|source| !source.is_nameless())
    }

    fn request(&self) -> Request {
        let (file, source) = (self.file.file(), self.named_source().map(Resolved::file));
        Request::Edit(Edit {
            op: self.op,
            file,
            source,
            content: self.content.clone(),
        })
    }
}

/// What was allowed in the earlier attempts of one call, and is not asked again.
#[derive(Default)]
pub struct Approvals {
    allowed: Vec<Request>,
    unkept: Option<Request>,
    /// The verdict on a directory's move, whose entries may change while the tree is not held.
    moved: Option<Verdict>,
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

/// How a change holds the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Shared,
    /// It can bring an existing file to a new place, or resolves a path again as it acts.
    Alone,
}

impl Call<'_> {
    /// `plan` resolves the call, and runs again whenever the tree may have changed meanwhile. `foresee` is asked only
    /// before a question or a denial, for the call's natural result if it would fail or change nothing.
    pub fn change<T>(
        &self,
        hold: Hold,
        plan: impl Fn() -> nix::Result<Change>,
        foresee: impl Fn(&Change) -> nix::Result<Option<T>>,
        act: impl Fn(&Change) -> nix::Result<T>,
    ) -> nix::Result<T> {
        let mut approvals = Approvals::default();
        retrying(|| {
            self.lock_tree(hold == Hold::Alone);
            self.try_change(&plan()?, &mut approvals, &foresee, &act)
        })
    }

    /// One attempt, with the tree held since `change` was resolved. Fails with [`CHANGED`] if it had to let go.
    pub fn try_change<T>(
        &self,
        change: &Change,
        approvals: &mut Approvals,
        foresee: impl Fn(&Change) -> nix::Result<Option<T>>,
        act: impl Fn(&Change) -> nix::Result<T>,
    ) -> nix::Result<T> {
        let (file, process) = (&change.file, proc_access::membership_of(self, &change.file));
        // No one outside the run can see these changes.
        if file.is_nameless() || self.is_own_terminal(file) || process == Some(Membership::InRun) {
            return act(change);
        }
        let request = change.request();
        if process == Some(Membership::Guard) {
            return Err(self.refuse(&request, "guard.process", "it is guard's own process"));
        }
        if let Some(result) = self.approve(&request, approvals, || foresee(change))? {
            return Ok(result);
        }
        let (Request::Edit(edit), session) = (&request, &self.supervisor.session) else {
            return Err(Errno::EINVAL);
        };
        let kept = match session.keep(
            edit,
            change.file.file_at(),
            change.named_source().map(Resolved::file_at),
        ) {
            Ok(kept) => Some(kept),
            Err(_) if approvals.unkept.as_ref() == Some(&request) => None,
            Err(error) => {
                if let Some(result) = foresee(change)? {
                    return Ok(result);
                }
                session
                    .decide_unkept(edit, &error, self)
                    .map_err(|denial| self.deny(denial, Errno::EACCES))?;
                approvals.unkept = Some(request.clone());
                approvals.allowed.push(request.clone());
                return self.checked(Err(CHANGED));
            }
        };
        let entries = &self.supervisor.names.entry_changes;
        let before = entries.now();
        let result = if change.op.leaves_names_alone() {
            act(change)
        } else {
            entries.count(|| act(change))
        };
        match &result {
            Ok(_) => {
                kept.into_iter().for_each(|kept| kept.done());
                self.note_origin(change, before);
            }
            Err(CHANGED) => {
                approvals.allowed.push(request.clone());
                return result;
            }
            Err(_) => drop(kept),
        }
        self.completed(&request, result)
    }

    /// Has `request` decided, unless `foresee` gives the call's natural result first.
    pub fn approve<T>(
        &self,
        request: &Request,
        approvals: &mut Approvals,
        foresee: impl FnOnce() -> nix::Result<Option<T>>,
    ) -> nix::Result<Option<T>> {
        let held = self.holds_tree();
        let verdict = match &approvals.moved {
            _ if !approvals.allowed.contains(request) => self.judge(request),
            None => return Ok(None),
            Some(earlier) => match self.supervisor.session.judge_again(request, earlier, self) {
                now if now.decision == Decision::Deny => now,
                now if now
                    .subjects
                    .iter()
                    .all(|subject| earlier.subjects.contains(subject)) =>
                {
                    return Ok(None);
                }
                now => now,
            },
        };
        approvals.moved = moves_directory(request).then(|| verdict.clone());
        if verdict.decision != Decision::Allow
            && let Some(result) = foresee()?
        {
            return Ok(Some(result));
        }
        self.settle(request, verdict)?;
        if held && !self.holds_tree() {
            approvals.allowed.push(request.clone());
            return Err(CHANGED);
        }
        Ok(None)
    }

    /// Keeps track of which files hold nothing from before the run.
    fn note_origin(&self, change: &Change, before: Moment) {
        let created = &self.supervisor.session.context.workspace.created;
        let id = |stat: &Stat| resolved::found(stat).id;
        let now = || {
            change
                .file
                .entry()
                .and_then(|(directory, name)| fs::stat_entry(directory, name))
        };
        let forget_if_gone = |old: &Stat| {
            if old.links <= 1 || old.is(libc::S_IFDIR) {
                created.remove(id(old));
            }
        };
        match (change.op, &change.file.stat) {
            (Op::Create | Op::Mkdir | Op::Mknod | Op::Mkdev | Op::Symlink | Op::Bind, None) => {
                let Ok(new) = now() else { return };
                created.insert(id(&new));
                self.supervisor
                    .names
                    .note_made(&new, &change.file.path, before);
            }
            (Op::Unlink | Op::Rmdir, Some(old)) => forget_if_gone(old),
            (Op::Rename, Some(old)) if created.contains(id(old)) => forget_if_gone(old),
            // Editors save by renaming a new file over the old one, and that is still the user's file.
            (Op::Rename, Some(_)) => now().iter().for_each(|new| created.remove(id(new))),
            _ => {}
        }
    }

    /// Fails as making or removing `file`'s name would for lack of permission.
    pub fn may_change_entry(&self, file: &Resolved) -> nix::Result<()> {
        let directory = file.entry()?.0;
        let parent = fs::stat(directory)?;
        if parent.links == 0 {
            return Err(Errno::ENOENT);
        }
        self.as_caller(|| fs::access(directory, "", libc::W_OK | libc::X_OK))?;
        match &file.stat {
            Some(stat) if parent.mode & libc::S_ISVTX != 0 => {
                self.must_own(&parent).or_else(|_| self.must_own(stat))
            }
            _ => Ok(()),
        }
    }

    /// Fails as a call would that only the file's owner may make.
    pub fn must_own(&self, file: &Stat) -> nix::Result<()> {
        let status = self.status()?;
        let owns = status.list("Uid")?.last() == Some(&file.owner)
            || status.number("CapEff", 16)? & CAP_FOWNER != 0;
        if owns { Ok(()) } else { Err(Errno::EPERM) }
    }
}
