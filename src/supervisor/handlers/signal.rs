//! Signals. Within the run they are free, and one to a process outside is a request.

use std::os::fd::AsFd;

use nix::errno::Errno;

use crate::request::{Process, Request, Signal};
use crate::supervisor::call::Call;
use crate::supervisor::path::proc_access;
use crate::supervisor::process::Membership;
use crate::supervisor::serve::{Outcome, Reply, Result};
use crate::sys::ids::{Pid, Tid};
use crate::sys::process;
use crate::sys::procfs::{self, Fields, Summary};

const HIGHEST_SIGNAL: i32 = 64;
const PIDFD_SIGNAL_PROCESS_GROUP: u32 = 1 << 2;

pub fn kill(call: &Call) -> Outcome {
    let signal = call.int(1);
    match call.int(0) {
        pid @ 1.. => signal_one(call, pid, signal),
        0 => signal_group(call, Some(Summary::of(call.caller.tid)?.group), signal),
        -1 => signal_group(call, None, signal),
        group => signal_group(call, Some(Pid(group.unsigned_abs())), signal),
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

fn is_in_run(call: &Call, pid: Pid) -> bool {
    call.caller.membership_of(pid) == Ok(Membership::InRun)
}

fn process_of(tid: Tid) -> nix::Result<Pid> {
    Fields::status(tid).map_err(|_| Errno::ESRCH)?.pid()
}

/// The target is in a register, so a signal within the run can be left to the kernel.
fn signal_one(call: &Call, id: i32, signal: i32) -> Outcome {
    if id <= 0 || !(0..=HIGHEST_SIGNAL).contains(&signal) {
        return Err(Errno::EINVAL.into());
    }
    match call.caller.membership_of(Tid(id as u32))? {
        Membership::InRun => Ok(Reply::Continue),
        _ => signal_outside(call, process_of(Tid(id as u32))?, signal),
    }
}

fn signal_outside(call: &Call, pid: Pid, signal: i32) -> Outcome {
    // The pidfd keeps the answer to a slow question from reaching a later process with the same id.
    let pidfd = process::pidfd_open(pid, 0)?;
    let send = |signal| {
        call.caller
            .with_rights(|| process::pidfd_send_signal(pidfd.as_fd(), signal, None, 0))
    };
    send(0)?;
    if signal != 0 {
        let Summary { name, started, .. } = Summary::of(pid).map_err(|_| Errno::ESRCH)?;
        let request = Request::Signal(Signal {
            number: signal,
            target: Process {
                pid: pid.0,
                started,
                name,
            },
        });
        if call.caller.membership_of(pid)? == Membership::Guard {
            return Err(call.refuse(&request, "guard.process", "it is guard's own process"));
        }
        call.decide(&request)?;
        call.completed(&request, send(signal))?;
    }
    Ok(Reply::DONE)
}

/// `None` is every process. Where some of the group is in the run, the signal goes to those alone:
/// a script's `kill 0` means its own jobs, and not guard or whoever started it.
fn signal_group(call: &Call, group: Option<Pid>, signal: i32) -> Outcome {
    if !(0..=HIGHEST_SIGNAL).contains(&signal) {
        return Err(Errno::EINVAL.into());
    }
    let is_named = call.name() == "kill" && call.int(0) < -1;
    if is_named && group.is_some_and(|leader| is_in_run(call, leader)) {
        return Ok(Reply::Continue);
    }
    let own = call.caller.process();
    let belongs = |&pid: &Pid| {
        group.map_or(pid != own, |group| {
            Summary::of(pid).is_ok_and(|summary| summary.group == group)
        })
    };
    let (mut inside, outside): (Vec<_>, Vec<_>) = procfs::processes()
        .filter(belongs)
        .partition(|&pid| is_in_run(call, pid));
    if inside.is_empty() {
        let results = outside
            .iter()
            .filter(|_| group.is_some())
            .map(|&pid| signal_outside(call, pid, signal));
        return results
            .reduce(Result::or)
            .unwrap_or(Err(Errno::ESRCH.into()));
    }
    if call.name() == "kill"
        && (call.features.landlock.has_scopes() || is_named && outside.is_empty())
    {
        return Ok(Reply::Continue);
    }
    inside.sort_by_key(|&pid| pid == own);
    let results = inside
        .into_iter()
        .map(|pid| call.caller.with_rights(|| process::kill(pid, signal)));
    results
        .reduce(Result::or)
        .unwrap_or(Ok(()))
        .map(|()| Reply::DONE)
}

pub fn pidfd_send_signal(call: &Call) -> Outcome {
    let (fd, signal, flags) = (call.int(0), call.int(1), call.unsigned(3));
    let target = match fd {
        // `PIDFD_SELF_THREAD` and `PIDFD_SELF_THREAD_GROUP`.
        -10_001..=-10_000 => call.caller.tid,
        _ => thread_behind(call, fd)?,
    };
    if flags & PIDFD_SIGNAL_PROCESS_GROUP != 0 {
        return signal_group(call, Some(Pid(target.0)), signal);
    }
    match signal_one(call, target.0 as i32, signal)? {
        // Another thread could put an outsider's pidfd behind the descriptor, so guard sends.
        Reply::Continue
            if !call.features.landlock.has_scopes() && call.caller.can_swap_descriptors() =>
        {
            let info = (call.arg(2) != 0)
                .then(|| call.memory.read_array(call.arg(2)))
                .transpose()?;
            let target = process::pidfd_open(process_of(target)?, 0)?;
            call.caller.with_rights(|| {
                process::pidfd_send_signal(target.as_fd(), signal, info.as_ref(), 0)
            })?;
            Ok(Reply::DONE)
        }
        reply => Ok(reply),
    }
}

/// What a pidfd stands for, or a descriptor of a directory in `/proc`.
fn thread_behind(call: &Call, fd: i32) -> Result<Tid> {
    Ok(
        match Fields::of_descriptor(call.caller.tid, fd)?.text("Pid") {
            Ok(id) => id
                .parse()
                .ok()
                .filter(|&id| id > 0)
                .map(Tid)
                .ok_or(Errno::ESRCH),
            Err(_) => match proc_access::subject(&call.resolve.descriptor(fd)?) {
                Some((id, None)) => Ok(id),
                _ => Err(Errno::EBADF),
            },
        }?,
    )
}
