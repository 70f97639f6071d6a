//! Opens, for reading and for writing.

use std::os::fd::{OwnedFd, RawFd};

use nix::errno::Errno;

use super::change::{Approvals, Change};
use super::{read, terminal};
use crate::gateway::Decision;
use crate::request::{Op, Request};
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::path::proc_access;
use crate::supervisor::path::resolve::Last;
use crate::supervisor::path::resolved::{At, CHANGED, Resolved, retrying};
use crate::sys::fs;
use crate::sys::procfs::{self, Fields};

/// `O_TMPFILE` without the `O_DIRECTORY` that is part of it.
pub const TEMPORARY: i32 = libc::O_TMPFILE & !libc::O_DIRECTORY;
/// `open` ignores all other bits, and `openat2`, which guard uses, would refuse them.
const KNOWN_FLAGS: i32 = 0o37_777_703;

#[derive(Clone, Copy)]
struct How {
    flags: i32,
    mode: u32,
    in_root: bool,
}

impl How {
    fn has(self, flags: i32) -> bool {
        self.flags & flags == flags
    }

    fn reads(self) -> bool {
        self.flags & libc::O_ACCMODE != libc::O_WRONLY
    }

    fn writes(self) -> bool {
        self.flags & libc::O_ACCMODE != libc::O_RDONLY || self.has(libc::O_TRUNC)
    }

    fn is_plain_read(self) -> bool {
        !self.writes() && !self.in_root && self.flags & (libc::O_CREAT | TEMPORARY) == 0
    }

    fn last(self) -> Last {
        match (self.has(libc::O_CREAT), self.has(libc::O_NOFOLLOW)) {
            (true, false) if !self.has(libc::O_EXCL) => Last::Create,
            (true, _) => Last::Entry,
            (false, false) => Last::Follow,
            (false, true) => Last::NoFollow,
        }
    }

    /// The flags for opening a file that exists. Guard must not gain a controlling terminal.
    fn for_existing(self) -> i32 {
        self.flags & !libc::O_CREAT | libc::O_NOCTTY
    }
}

pub fn open(call: &Call) -> Outcome {
    open_legacy(call, libc::AT_FDCWD, 0, call.int(1), call.unsigned(2))
}

pub fn creat(call: &Call) -> Outcome {
    open_legacy(
        call,
        libc::AT_FDCWD,
        0,
        libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
        call.unsigned(1),
    )
}

pub fn openat(call: &Call) -> Outcome {
    open_legacy(call, call.int(0), 1, call.int(2), call.unsigned(3))
}

fn open_legacy(call: &Call, base: RawFd, path: usize, flags: i32, mode: u32) -> Outcome {
    let how = How {
        flags: flags & KNOWN_FLAGS,
        mode: mode & 0o7777,
        in_root: false,
    };
    if how.has(libc::O_CREAT) {
        call.expect_to_make();
    }
    if how.flags & (libc::O_CREAT | TEMPORARY) != 0
        && how.flags & (libc::O_DIRECTORY | TEMPORARY) != 0
    {
        check_arguments(how.flags, how.mode, 0)?;
    }
    open_path(call, base, &call.path(path)?, how)
}

pub fn openat2(call: &Call) -> Outcome {
    let bytes = call.read_extensible::<24>(call.arg(2), call.arg(3))?;
    let [flags, mode, resolve] =
        std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]));
    let (Ok(flags), Ok(mode)) = (i32::try_from(flags), u32::try_from(mode)) else {
        return Err(Errno::EINVAL);
    };
    check_arguments(flags, mode, resolve)?;
    if flags & !KNOWN_FLAGS != 0 {
        return Err(Errno::EINVAL);
    }
    let (base, path) = (call.int(0), call.path(1)?);
    let mut how = How {
        flags,
        mode,
        in_root: resolve & libc::RESOLVE_IN_ROOT != 0,
    };
    if resolve != 0 {
        // The kernel knows best what these restrictions forbid, and a probe has no effect.
        let from = call.descriptor(if path.starts_with(b"/") && !how.in_root {
            libc::AT_FDCWD
        } else {
            base
        })?;
        let probe = libc::O_PATH
            | if matches!(how.last(), Last::NoFollow | Last::Entry) {
                libc::O_NOFOLLOW
            } else {
                0
            };
        let probed = call.as_caller(|| fs::open(&from, &path[..], probe, 0, resolve));
        if let Err(errno @ (Errno::EXDEV | Errno::ELOOP | Errno::EAGAIN)) = probed {
            return Err(errno);
        }
    }
    if how.has(libc::O_PATH) {
        // The kernel cannot hand such a descriptor over. An open one serves as well where there can be one, and
        // elsewhere the caller falls back to `openat`, as on an old kernel.
        how.flags &= !libc::O_PATH;
        let file = locate(call, base, &path, how)?;
        let can_open = file.existing()?.is(libc::S_IFDIR) || file.is(libc::S_IFREG);
        if !can_open
            || file.access(libc::R_OK).is_err()
            || call.judge(&Request::Read(file.file())).decision != Decision::Allow
        {
            return Err(Errno::ENOSYS);
        }
    }
    open_path(call, base, &path, how)
}

