//! Signals. Within the run they are free, but for a command's that would end the agent or open a
//! tool up. Those are requests, as are all to a process outside.

use std::os::fd::AsFd;

use nix::errno::Errno;

use crate::request::{Caller, Process, Programs, Reach, Request, Signal};
use crate::supervisor::call::Call;
use crate::supervisor::path::proc_access;
use crate::supervisor::process::Membership;
use crate::supervisor::serve::{Outcome, Reply, Result};
use crate::sys::dispositions::{Dispositions, set_of};
use crate::sys::ids::{Pid, Tid};
use crate::sys::process::{self, SIGINFO};
use crate::sys::procfs::{self, Fields, Summary};

const HIGHEST_SIGNAL: i32 = 64;
const PIDFD_SIGNAL_PROCESS_GROUP: u32 = 1 << 2;

#[derive(Clone, Copy)]
struct Sending {
    signal: i32,
    /// As much of a `siginfo_t` as the kernel reads.
    info: Option<[u8; SIGINFO]>,
}

pub fn kill(call: &Call) -> Outcome {
    let signal = call.int(1);
    match call.int(0) {
        0 => signal_group(call, Some(Summary::of(call.caller.tid)?.group), signal),
        // In a PID namespace of the run's, these can name nothing else.
        _ if call.caller.pid_namespace_depth()? > 0 => signal_in_namespace(call, signal),
        pid @ 1.. => signal_one(call, Tid(pid as u32), Sending { signal, info: None }),
        -1 => signal_group(call, None, signal),
        group => signal_group(call, Some(Pid(group.unsigned_abs())), signal),
    }
}

pub fn tkill(call: &Call) -> Outcome {
    signal_named(call, None, 0, false)
}

pub fn tgkill(call: &Call) -> Outcome {
    signal_named(call, Some(call.int(0)), 1, false)
}

pub fn rt_sigqueueinfo(call: &Call) -> Outcome {
    signal_named(call, None, 0, true)
}

pub fn rt_tgsigqueueinfo(call: &Call) -> Outcome {
    signal_named(call, Some(call.int(0)), 1, true)
}

/// The arguments from `first` on are the target, the signal, and perhaps its `siginfo_t`. The
/// target must be a thread of `process`.
fn signal_named(call: &Call, process: Option<i32>, first: usize, has_info: bool) -> Outcome {
    let target = call.int(first);
    // The kernel refuses these ids, or they can only name a thread of the run.
    if target <= 0 || process.is_some_and(|pid| pid <= 0) {
        return Ok(Reply::Continue);
    }
    if call.caller.pid_namespace_depth()? > 0 {
        return signal_in_namespace(call, call.int(first + 1));
    }
    let (target, signal) = (Tid(target as u32), call.int(first + 1));
    let info = has_info
        .then(|| call.memory.read_array(call.arg(first + 2)))
        .transpose()?;
    if let Some(pid) = process
        && process::kill_thread(Pid(pid as u32), target, 0) == Err(Errno::ESRCH)
    {
        return Err(Errno::ESRCH.into());
    }
    signal_one(call, target, Sending { signal, info })
}

/// Guard does not translate such ids. The agent is in no namespace of a command's, but a tool can be.
fn signal_in_namespace(call: &Call, signal: i32) -> Outcome {
    let is_there = |tid| {
        Fields::status(tid)
            .and_then(|it| it.list("NSpid"))
            .is_ok_and(|ids| ids.len() > 1)
    };
    let mut shielded = Programs::of_run().shielded().into_iter().map(Tid);
    if signal == libc::SIGUSR1
        && shielded.any(|tid| is_there(tid) && needs_verdict(call, tid, signal))
    {
        return Err(Errno::EPERM.into());
    }
    Ok(Reply::Continue)
}

/// Whether a signal to a thread of the run would end or stop the agent, or open Node's debugging
/// port in the agent or a tool, although the caller has no part in that program.
fn needs_verdict(call: &Call, target: Tid, signal: i32) -> bool {
    /// A program that catches one of these does so in order to end or stop.
    const ASKS_TO_END: [i32; 11] = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGTSTP,
        libc::SIGABRT,
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGILL,
        libc::SIGFPE,
        libc::SIGTRAP,
    ];
    let program = Programs::of_run().program_of(target.0);
    let opens_it_up = signal == libc::SIGUSR1 && program.has_inspector;
    let reach = if opens_it_up {
        Reach::Enter
    } else {
        Reach::Look
    };
    if !(1..=HIGHEST_SIGNAL).contains(&signal)
        || !(program.is_agent() || opens_it_up)
        || proc_access::may_reach(call.caller, target, reach)
    {
        return false;
    }
    opens_it_up
        || !Dispositions::of(target).is_ok_and(|all| {
            let is_caught = all.caught & set_of(signal) != 0;
            all.ignored & set_of(signal) != 0 || is_caught && !ASKS_TO_END.contains(&signal)
        })
}

