//! Opens, for reading and for writing.

use std::os::fd::{OwnedFd, RawFd};

use nix::errno::Errno;

use super::change::{self, Change, Content};
use super::read::{self, Source};
use super::{draft, terminal};
use crate::request::{Edit, Op};
use crate::supervisor::call::Call;
use crate::supervisor::path::{At, Last, Resolved, proc_access};
use crate::supervisor::serve::{Access, Error, Outcome, Reply, Result, retrying};
use crate::sys::fs::{self, Stat};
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
    /// The caller of `openat2` asked for `O_PATH`. The kernel cannot hand such a descriptor over.
    /// A readable one serves as well, and where there can be none the caller gets `ENOSYS`, and
    /// falls back to `openat` as on an old kernel.
    for_path: bool,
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

    fn check_may_ask(self) -> Result<()> {
        if self.for_path {
            Err(Errno::ENOSYS.into())
        } else {
            Ok(())
        }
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

/// Opens a file as the shell's `>` would, but follows no final link.
pub fn to_rewrite(call: &Call, base: RawFd, path: &[u8], mode: u32) -> Result<OwnedFd> {
    let how = How {
        flags: libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_NOFOLLOW,
        mode,
        in_root: false,
        for_path: false,
    };
    match open_path(call, base, path, how)? {
        Reply::Descriptor { fd, .. } => Ok(fd),
        _ => Err(Errno::EINVAL.into()),
    }
}

fn open_legacy(call: &Call, base: RawFd, path: usize, flags: i32, mode: u32) -> Outcome {
    let how = How {
        flags: flags & KNOWN_FLAGS,
        mode: mode & 0o7777,
        in_root: false,
        for_path: false,
    };
    if how.flags & (libc::O_CREAT | TEMPORARY) != 0
        && how.flags & (libc::O_DIRECTORY | TEMPORARY) != 0
    {
        check_arguments(how.flags, how.mode, 0)?;
    }
    open_path(call, base, &call.path(path)?, how)
}

pub fn openat2(call: &Call) -> Outcome {
    let [flags, mode, resolve] = call.memory.read_extensible(call.arg(2), call.arg(3))?;
    let (Ok(flags), Ok(mode)) = (i32::try_from(flags), u32::try_from(mode)) else {
        return Err(Errno::EINVAL.into());
    };
    check_arguments(flags, mode, resolve)?;
    if flags & !KNOWN_FLAGS != 0 {
        return Err(Errno::EINVAL.into());
    }
    let (base, path) = (call.int(0), call.path(1)?);
    let how = How {
        flags: flags & !libc::O_PATH,
        mode,
        in_root: resolve & libc::RESOLVE_IN_ROOT != 0,
        for_path: flags & libc::O_PATH != 0,
    };
    if resolve != 0 {
        // The kernel knows best what these restrictions forbid, and a probe has no effect.
        let from = call
            .caller
            .descriptor(if path.starts_with(b"/") && !how.in_root {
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
        let probed = call
            .caller
            .with_rights(|| fs::open(&from, &path[..], probe, 0, resolve));
        if let Err(error @ Error::Errno(Errno::EXDEV | Errno::ELOOP | Errno::EAGAIN)) = probed {
            return Err(error);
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

fn open_path(call: &Call, base: RawFd, path: &[u8], how: How) -> Outcome {
    let close_on_exec = how.has(libc::O_CLOEXEC);
    // The most frequent call by far: guard opens the file, and judges the very one that it holds.
    if how.is_plain_read()
        && let Some(opened) = call.resolve.open_inert(base, path, how.flags)
        && !opened
            .as_ref()
            .is_ok_and(|(_, file, _)| call.drafts.of(file.id()).is_some())
    {
        let (fd, file, size) = opened?;
        let allowed = read::judge(call, file, Source::Opened(&fd, size), &|| {
            how.check_may_ask()
        })?;
        let fd = allowed.hand_over(call, Ok(fd), how.flags)?;
        return Ok(Reply::Descriptor { fd, close_on_exec });
    }
    let resolve = || match how.in_root {
        true => call.resolve.path_in_root(base, path, how.last()),
        false => call.resolve.path(base, path, how.last()),
    };
    retrying(|| {
        let file = match how.writes() || how.has(libc::O_CREAT) {
            true => call
                .pending
                .resolve_and_lock(Access::Shared, resolve, |file| vec![&file.path])?,
            false => resolve()?,
        };
        check_possible(&file, how)?;
        let device = file.stat.filter(|stat| stat.is(libc::S_IFCHR));
        let fd = open_file(call, file, how)?;
        match device {
            Some(device) => terminal::hand_over(call, fd, &device, how.flags),
            None => Ok(Reply::Descriptor { fd, close_on_exec }),
        }
    })
}

fn open_file(call: &Call, file: Resolved, how: How) -> Result<OwnedFd> {
    if how.has(TEMPORARY) {
        // A file without a name changes nothing until it is linked, and that is judged.
        let directory = call.caller.with_rights(|| file.pin())?;
        return call
            .caller
            .creating(|| procfs::reopen(&directory, how.flags, how.mode));
    }
    if let Some((draft, real)) = draft::of(call, &file) {
        let judge = || read::judge(call, real, Source::Resolved(&file), &|| how.check_may_ask());
        let allowed = how.reads().then(judge).transpose()?;
        let opened = draft::reopen(call, &file, &draft, how.flags, how.writes());
        // Its writer may have been given the real secrets.
        return match allowed.filter(|it| it.copy.is_some() && it.copy != draft.content()) {
            Some(_) if how.writes() => opened.and(Err(Errno::EBUSY.into())),
            Some(allowed) => allowed.hand_over(call, opened, how.flags),
            None => opened,
        };
    }
    if terminal::is_controlling_alias(&file) {
        return terminal::open_controlling(call, &file, how.for_existing());
    }
    if is_held(&file, how)? || terminal::is_own(call, &file) {
        if how.writes() {
            call.door.reopening(&file.file());
        }
        return open_existing(call, &file, how);
    }
    terminal::check_not_guards(call, &file, how.writes())?;
    let Some(stat) = file.stat else {
        return create(call, file, how);
    };
    if how.has(libc::O_CREAT) {
        check_not_planted(call, &file, &stat)?;
    }
    let mut may_read = false;
    if how.reads() {
        let foresee = || {
            call.caller
                .with_rights(|| file.access(libc::R_OK))
                .and(how.check_may_ask())
        };
        let allowed = read::judge(call, file.file(), Source::Resolved(&file), &foresee)?;
        if !how.writes() {
            return allowed.hand_over(call, open_existing(call, &file, how), how.flags);
        }
        may_read = allowed.copy.is_none();
    }
    let op = if how.has(libc::O_TRUNC) && stat.is(libc::S_IFREG) {
        Op::Truncate
    } else {
        Op::Write
    };
    if op == Op::Truncate {
        call.caller.check_room_for_descriptor()?;
    }
    let edit = Edit::new(op, file.file());
    let real = || {
        change::may_write(call, &file)?;
        file.pin()
    };
    if !file.is_nameless()
        && call.door.wants_draft(&edit, how.has(libc::O_APPEND))
        && let Some(handed) = draft::begin(call, &edit, &file, how.flags, may_read, real)?
    {
        return Ok(handed);
    }
    change::attempt(
        call,
        &Change::new(op, file),
        &|change| change::may_write(call, &change.file),
        |change, _| match how.reads() && !may_read {
            true => Err(Errno::EACCES.into()),
            false => open_existing(call, &change.file, how),
        },
    )
}

/// With `fs.protected_regular` and `fs.protected_fifos`, a program that means to make a file in a
/// directory such as `/tmp` does not get one that a stranger has put there. The kernel checks that
/// only with `O_CREAT`, which guard leaves out so as to make no file unjudged.
fn check_not_planted(call: &Call, file: &Resolved, stat: &Stat) -> Result<()> {
    let Ok((directory, _)) = file.entry() else {
        return Ok(());
    };
    let parent = fs::stat(directory)?;
    if parent.mode & libc::S_ISVTX == 0 || parent.owner == stat.owner {
        return Ok(());
    }
    let level = match stat.mode & libc::S_IFMT {
        libc::S_IFREG => procfs::setting("fs/protected_regular"),
        libc::S_IFIFO => procfs::setting("fs/protected_fifos"),
        _ => 1,
    };
    let is_shared = level >= 1 && parent.mode & libc::S_IWOTH != 0
        || level >= 2 && parent.mode & libc::S_IWGRP != 0;
    if is_shared && call.caller.status()?.list("Uid")?.last() != Some(&stat.owner) {
        return Err(Errno::EACCES.into());
    }
    Ok(())
}

/// The errors that follow from what is at the path.
fn check_possible(file: &Resolved, how: How) -> nix::Result<()> {
    let (creates, is_directory) = (how.has(libc::O_CREAT), file.is(libc::S_IFDIR));
    Err(match file.stat {
        _ if creates && file.wants_directory => Errno::EISDIR,
        None if creates => return Ok(()),
        None => Errno::ENOENT,
        Some(_) if creates && how.has(libc::O_EXCL) => Errno::EEXIST,
        Some(_) if how.has(libc::O_DIRECTORY) && !is_directory => Errno::ENOTDIR,
        Some(_)
            if how.for_path
                && (!is_directory && !file.is(libc::S_IFREG)
                    || file.access(libc::R_OK).is_err()) =>
        {
            Errno::ENOSYS
        }
        Some(stat) if stat.is(libc::S_IFLNK) => Errno::ELOOP,
        Some(stat) if stat.is(libc::S_IFSOCK) => Errno::ENXIO,
        Some(_) if is_directory && !how.has(TEMPORARY) && (creates || how.writes()) => {
            Errno::EISDIR
        }
        Some(_) => return Ok(()),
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

fn open_existing(call: &Call, file: &Resolved, how: How) -> Result<OwnedFd> {
    let open = || file.open(how.for_existing());
    let may_block =
        file.is(libc::S_IFIFO) || file.stat.is_some_and(|stat| terminal::may_block(&stat));
    let opened = match may_block && !how.has(libc::O_NONBLOCK) {
        true => call.caller.blocking(open),
        // What these files show and take depends on the namespaces of whoever opened them.
        false if proc_access::contains(file) => call.caller.in_namespaces(open),
        false => call.caller.with_rights(open),
    };
    match opened {
        // A process may always open its own files in /proc, also after a change of user.
        Err(Error::Errno(Errno::EACCES))
            if proc_access::subject(file).is_some_and(|(id, _)| call.caller.is_sibling(id)) =>
        {
            open()
        }
        // It was removed meanwhile, so it has to be made.
        Err(Error::Errno(Errno::ENOENT))
            if how.has(libc::O_CREAT) && matches!(file.at, At::Entry(..)) =>
        {
            Err(Error::Stale)
        }
        opened => opened,
    }
}

fn create(call: &Call, file: Resolved, how: How) -> Result<OwnedFd> {
    call.caller.check_room_for_descriptor()?;
    let edit = Edit::new(Op::Create, file.file());
    let mut change = Change::new(Op::Create, file);
    if !how.writes() {
        change.content = Content::Given(Vec::new());
        return make(call, &change, how);
    }
    if call.door.wants_draft(&edit, how.has(libc::O_APPEND)) {
        change.content = Content::Given(Vec::new());
        let empty = || Ok(procfs::reopen(make(call, &change, how)?, libc::O_PATH, 0)?);
        if let Some(handed) = draft::begin(call, &edit, &change.file, how.flags, true, empty)? {
            return Ok(handed);
        }
        change.content = Content::Unknown;
    }
    make(call, &change, how)
}

fn make(call: &Call, change: &Change, how: How) -> Result<OwnedFd> {
    let foresee = |change: &Change| change::may_change_entry(call, &change.file);
    change::attempt(call, change, &foresee, |change, _| {
        let (directory, name) = change.file.entry()?;
        // With `O_EXCL`, a file that has appeared since the verdict is not opened unjudged.
        let flags = how.flags | libc::O_EXCL;
        match call
            .caller
            .creating(|| fs::open(directory, name, flags, how.mode, 0))
        {
            Err(Error::Errno(Errno::EEXIST)) if !how.has(libc::O_EXCL) => Err(Error::Stale),
            result => result,
        }
    })
}
