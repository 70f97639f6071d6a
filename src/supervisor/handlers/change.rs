//! The one way by which a file is changed: resolve, judge, keep its earlier state, act.

use std::path::Path;

use nix::errno::Errno;

use super::{draft, substitute, terminal};
use crate::inspect::{content, is_repository_mark};
use crate::request::{Edit, Op, Request};
use crate::session::{Operation, Substitute};
use crate::supervisor::call::Call;
use crate::supervisor::path::{Resolved, found, proc_access};
use crate::supervisor::process::Membership;
use crate::supervisor::serve::{Access, Error, Result, retrying};
use crate::sys::{fs, procfs};

/// Copying a file of this size for undo takes long enough to have another thread receive meanwhile.
const LARGE: u64 = 4 << 20;

/// What a call says about the content that its file will have.
pub enum Content {
    Unknown,
    OfSource,
    /// These bytes, or for a link this target.
    Given(Vec<u8>),
    /// The present content, cut or padded to this length.
    Length(u64),
}

/// A change that a call asks for.
pub struct Change {
    pub op: Op,
    pub file: Resolved,
    pub source: Option<Resolved>,
    pub content: Content,
}

impl Change {
    pub fn new(op: Op, file: Resolved) -> Self {
        Self {
            op,
            file,
            source: None,
            content: Content::Unknown,
        }
    }

    pub fn with_source(op: Op, file: Resolved, source: Resolved) -> Self {
        Self {
            source: Some(source),
            content: Content::OfSource,
            ..Self::new(op, file)
        }
    }

    pub fn source(&self) -> nix::Result<&Resolved> {
        self.source.as_ref().ok_or(Errno::EINVAL)
    }

    fn named_source(&self) -> Option<&Resolved> {
        self.source.as_ref().filter(|source| !source.is_nameless())
    }

    fn paths(&self) -> Vec<&Path> {
        [&self.file]
            .into_iter()
            .chain(self.named_source())
            .map(|file| &*file.path)
            .collect()
    }
}

/// `plan` resolves the call, and runs again whenever its paths may have changed. `foresee` fails as
/// the call would if it were allowed, and with [`Error::NoEffect`] if it would change nothing.
pub fn make<T>(
    call: &Call,
    access: Access,
    plan: impl Fn() -> Result<Change>,
    foresee: impl Fn(&Change) -> Result<()>,
    act: impl Fn(&Change, Option<Substitute>) -> Result<T>,
) -> Result<T> {
    retrying(|| {
        let change = call
            .pending
            .resolve_and_lock(access, &plan, Change::paths)?;
        attempt(call, &change, &foresee, &act)
    })
}

/// One attempt, with the paths locked since `change` was resolved.
pub fn attempt<T>(
    call: &Call,
    change: &Change,
    foresee: &dyn Fn(&Change) -> Result<()>,
    act: impl FnOnce(&Change, Option<Substitute>) -> Result<T>,
) -> Result<T> {
    if call.drafts.any() {
        clear_drafts(call, change)?;
    }
    // 1. Nobody outside the run can see a change to a file without a name, or to the run's own
    //    terminals and processes.
    let Change { op, file, .. } = change;
    let process = proc_access::membership_of(call.caller, file);
    if file.is_nameless() || terminal::is_own(call, file) || process == Some(Membership::InRun) {
        return act(change, None);
    }
    let source = change.named_source();
    let edit = Edit {
        source: source.map(Resolved::file),
        ..Edit::new(*op, file.file())
    };
    let mut request = Request::Edit(edit);
    if process == Some(Membership::Guard) {
        return Err(call.refuse(&request, "guard.process", "it is guard's own process"));
    }
    // One more entry can make a repository of a directory, and all in it is judged for that. So
    // nothing else in it may change meanwhile.
    if let Some(directory) = file
        .path
        .parent()
        .filter(|_| file.stat.is_none() && is_repository_mark(&file.path))
        && call.pending.holds_lock()
    {
        let mut paths = change.paths();
        paths[0] = directory;
        call.pending
            .resolve_and_lock(Access::Exclusive, || Ok(paths), |paths| paths.clone())?;
    }
    // 2. Judge. A question or a hook lets go of the paths, which may then name other files. So the
    //    call starts over, and the door remembers what it has allowed.
    let operation = Proposed {
        call,
        change,
        foresee,
    };
    let substitute = call.decide_for(&request, &operation)?;
    operation.check_locked()?;
    if let (Request::Edit(edit), Some(Substitute::Bytes(bytes))) = (&mut request, &substitute) {
        edit.content = Some(bytes.clone());
    }
    let Request::Edit(edit) = &request else {
        return Err(Errno::EINVAL.into());
    };
    // 3. Keep what the change would destroy.
    if file.stat.is_some_and(|stat| stat.size > LARGE) {
        call.pending.will_block();
    }
    let kept = call
        .door
        .keep(
            edit,
            file.file_at(),
            source.map(Resolved::file_at),
            &operation,
        )
        .map_err(Error::Denied)?;
    operation.check_locked()?;
    // 4. Act, on the descriptors that were judged.
    let names = call.resolve.names;
    let before = names.entry_changes.now();
    let result = match op.leaves_names_alone() {
        true => act(change, substitute),
        false => names.entry_changes.count(|| act(change, substitute)),
    };
    if result.is_ok() {
        kept.into_iter().for_each(|kept| kept.done());
        call.door
            .changed(edit, file.stat.map_or(0, |stat| stat.links), || {
                let now = file.stat_again().ok()?;
                if change.source.is_none() {
                    names.note_made(&now, &file.path, before);
                }
                Some(found(&now).id)
            });
    }
    call.completed(&request, result)
}