fn is_in_run(call: &Call, pid: Pid) -> bool {
    call.caller.membership_of(pid) == Ok(Membership::InRun)
}

fn process_of(tid: Tid) -> nix::Result<Pid> {
    Fields::status(tid).map_err(|_| Errno::ESRCH)?.pid()
}

/// The target is in a register, so a signal within the run can be left to the kernel. So can one
/// that does not exist, which the kernel refuses.
fn signal_one(call: &Call, target: Tid, sending: Sending) -> Outcome {
    if !(0..=HIGHEST_SIGNAL).contains(&sending.signal)
        || call.caller.membership_of(target)? == Membership::InRun
            && !needs_verdict(call, target, sending.signal)
    {
        return Ok(Reply::Continue);
    }
    signal_judged(call, process_of(target)?, sending)
}

fn signal_judged(call: &Call, pid: Pid, Sending { signal, info }: Sending) -> Outcome {
    // The pidfd keeps the answer to a slow question from reaching a later process with the same id.
    let pidfd = process::pidfd_open(pid, 0)?;
    let send = |signal| {
        call.caller.with_rights(|| {
            process::pidfd_send_signal(
                pidfd.as_fd(),
                signal,
                info.as_ref().filter(|_| signal != 0),
                0,
            )
        })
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
        return Ok(Reply::Continue);
    }
    let is_named = call.name() == "kill" && call.int(0) < -1;
    let own = call.caller.process();
    let belongs = |&pid: &Pid| {
        group.map_or(pid != own, |group| {
            Summary::of(pid).is_ok_and(|summary| summary.group == group)
        })
    };
    let shielded = Programs::of_run().shielded().into_iter().map(Pid);
    let is_guarded = |pid: &Pid| {
        process::kill_thread(*pid, (*pid).into(), 0).is_ok()
            && belongs(pid)
            && needs_verdict(call, (*pid).into(), signal)
    };
    let guarded: Vec<_> = shielded.filter(is_guarded).collect();
    if is_named && guarded.is_empty() && group.is_some_and(|leader| is_in_run(call, leader)) {
        return Ok(Reply::Continue);
    }
    let (mut inside, outside): (Vec<_>, Vec<_>) = procfs::processes()
        .filter(belongs)
        .partition(|&pid| is_in_run(call, pid));
    if inside.is_empty() {
        let results = outside
            .iter()
            .filter(|_| group.is_some())
            .map(|&pid| signal_judged(call, pid, Sending { signal, info: None }));
        return results
            .reduce(Result::or)
            .unwrap_or(Err(Errno::ESRCH.into()));
    }
    if call.name() == "kill"
        && guarded.is_empty()
        && (call.features.landlock.has_scopes() || is_named && outside.is_empty())
    {
        return Ok(Reply::Continue);
    }
    inside.sort_by_key(|&pid| pid == own);
    // As with the kernel, it is enough that one member gets it.
    let results = inside.into_iter().map(|pid| match guarded.contains(&pid) {
        true => signal_judged(call, pid, Sending { signal, info: None }).map(drop),
        false => call.caller.with_rights(|| process::kill(pid, signal)),
    });
    results
        .reduce(Result::or)
        .unwrap_or(Ok(()))
        .map(|()| Reply::DONE)
}

pub fn pidfd_send_signal(call: &Call) -> Outcome {
    let (fd, signal, flags) = (call.int(0), call.int(1), call.unsigned(3));
    // The kernel refuses any other flags, and more than one.
    if ![0, 1, 2, PIDFD_SIGNAL_PROCESS_GROUP].contains(&flags) {
        return Ok(Reply::Continue);
    }
    let target = match fd {
        // `PIDFD_SELF_THREAD` and `PIDFD_SELF_THREAD_GROUP`.
        -10_001..=-10_000 => call.caller.tid,
        _ => thread_behind(call, fd)?,
    };
    if flags & PIDFD_SIGNAL_PROCESS_GROUP != 0 {
        return signal_group(call, Some(Pid(target.0)), signal);
    }
    let info = (call.arg(2) != 0)
        .then(|| call.memory.read_array(call.arg(2)))
        .transpose()?;
    match signal_one(call, target, Sending { signal, info })? {
        // Another thread could put another process's pidfd behind the descriptor, so guard sends.
        Reply::Continue
            if fd >= 0
                && call.caller.can_swap_descriptors()
                && !(call.features.landlock.has_scopes() && call.caller.program().is_agent()) =>
        {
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
pub fn thread_behind(call: &Call, fd: i32) -> Result<Tid> {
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
