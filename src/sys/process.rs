//! Handles on other processes, and waiting for them.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::ids::{Pid, Tid};
use super::new_descriptor;
use crate::debug::OrLog;

/// Makes a pidfd for any thread. Linux 6.9.
pub const PIDFD_THREAD: u32 = libc::O_EXCL as u32;

pub fn pidfd_open(id: impl Into<Tid>, flags: u32) -> nix::Result<OwnedFd> {
    // SAFETY: no pointers, and the descriptor is new.
    unsafe { new_descriptor(libc::syscall(libc::SYS_pidfd_open, id.into().0, flags)) }
}

/// A copy of another process's descriptor. Docker's default profile refuses this.
pub fn pidfd_getfd(process: BorrowedFd, fd: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: no pointers, and the descriptor is new.
    unsafe {
        new_descriptor(libc::syscall(
            libc::SYS_pidfd_getfd,
            process.as_raw_fd(),
            fd,
            0,
        ))
    }
}

/// The id of the parent of a pidfd's process. Linux 6.13.
pub fn parent(process: BorrowedFd) -> nix::Result<Pid> {
    // SAFETY: all zeros is a valid `pidfd_info`, and asks for nothing beyond the ids.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    // SAFETY: `info` has the size that the request names.
    Errno::result(unsafe { libc::ioctl(process.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) })
        .map(|_| Pid(info.ppid))
}

/// How much of a `siginfo_t` has a meaning.
pub const SIGINFO: usize = 48;

/// `info` is the start of a `siginfo_t`, as the sender wrote it.
pub fn pidfd_send_signal(
    process: BorrowedFd,
    signal: i32,
    info: Option<&[u8; SIGINFO]>,
    flags: u32,
) -> nix::Result<()> {
    let whole = info.map(|info| [&signal.to_ne_bytes(), &info[4..], &[0; 128 - SIGINFO]].concat());
    let info = whole
        .as_ref()
        .map_or(std::ptr::null(), |info| info.as_ptr());
    // SAFETY: `info` is null or has the size of a `siginfo_t`.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            process.as_raw_fd(),
            signal,
            info,
            flags,
        )
    })
    .map(drop)
}

/// `kill`, for any signal number.
pub fn kill(pid: Pid, signal: i32) -> nix::Result<()> {
    // SAFETY: no pointers.
    Errno::result(unsafe { libc::kill(pid.0 as i32, signal) }).map(drop)
}

/// Signals a process group; 0 is guard's own.
pub fn kill_group(group: Pid, signal: i32) -> nix::Result<()> {
    kill(Pid(group.0.wrapping_neg()), signal)
}

pub fn kill_thread(pid: Pid, tid: Tid, signal: i32) -> nix::Result<()> {
    // SAFETY: no pointers.
    Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, pid.0, tid.0, signal) }).map(drop)
}

/// Another process's soft limit. One that cannot be read counts as no limit.
pub fn soft_limit(tid: Tid, resource: nix::sys::resource::Resource) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the array is laid out as `struct rlimit64`, and no new limit is passed.
    unsafe {
        libc::syscall(
            libc::SYS_prlimit64,
            tid.0,
            resource as u32,
            0usize,
            &raw mut limits,
        )
    };
    limits[0]
}

/// Sets another process's soft and hard limit to zero.
pub fn forbid(tid: Tid, resource: nix::sys::resource::Resource) -> nix::Result<()> {
    let limits = [0u64; 2];
    // SAFETY: the array is laid out as `struct rlimit64`, and the old limit is not asked for.
    let result = unsafe {
        libc::syscall(
            libc::SYS_prlimit64,
            tid.0,
            resource as u32,
            &raw const limits,
            0usize,
        )
    };
    Errno::result(result).map(drop)
}