/// Settles the drafts whose files `change` would move or cut. A draft that is renamed onto a file
/// that is judged by content need not be: it is judged there.
fn clear_drafts(call: &Call, change: &Change) -> Result<()> {
    let ends = || [&change.file].into_iter().chain(&change.source);
    // A draft gets no name and no new length by its link in /proc: it may have been judged already.
    if !change.op.is_metadata()
        && ends().any(|end| end.is_nameless() && draft::of(call, end).is_some())
    {
        return Err(Errno::EXDEV.into());
    }
    if change.op.is_metadata() || matches!(change.op, Op::Unlink | Op::Create) {
        return Ok(());
    }
    let is_saved = |source: &Resolved| {
        let edit = Edit {
            source: Some(source.file()),
            ..Edit::new(Op::Rename, change.file.file())
        };
        source.is(libc::S_IFREG) && call.door.goes_by_content(&edit)
    };
    match &change.source {
        Some(source) if change.op == Op::Rename && is_saved(source) => Ok(()),
        _ => ends().try_for_each(|end| draft::settle_under(call, end)),
    }
}

struct Proposed<'a> {
    call: &'a Call<'a>,
    change: &'a Change,
    foresee: &'a dyn Fn(&Change) -> Result<()>,
}

impl Proposed<'_> {
    fn check_locked(&self) -> Result<()> {
        if self.will_retry() {
            Err(Error::Stale)
        } else {
            Ok(())
        }
    }
}

impl Operation for Proposed<'_> {
    fn natural_result(&self) -> Option<Errno> {
        self.call.natural_result((self.foresee)(self.change))
    }

    fn has_content(&self) -> bool {
        !matches!(self.change.content, Content::Unknown)
    }

    fn content(&self) -> Option<Vec<u8>> {
        match self.change.content {
            Content::Unknown => None,
            Content::OfSource => substitute::read(self.call, self.change.source.as_ref()?),
            Content::Given(ref bytes) => Some(bytes.clone()),
            Content::Length(length @ ..=content::LARGEST) => {
                let mut bytes = content::present(&self.change.file.file())?;
                bytes.resize(length as usize, 0);
                Some(bytes)
            }
            Content::Length(_) => None,
        }
    }

    fn will_retry(&self) -> bool {
        !self.call.pending.holds_lock()
    }
}

/// Fails as making or removing `file`'s name would for lack of permission.
pub fn may_change_entry(call: &Call, file: &Resolved) -> Result<()> {
    let directory = file.entry()?.0;
    let parent = fs::stat(directory)?;
    if parent.links == 0 {
        return Err(Errno::ENOENT.into());
    }
    call.caller
        .with_rights(|| fs::access(directory, "", libc::W_OK | libc::X_OK))?;
    match &file.stat {
        Some(stat) if parent.mode & libc::S_ISVTX != 0 => call
            .caller
            .must_own(&parent)
            .or_else(|_| call.caller.must_own(stat)),
        _ => Ok(()),
    }
}

pub fn may_write(call: &Call, file: &Resolved) -> Result<()> {
    call.caller.with_rights(|| file.access(libc::W_OK))
}

/// With `fs.protected_hardlinks`, others than its owner may link only to a regular file that they
/// can read and write.
pub fn may_link_to(call: &Call, source: &Resolved) -> Result<()> {
    let can_use = || {
        call.caller
            .with_rights(|| source.access(libc::R_OK | libc::W_OK))
    };
    if procfs::setting("fs/protected_hardlinks") == 1
        && (!source.is(libc::S_IFREG) || can_use().is_err())
    {
        return call.caller.must_own(source.existing()?);
    }
    Ok(())
}
