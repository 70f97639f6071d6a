//! Calls that act on another process. Within the run they are free. A signal to the outside is a request, and the
//! rest is refused.

use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;

use crate::request::{Process, Request, Signal};
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::path::proc_access::{self, membership};
use crate::supervisor::process::membership::Membership;
use crate::sys::process;
use crate::sys::procfs::{self, Fields, Summary};

const HIGHEST_SIGNAL: i32 = 64;
const PIDFD_SIGNAL_PROCESS_GROUP: u32 = 1 << 2;

pub fn kill(call: &Call) -> Outcome {
    let signal = call.int(1);
    match call.int(0) {
        pid @ 1.. => signal_one(call, pid, signal),
        0 => signal_group(call, Some(Summary::of(call.tid())?.group), signal),
        -1 => signal_group(call, None, signal),
        group => signal_group(call, Some(group.unsigned_abs()), signal),
    }
}

/// `tkill` and `rt_sigqueueinfo`.
pub fn kill_first(call: &Call) -> Outcome {
    signal_one(call, call.int(0), call.int(1))
}

/// `tgkill` and `rt_tgsigqueueinfo`. The kernel checks that the thread is that process's.
pub fn kill_thread(call: &Call) -> Outcome {
    signal_one(call, call.int(0), call.int(2))
}

/// The target is in a register, so a signal within the run can be left to the kernel.
fn signal_one(call: &Call, id: i32, signal: i32) -> Outcome {
    if id <= 0 || !(0..=HIGHEST_SIGNAL).contains(&signal) {
        return Err(Errno::EINVAL);
    }
    if membership(call, id as u32)? == Membership::InRun {
        return Ok(Reply::Continue);
    }
    signal_outside(
        call,
        Fields::status(id as u32)
            .map_err(|_| Errno::ESRCH)?
            .number("Tgid", 10)? as u32,
        signal,
    )
}

fn signal_outside(call: &Call, pid: u32, signal: i32) -> Outcome {
    // The pidfd keeps the answer to a slow question from reaching a later process with the same id.
    let pidfd = process::pidfd_open(pid, 0)?;
    let send = |signal| {
        call.as_caller(|| process::pidfd_send_signal(pidfd.as_fd(), signal, None, 0))
            .map(|()| Reply::DONE)
    };
    let probed = send(0)?;
    if signal == 0 {
        return Ok(probed);
    }
    let Summary { name, started, .. } = Summary::of(pid).map_err(|_| Errno::ESRCH)?;
    let request = Request::Signal(Signal {
        number: signal,
        target: Process { pid, started, name },
    });
    if membership(call, pid)? == Membership::Guard {
        return Err(call.refuse(&request, "guard.process", "it is guard's own process"));
    }
    call.decide(&request)?;
    call.completed(&request, send(signal))
}

/// `None` is every process. Where some of the group is in the run, the signal goes to those alone: a script's `kill 0`
/// means its own jobs, and not guard or whoever started it.
fn signal_group(call: &Call, group: Option<u32>, signal: i32) -> Outcome {
    if !(0..=HIGHEST_SIGNAL).contains(&signal) {
        return Err(Errno::EINVAL);
    }
    let is_named = call.name() == "kill" && call.int(0) < -1;
    if is_named && group.is_some_and(|leader| membership(call, leader) == Ok(Membership::InRun)) {
        return Ok(Reply::Continue);
    }
    let own = crate::request::Caller::pid(call);
    let belongs = |&pid: &u32| {
        group.map_or(pid != own, |group| {
            Summary::of(pid).is_ok_and(|summary| summary.group == group)
        })
    };
    let (mut inside, outside): (Vec<_>, Vec<_>) = procfs::processes()
        .filter(belongs)
        .partition(|&pid| membership(call, pid) == Ok(Membership::InRun));
    if inside.is_empty() {
        let results = outside
            .iter()
            .filter(|_| group.is_some())
            .map(|&pid| signal_outside(call, pid, signal));
        return results.reduce(Result::or).unwrap_or(Err(Errno::ESRCH));
    }
    if call.name() == "kill"
        && (call.supervisor.features.landlock.has_scopes() || is_named && outside.is_empty())
    {
        return Ok(Reply::Continue);
    }
    inside.sort_by_key(|&pid| pid == own);
    let results = inside
        .into_iter()
        .map(|pid| call.as_caller(|| process::kill(pid as i32, signal)));
    results
        .reduce(Result::or)
        .unwrap_or(Ok(()))
        .map(|()| Reply::DONE)
}

