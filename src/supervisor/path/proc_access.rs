//! Guard opens `/proc` with its own rights, so it must itself keep the agent out of processes outside the run,
//! and commands out of the agent and the tools.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Component, Path};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use super::resolved::{At, Resolved};
use crate::request::{Caller, Programs, Reach};
use crate::supervisor::caller::Thread;
use crate::supervisor::process::Membership;
use crate::sys::fs;
use crate::sys::ids::Tid;
use crate::sys::procfs::Summary;

/// What any user may read about any process.
const PUBLIC: &[&str] = &[
    "attr",
    "cgroup",
    "children",
    "cmdline",
    "comm",
    "cpuset",
    "gid_map",
    "limits",
    "loginuid",
    "mountinfo",
    "mounts",
    "net",
    "oom_adj",
    "oom_score",
    "oom_score_adj",
    "sched",
    "schedstat",
    "sessionid",
    "setgroups",
    "stat",
    "statm",
    "status",
    "task",
    "uid_map",
    "wchan",
];

pub fn is_in_proc(fd: BorrowedFd) -> bool {
    fstatfs(fd).is_ok_and(|system| system.filesystem_type() == PROC_SUPER_MAGIC)
}

/// Whether `/proc` holds the file of `stat`, which is at `fd` or directly in it. It seldom takes a syscall to tell.
pub fn holds(fd: BorrowedFd, stat: &fs::Stat) -> bool {
    // Like every file system without a disk, it has major number 0.
    libc::major(stat.device) == 0 && stat.born == 0 && is_in_proc(fd)
}

/// For a path in a mount of `/proc`, to which `fd` belongs: the process or thread that it is about, and the first name
/// below that one's directory.
pub fn process_directory<'p>(fd: BorrowedFd, path: &'p Path) -> Option<(Tid, Option<&'p str>)> {
    const ROOT_INODE: u64 = 1;
    let is_mount = |top: &&Path| {
        let is_root = |stat: fs::Stat| {
            stat.inode == ROOT_INODE && fs::stat(fd).is_ok_and(|own| own.device == stat.device)
        };
        fs::stat_entry(AT_FDCWD, *top).is_ok_and(is_root)
    };
    let below = path
        .strip_prefix("/proc")
        .ok()
        .or_else(|| path.strip_prefix(path.ancestors().find(is_mount)?).ok())?;
    let mut names = below.components().map(|name| {
        if let Component::Normal(name) = name {
            name.to_str()
        } else {
            None
        }
    });
    let process = names.next()??.parse().ok()?;
    Some(
        match (
            names.next().flatten(),
            names
                .next()
                .flatten()
                .and_then(|thread| thread.parse().ok()),
        ) {
            (Some("task"), Some(thread)) => (Tid(thread), names.next().flatten()),
            (name, _) => (Tid(process), name),
        },
    )
}

/// Whether `resolved` is a file of `/proc`.
pub fn contains(resolved: &Resolved) -> bool {
    let (At::Entry(fd, _) | At::Object { fd, .. }) = &resolved.at;
    resolved.stat.is_some_and(|stat| holds(fd.as_fd(), &stat))
}

/// The process or thread whose directory in `/proc` holds `resolved`, and the first name below
/// that directory.
pub fn subject(resolved: &Resolved) -> Option<(Tid, Option<&str>)> {
    let (At::Entry(fd, _) | At::Object { fd, .. }) = &resolved.at;
    contains(resolved).then(|| process_directory(fd.as_fd(), &resolved.path))?
}

/// Refuses what is private to a process outside the run, as the kernel does for another user's.
pub fn check(caller: &Thread, resolved: &Resolved) -> nix::Result<()> {
    match subject(resolved) {
        Some((id, Some("mem"))) => require_reach(caller, id, Reach::Enter),
        Some((id, Some(name))) if !PUBLIC.contains(&name) => require_in_run(caller, id),
        _ => Ok(()),
    }
}

/// The same for the agent and the tools, if the caller is a command.
pub fn require_in_run(caller: &Thread, id: Tid) -> nix::Result<()> {
    require_reach(caller, id, Reach::Look)
}

/// Whether `caller` may get at the thread `id`, which is in the run.
pub fn may_reach(caller: &Thread, id: Tid, reach: Reach) -> bool {
    caller.is_sibling(id)
        || Programs::of_run().admits(&caller.program(), id.0, reach)
        || is_invited(caller, id)
}

fn is_invited(caller: &Thread, by: Tid) -> bool {
    let (guest, host) = (caller.process(), Programs::of_run().program_of(by.0));
    Summary::of(guest)
        .is_ok_and(|summary| host.invited.lock().contains(&(guest.0, summary.started)))
}

fn require_reach(caller: &Thread, id: Tid, reach: Reach) -> nix::Result<()> {
    match caller.membership_of(id) {
        Ok(Membership::InRun) if may_reach(caller, id, reach) => Ok(()),
        Ok(_) => Err(Errno::EACCES),
        Err(_) => Err(Errno::ENOENT),
    }
}

/// That of the process whose directory in `/proc` holds `resolved`.
pub fn membership_of(caller: &Thread, resolved: &Resolved) -> Option<Membership> {
    caller.membership_of(subject(resolved)?.0).ok()
}

pub fn is_callers_own(caller: &Thread, directory: BorrowedFd, path: &Path) -> bool {
    is_in_proc(directory)
        && process_directory(directory, path).is_some_and(|(id, _)| caller.is_sibling(id))
}