/// The stack pointer with which the kernel started the process's program.
pub fn start_of_stack(tid: Tid) -> nix::Result<u64> {
    const AFTER_NAME: usize = 25;
    let stat = super::procfs::read(tid, "stat")?;
    let stat = String::from_utf8_lossy(&stat);
    let field = stat
        .rsplit_once(") ")
        .and_then(|(_, rest)| rest.split(' ').nth(AFTER_NAME));
    field
        .and_then(|field| field.parse().ok())
        .ok_or(Errno::ESRCH)
}

/// Runs `action` while the waiting thread `tid` can wake on no CPU but this one, if it may run here at all.
pub fn while_on_this_cpu<T>(tid: Tid, action: impl FnOnce() -> T) -> T {
    fn set_of(cpus: impl IntoIterator<Item = usize>) -> CpuSet {
        let mut set = CpuSet::new();
        cpus.into_iter().for_each(|cpu| _ = set.set(cpu));
        set
    }
    static ANY: LazyLock<CpuSet> = LazyLock::new(|| set_of(0..CpuSet::count()));
    let thread = tid.into();
    let hold = || {
        let (own, cpu) = (sched_getaffinity(thread).ok()?, sched_getcpu().ok()?);
        (own.is_set(cpu) == Ok(true) && sched_setaffinity(thread, &set_of([cpu])).is_ok())
            .then_some(own)
    };
    let (held, result) = (hold(), action());
    // A thread that had no wish of its own must go on following its cpuset when that grows.
    if let Some(own) = held
        && sched_setaffinity(thread, &ANY).and_then(|()| sched_getaffinity(thread)) != Ok(own)
    {
        sched_setaffinity(thread, &own).or_log();
    }
    result
}

/// Names who gets a file's `SIGIO`: `kind` is `F_OWNER_TID`, `F_OWNER_PID` or `F_OWNER_PGRP`.
pub fn set_signal_owner(file: BorrowedFd, kind: i32, id: i32) -> nix::Result<()> {
    const F_SETOWN_EX: i32 = 15;
    // SAFETY: the array is laid out as `struct f_owner_ex`.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), F_SETOWN_EX, &[kind, id]) }).map(drop)
}

/// What a child or a tracee has to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Ended(ExitStatus),
    /// A ptrace stop: the signal, and above it the event.
    Trapped(i32),
}

/// The next event among the calling thread's own children and tracees. It stays there until it is
/// collected, or the tracee is resumed. A signal ends the wait with `EINTR`.
pub fn peek(wait: bool) -> nix::Result<Option<(Tid, Event)>> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WNOTHREAD;
    wait_for(libc::P_ALL, 0, flags | if wait { 0 } else { libc::WNOHANG })
}

/// Takes the end that [`peek`] showed, unless another thread of guard's has.
pub fn collect(tid: Tid) {
    wait_for(libc::P_PID, tid.0, libc::WEXITED | libc::WNOHANG).or_log();
}

/// Takes the stop that [`peek`] showed or a later one, and never an end that has followed it.
pub fn collect_stop(tid: Tid) -> Option<Event> {
    let taken = wait_for(libc::P_PID, tid.0, libc::WSTOPPED | libc::WNOHANG).or_log()??;
    Some(taken.1)
}

fn wait_for(kind: libc::idtype_t, id: u32, flags: i32) -> nix::Result<Option<(Tid, Event)>> {
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: `info` is writable.
    Errno::result(unsafe { libc::waitid(kind, id, &mut info, flags | libc::__WALL) })?;
    // SAFETY: `waitid` fills in these fields, or leaves them zero.
    let (pid, status) = unsafe { (info.si_pid(), info.si_status()) };
    let event = match info.si_code {
        libc::CLD_EXITED => Event::Ended(ExitStatus::from_raw(status << 8)),
        libc::CLD_KILLED | libc::CLD_DUMPED => Event::Ended(ExitStatus::from_raw(status)),
        _ => Event::Trapped(status),
    };
    Ok((pid != 0).then_some((Tid(pid as u32), event)))
}