pub fn pidfd_send_signal(call: &Call) -> Outcome {
    let (fd, signal, flags) = (call.int(0), call.int(1), call.unsigned(3));
    let pid = match fd {
        // `PIDFD_SELF_THREAD` and `PIDFD_SELF_THREAD_GROUP`.
        -10_001..=-10_000 => call.tid(),
        _ => process_of(call, fd)?,
    };
    if flags & PIDFD_SIGNAL_PROCESS_GROUP != 0 {
        return signal_group(call, Some(pid), signal);
    }
    match signal_one(call, pid as i32, signal)? {
        Reply::Continue
            if !call.supervisor.features.landlock.has_scopes() && call.can_swap_descriptors() =>
        {
            let info = (call.arg(2) != 0)
                .then(|| call.read_array(call.arg(2)))
                .transpose()?;
            let target = process::pidfd_open(Fields::status(pid)?.number("Tgid", 10)? as u32, 0)?;
            call.as_caller(|| process::pidfd_send_signal(target.as_fd(), signal, info.as_ref(), 0))
                .map(|()| Reply::DONE)
        }
        reply => Ok(reply),
    }
}

/// The process behind a pidfd, or behind a descriptor of its directory in `/proc`.
fn process_of(call: &Call, fd: i32) -> nix::Result<u32> {
    match Fields::of_descriptor(call.tid(), fd)?.text("Pid") {
        Ok(pid) => pid.parse().ok().filter(|&pid| pid > 0).ok_or(Errno::ESRCH),
        Err(_) => match proc_access::subject(&call.locate_descriptor(fd)?) {
            Some((pid, None)) => Ok(pid),
            _ => Err(Errno::EBADF),
        },
    }
}

/// A call whose argument `INDEX` is a process to read, trace, limit or schedule.
pub fn only_within_run<const INDEX: usize>(call: &Call) -> Outcome {
    require_in_run(call, call.int(INDEX)).map(|()| Reply::Continue)
}

fn require_in_run(call: &Call, id: i32) -> nix::Result<()> {
    if id == 0 || id > 0 && membership(call, id as u32)? == Membership::InRun {
        return Ok(());
    }
    Err(call.refuse_route(
        call.name(),
        "its target is not a process of this run",
        Errno::EPERM,
    ))
}

/// `setpriority` and `ioprio_set`, whose first argument is `PROCESS`, or means a group or a user.
pub fn set_priority<const PROCESS: i32>(call: &Call) -> Outcome {
    let group = || {
        if call.int(1) == 0 {
            Summary::of(call.tid()).map(|own| own.group as i32)
        } else {
            Ok(call.int(1))
        }
    };
    match call.int(0).wrapping_sub(PROCESS) {
        0 => require_in_run(call, call.int(1)),
        1 => require_in_run(call, group()?),
        2 => require_in_run(call, -1),
        _ => Err(Errno::EINVAL),
    }
    .map(|()| Reply::Continue)
}

/// Its target gets `SIGIO`, or any signal that the caller picks, whenever the file is ready.
pub fn fcntl_set_owner(call: &Call) -> Outcome {
    if call.int(1) == libc::F_SETOWN {
        return require_in_run(call, call.int(2).saturating_abs()).map(|()| Reply::Continue);
    }
    let bytes: [u8; 8] = call.read_array(call.arg(2))?;
    let [kind, id] = std::array::from_fn(|index| i32::from_ne_bytes(bytes.as_chunks().0[index]));
    set_owner(call, kind, id)
}

/// The same by `FIOSETOWN` or `SIOCSPGRP`.
pub fn ioctl_set_owner(call: &Call) -> Outcome {
    const PROCESS: i32 = 1;
    const GROUP: i32 = 2;
    let id = i32::from_ne_bytes(call.read_array(call.arg(2))?);
    set_owner(
        call,
        if id < 0 { GROUP } else { PROCESS },
        id.saturating_abs(),
    )
}

fn set_owner(call: &Call, kind: i32, id: i32) -> Outcome {
    require_in_run(call, id)?;
    let set = |file: BorrowedFd| call.as_caller(|| process::set_signal_owner(file, kind, id));
    match call.duplicate(call.int(0)) {
        Err(Errno::ENOSYS) => Err(call.refuse_route(
            call.name(),
            "without pidfd_getfd, only F_SETOWN can be judged",
            Errno::EPERM,
        )),
        file => set(file?.as_fd()).map(|()| Reply::DONE),
    }
}