/// The kernel checks flags before it looks at the path, and an empty path leads nowhere.
fn check_arguments(flags: i32, mode: u32, resolve: u64) -> nix::Result<()> {
    match fs::open(nix::fcntl::AT_FDCWD, "", flags, mode, resolve) {
        Err(Errno::ENOENT) | Ok(_) => Ok(()),
        Err(errno) => Err(errno),
    }
}

fn locate(call: &Call, base: RawFd, path: &[u8], how: How) -> nix::Result<Resolved> {
    if how.in_root {
        call.locate_in_root(base, path, how.last())
    } else {
        call.locate(base, path, how.last())
    }
}

fn open_path(call: &Call, base: RawFd, path: &[u8], how: How) -> Outcome {
    if how.is_plain_read()
        && let Some(opened) = read::open(call, base, path, how.flags)
    {
        return opened.map(|fd| Reply::Descriptor {
            fd,
            close_on_exec: how.has(libc::O_CLOEXEC),
        });
    }
    let mut approvals = Approvals::default();
    retrying(|| {
        if how.writes() || how.has(libc::O_CREAT) {
            call.lock_tree(false);
        }
        let file = check_possible(locate(call, base, path, how)?, how)?;
        let device = file.stat.filter(|stat| stat.is(libc::S_IFCHR));
        let fd = open_file(call, file, how, &mut approvals)?;
        match device {
            Some(device) => terminal::hand_over(call, fd, &device, how.flags),
            None => Ok(Reply::Descriptor {
                fd,
                close_on_exec: how.has(libc::O_CLOEXEC),
            }),
        }
    })
}

fn open_file(
    call: &Call,
    file: Resolved,
    how: How,
    approvals: &mut Approvals,
) -> nix::Result<OwnedFd> {
    if how.has(TEMPORARY) {
        return open_temporary(call, &file, how);
    }
    if terminal::is_controlling_alias(&file) {
        return terminal::open_controlling(call, &file, how.for_existing());
    }
    if is_held(&file, how)? || call.is_own_terminal(&file) {
        return open_existing(call, &file, how);
    }
    terminal::check_not_guards(call, &file, how.writes())?;
    let changes = how.writes() || file.stat.is_none();
    if how.reads() && file.stat.is_some() && call.supervisor.features.watch_reads {
        let request = Request::Read(file.file());
        call.approve(&request, approvals, || {
            call.as_caller(|| file.access(libc::R_OK))
                .map(|()| None::<()>)
        })?;
        if !changes {
            return call.completed(&request, open_existing(call, &file, how));
        }
    }
    match file.stat {
        None => {
            let foresee = |change: &Change| {
                call.check_room_for_descriptor()?;
                call.may_change_entry(&change.file).map(|()| None)
            };
            let stays_empty = call
                .supervisor
                .session
                .context
                .places
                .is_made_empty(&file.path, call);
            let how = if stays_empty {
                How {
                    flags: how.flags & !libc::O_ACCMODE,
                    ..how
                }
            } else {
                how
            };
            let drafts = &call.supervisor.drafts;
            let blank = how
                .writes()
                .then(|| drafts.blank_for(call, &file))
                .flatten();
            let change = Change {
                content: (stays_empty || blank.is_some()).then(Vec::new),
                ..Change::new(Op::Create, file)
            };
            let made = call.try_change(&change, approvals, foresee, |change| {
                create(call, &change.file, how)
            })?;
            match blank {
                Some(blank) => drafts.begin(call, blank, made),
                None => Ok(made),
            }
        }
        Some(stat) if changes => {
            let op = if how.has(libc::O_TRUNC) && stat.is(libc::S_IFREG) {
                Op::Truncate
            } else {
                Op::Write
            };
            if op == Op::Truncate {
                call.check_room_for_descriptor()?;
            }
            let foresee = |change: &Change| {
                call.as_caller(|| change.file.access(libc::W_OK))
                    .map(|()| None)
            };
            call.try_change(&Change::new(op, file), approvals, foresee, |change| {
                open_existing(call, &change.file, how)
            })
        }
        Some(_) => open_existing(call, &file, how),
    }
}

