//! Where calls meet drafts: an open that gets one, and a call that needs one settled first.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::time::ClockId;

use crate::command::catalogue::UTILITIES;
use crate::inspect::content;
use crate::request::{Caller, Edit, File, Op};
use crate::role;
use crate::supervisor::call::Call;
use crate::supervisor::drafts::{Blank, Draft, Writer, write_if_room};
use crate::supervisor::path::Resolved;
use crate::supervisor::serve::{Error, Result};
use crate::supervisor::trace::Original;
use crate::sys::fs;
use crate::sys::procfs::{self, Fields};

/// The flags of an open that say how the descriptor behaves, and not how the file is found.
const OF_DESCRIPTOR: i32 = libc::O_ACCMODE | libc::O_APPEND | libc::O_NONBLOCK | libc::O_SYNC;

/// Must come before each call.
pub fn before_call(call: &Call) {
    if !call.drafts.any() {
        return;
    }
    let is_exec = call.name().starts_with("execve");
    call.drafts.before_call(call.caller, is_exec);
    // Another program may use what its command has written. `chmod` and its like only go on writing.
    if is_exec && call.drafts.any() {
        let path = call
            .path(usize::from(call.name() == "execveat"))
            .unwrap_or_default();
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        if !UTILITIES.holds(name) {
            let group = Writer::group_of(call.caller);
            call.drafts
                .flush(call.caller, &|draft| draft.writer.group == group);
        }
    }
}

/// Settles the closed drafts for `file` and for what lies in it. The call must then start over.
pub fn settle_under(call: &Call, file: &Resolved) -> Result<()> {
    let id = file.file().id();
    let is_under = |draft: &Draft| {
        id.is_some_and(|id| draft.involves(id))
            || file.is(libc::S_IFDIR) && draft.path().starts_with(&file.path)
    };
    match call.drafts.any() && call.drafts.flush(call.caller, &is_under) {
        true => Err(Error::Stale),
        false => Ok(()),
    }
}

/// The draft of `file`, if it has one. A draft's own name in `/proc` leads nowhere else than its
/// file's name does, so that is returned too.
pub fn of(call: &Call, file: &Resolved) -> Option<(Arc<Draft>, File)> {
    let draft = call
        .drafts
        .of(call.drafts.any().then(|| file.file().id())?)?;
    let real = draft.file().unwrap_or_else(|| File::at(draft.path()));
    Some((draft, real))
}

/// Opens a file that has a draft. Readers get the draft only while it is being written.
pub fn reopen(
    call: &Call,
    file: &Resolved,
    draft: &Arc<Draft>,
    flags: i32,
    writes: bool,
) -> Result<OwnedFd> {
    if !writes {
        settle_under(call, file)?;
    }
    let open = || {
        call.caller
            .with_rights(|| draft.open(flags & (OF_DESCRIPTOR | libc::O_TRUNC)))
    };
    call.drafts.reopen(draft, writes, open).unwrap_or_else(|| {
        settle_under(call, file)?;
        Err(Error::Stale)
    })
}

/// Gives the caller a draft in the place of `file`, unless guard cannot make one.
/// `real` opens that file by `O_PATH`, and makes it first if it is new. Unless the caller `may_read`
/// the file's secrets, the draft has stand-ins for them.
pub fn begin(
    call: &Call,
    edit: &Edit,
    file: &Resolved,
    flags: i32,
    may_read: bool,
    real: impl FnOnce() -> Result<OwnedFd>,
) -> Result<Option<OwnedFd>> {
    if !call.drafts.has_room() {
        return without_draft(call, edit);
    }
    let Some(start) = (if edit.op == Op::Write {
        content::present(&edit.file)
    } else {
        Some(Vec::new())
    }) else {
        return Ok(None);
    };
    let start = match may_read {
        true => start,
        false => call.door.as_shown(&edit.file, start),
    };
    let directory = file.entry().ok().map(|(directory, _)| directory);
    let Some(blank) = call
        .caller
        .with_rights(|| Ok::<_, Errno>(Blank::new(directory, &start)))?
    else {
        return without_draft(call, edit);
    };
    let is_checkout = edit.op == Op::Create && role::is_git(call.caller);
    if is_checkout {
        keep_off_the_next_second();
    }
    let writer = Writer::new(call.caller, stderr(call));
    let (mut draft, handed) = Draft::new(blank, real()?, writer, flags & OF_DESCRIPTOR)?;
    draft.is_new = edit.op == Op::Create;
    draft.takes_the_place &= is_checkout;
    draft.appends_to = Some(start).filter(|_| flags & libc::O_APPEND != 0 && edit.op == Op::Write);
    call.drafts.add(draft);
    call.pending.note_surrogate(Original {
        path: file.path.clone(),
        stat: file.stat,
        has_draft: true,
        is_for_all_threads: call.caller.program().is_agent(),
    });
    Ok(Some(handed))
}

/// Written directly, a file would keep the stand-ins and lose its secrets.
fn without_draft(call: &Call, edit: &Edit) -> Result<Option<OwnedFd>> {
    match call.door.keeps_secrets(&edit.file.path) {
        true => Err(Error::unsupported(
            "guard cannot hold back one more file with secrets just now",
            Errno::ENFILE,
        )),
        false => Ok(None),
    }
}

/// Writes `line` to the stderr of a caller whose call goes ahead.
pub fn tell(call: &Call, line: &str) {
    stderr(call).inspect(|stderr| write_if_room(stderr, line));
}

/// Git notes the inode and the change time, in seconds, of the descriptor that it writes to, and
/// takes a file that has others for modified. So its draft becomes the file, within that second.
fn keep_off_the_next_second() {
    const MARGIN: Duration = Duration::from_millis(100);
    // Files are stamped by a clock that lags by up to one tick.
    const TICK: Duration = Duration::from_millis(10);
    let now = ClockId::CLOCK_REALTIME_COARSE.now();
    let left =
        Duration::from_secs(1) - Duration::from_nanos(now.map_or(0, |now| now.tv_nsec() as u64));
    if left < MARGIN {
        std::thread::sleep(left + TICK);
    }
}

/// The caller's stderr, unless that is a draft itself, which would then never be closed.
fn stderr(call: &Call) -> Option<OwnedFd> {
    let stderr = match call.features.pidfd_getfd {
        true => call.caller.duplicate(libc::STDERR_FILENO).ok()?,
        false => reopen_stderr(call)?,
    };
    let found = fs::stat(&stderr).ok()?;
    (!found.is(libc::S_IFREG) || found.links > 0).then_some(stderr)
}

/// Without `pidfd_getfd`. A new open must give guard no right that the caller's descriptor lacks.
fn reopen_stderr(call: &Call) -> Option<OwnedFd> {
    let pinned = procfs::open(call.caller.tid, "fd/2", libc::O_PATH).ok()?;
    let found = fs::stat(&pinned).ok()?;
    if fs::stat(std::io::stderr()).is_ok_and(|own| own.is_same_file(&found)) {
        return std::io::stderr().as_fd().try_clone_to_owned().ok();
    }
    let held = Fields::of_descriptor(call.caller.tid, libc::STDERR_FILENO).ok()?;
    let is_writable = (held.number("ino", 10), held.number("mnt_id", 10))
        == (Ok(found.inode), Ok(found.mount))
        && held.number("flags", 8).ok()? as i32 & libc::O_ACCMODE != libc::O_RDONLY;
    let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_NONBLOCK | libc::O_NOCTTY;
    is_writable.then(|| procfs::reopen(&pinned, flags, 0).ok())?
}