/// The errors that follow from what is at the path.
fn check_possible(file: Resolved, how: How) -> nix::Result<Resolved> {
    let (creates, is_directory) = (how.has(libc::O_CREAT), file.is(libc::S_IFDIR));
    Err(match file.stat {
        _ if creates && file.wants_directory => Errno::EISDIR,
        None if creates => return Ok(file),
        None => Errno::ENOENT,
        Some(_) if creates && how.has(libc::O_EXCL) => Errno::EEXIST,
        Some(_) if how.has(libc::O_DIRECTORY) && !is_directory => Errno::ENOTDIR,
        Some(stat) if stat.is(libc::S_IFLNK) => Errno::ELOOP,
        Some(stat) if stat.is(libc::S_IFSOCK) => Errno::ENXIO,
        Some(_) if is_directory && !how.has(TEMPORARY) && (creates || how.writes()) => {
            Errno::EISDIR
        }
        Some(_) => return Ok(file),
    })
}

/// Whether the run already has this file open with the access that it asks for, as for `/dev/stdout`. Refuses a pipe
/// or the like that it only has a path to, since that may belong to a process outside the run.
fn is_held(file: &Resolved, how: How) -> nix::Result<bool> {
    let (At::Object { holder, .. }, Some(stat)) = (&file.at, file.stat) else {
        return Ok(false);
    };
    let flags = holder.and_then(|(process, fd)| {
        let info = Fields::of_descriptor(process, fd).ok()?;
        let is_same =
            (info.number("ino", 10), info.number("mnt_id", 10)) == (Ok(stat.inode), Ok(stat.mount));
        Some(info.number("flags", 8).ok()? as i32)
            .filter(|flags| is_same && flags & libc::O_PATH == 0)
    });
    let is_memory = file.is_nameless()
        && file
            .path
            .as_os_str()
            .as_encoded_bytes()
            .starts_with(b"/memfd:");
    match flags.map(|flags| flags & libc::O_ACCMODE) {
        None if file.is_anonymous() || is_memory && holder.is_some() => Err(Errno::EACCES),
        None => Ok(false),
        Some(_) if file.is_anonymous() || is_memory => Ok(true),
        Some(held) => {
            Ok((!how.reads() || held != libc::O_WRONLY)
                && (!how.writes() || [1, 2].contains(&held)))
        }
    }
}

fn open_existing(call: &Call, file: &Resolved, how: How) -> nix::Result<OwnedFd> {
    let open = || match call.as_caller(|| file.open(how.for_existing())) {
        Err(Errno::EACCES)
            if proc_access::subject(file)
                .is_some_and(|(id, _)| proc_access::is_caller(call, id)) =>
        {
            file.open(how.for_existing())
        }
        // It was removed meanwhile, so it has to be made.
        Err(Errno::ENOENT) if how.has(libc::O_CREAT) && matches!(file.at, At::Entry(..)) => {
            Err(CHANGED)
        }
        result => result,
    };
    let may_block =
        file.is(libc::S_IFIFO) || file.stat.is_some_and(|stat| terminal::may_block(&stat));
    if may_block && !how.has(libc::O_NONBLOCK) {
        call.blocking(open)
    } else {
        open()
    }
}

fn create(call: &Call, file: &Resolved, how: How) -> nix::Result<OwnedFd> {
    let (directory, name) = file.entry()?;
    // Not before, so that the scout has time to read.
    call.check_room_for_descriptor()?;
    match call.creating(|| fs::open(directory, name, how.flags | libc::O_EXCL, how.mode, 0)) {
        Err(Errno::EEXIST) if !how.has(libc::O_EXCL) => Err(CHANGED),
        result => result,
    }
}

/// A file without a name changes nothing until it is linked, and that is judged.
fn open_temporary(call: &Call, directory: &Resolved, how: How) -> nix::Result<OwnedFd> {
    let directory = call.as_caller(|| directory.pin())?;
    call.creating(|| procfs::reopen(&directory, how.flags, how.mode))
}
