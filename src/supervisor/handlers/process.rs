//! Calls that trace, read, limit or schedule another process. They work only within the run, and
//! not on the agent or a tool if they could take something from it.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;

use super::signal;
use crate::request::{Caller, Programs, Reach};
use crate::supervisor::call::Call;
use crate::supervisor::path::proc_access;
use crate::supervisor::process::Membership;
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::supervisor::trace::Stopped;
use crate::sys::ids::Tid;
use crate::sys::process;
use crate::sys::procfs::Summary;
use crate::sys::registers::ERESTARTNOINTR;

const NO_MOUNTS: &str = "guard could not tell which files a path names under a mount of the run's; switch this \
    program's own sandbox off, since guard stands in for it, or make the mount before guard starts";

/// `F_OWNER_PGRP`.
const GROUP: i32 = 2;

const SHIELDED: &str = "a command cannot reach into the agent or an approved tool; start the program under the \
    debugger instead";

/// A call whose argument `INDEX` is its target. The kernel refuses a negative one.
pub fn only_within_run<const INDEX: usize>(call: &Call) -> Outcome {
    require_in_run(call, call.int(INDEX).max(0)).map(|()| Reply::Continue)
}

/// Its target may be -1, which is every process on a CPU.
pub fn perf_event_open(call: &Call) -> Outcome {
    require_reach(call, call.int(1), Reach::Look).map(|()| Reply::Continue)
}

/// A limit can end a process, or make it dump its memory.
pub fn prlimit(call: &Call) -> Outcome {
    require_reach(call, call.int(0).max(0), Reach::Look).map(|()| Reply::Continue)
}

/// `process_vm_readv` and `process_vm_writev`. The target may exec between the verdict and the
/// call, so even a read counts against it.
pub fn access_memory(call: &Call) -> Outcome {
    require_reach(call, call.int(0).max(0), Reach::Enter).map(|()| Reply::Continue)
}

pub fn pidfd_getfd(call: &Call) -> Outcome {
    let target = signal::thread_behind(call, call.int(0))?;
    if call.caller.membership_of(target)? != Membership::InRun {
        return Err(Errno::EPERM.into());
    }
    if !proc_access::may_reach(call.caller, target, Reach::Enter) {
        return Err(Error::unsupported(SHIELDED, Errno::EPERM));
    }
    if !call.caller.can_swap_descriptors() || call.unsigned(2) != 0 {
        return Ok(Reply::Continue);
    }
    // Another thread could put the agent's pidfd behind the descriptor, so guard makes the call.
    let pidfd = process::pidfd_open(target, process::PIDFD_THREAD)
        .or_else(|_| process::pidfd_open(target, 0))?;
    Ok(Reply::Descriptor {
        fd: call
            .caller
            .with_rights(|| process::pidfd_getfd(pidfd.as_fd(), call.int(1)))?,
        close_on_exec: true,
    })
}

fn require_reach(call: &Call, id: i32, reach: Reach) -> Result<()> {
    require_in_run(call, id)?;
    let targets = if id > 0 {
        call.caller.threads_named(id as u32)?
    } else {
        Vec::new()
    };
    if targets
        .into_iter()
        .all(|target| proc_access::may_reach(call.caller, target, reach))
    {
        Ok(())
    } else {
        Err(Error::unsupported(SHIELDED, Errno::EPERM))
    }
}

/// An owner may be a group, and can be sent any signal.
fn require_owner(call: &Call, id: i32, is_group: bool) -> Result<()> {
    let is_others = |pid| !proc_access::may_reach(call.caller, Tid(pid), Reach::Look);
    let in_group = |pid: &u32| Summary::of(Tid(*pid)).is_ok_and(|it| it.group.0 == id as u32);
    if !is_group {
        return require_reach(call, id, Reach::Look);
    }
    let members = Programs::of_run().shielded().into_iter().filter(in_group);
    if members.into_iter().any(is_others) {
        return Err(Error::unsupported(SHIELDED, Errno::EPERM));
    }
    require_in_run(call, id)
}

fn require_in_run(call: &Call, id: i32) -> Result<()> {
    // In a PID namespace of the run's, an id can name nothing else.
    let is_inside = || {
        Ok::<_, Error>(
            call.caller.pid_namespace_depth()? > 0
                || call.caller.membership_of(Tid(id as u32))? == Membership::InRun,
        )
    };
    if id == 0 || id > 0 && is_inside()? {
        return Ok(());
    }
    Err(Error::unsupported(
        "its target is not a process of this run",
        Errno::EPERM,
    ))
}

/// `PR_SET_PTRACER`, by which LeakSanitizer and crash handlers name the process that will trace the
/// caller. That one may then do so even if the caller is the agent or a tool.
pub fn invite_tracer(call: &Call) -> Outcome {
    const REMEMBERED: usize = 64;
    let program = call.caller.program();
    if let [guest] = call.caller.threads_named(call.unsigned(1))?[..]
        && let Ok(summary) = Summary::of(guest)
    {
        let mut invited = program.invited.lock();
        invited.push_front((guest.0, summary.started));
        invited.truncate(REMEMBERED);
    }
    Ok(Reply::Continue)
}

/// A thread can have only one tracer, so guard lets go of the one that a debugger asks for.
pub fn ptrace(call: &Call) -> Outcome {
    let tracer = &call.pending.server.tracer;
    if call.int(0) == libc::PTRACE_TRACEME as i32 {
        let parent = Tid(call.caller.parent());
        // It would make guard the tracer in a way that nothing would resume.
        if call.caller.membership_of(parent) != Ok(Membership::InRun) {
            return Err(Errno::EPERM.into());
        }
        if !tracer.traces(call.caller.tid) {
            return Ok(Reply::Continue);
        }
        // Only a stopped thread can be let go. So this one leaves the call, and makes it again.
        tracer.debuggers.note(call.caller.tid, parent);
        tracer.note_untraced();
        call.pending.answer_then(ERESTARTNOINTR, Stopped::detach)?;
        return Ok(Reply::Sent);
    }
    require_reach(call, call.int(1).max(0), Reach::Enter)?;
    call.caller.will_wait();
    // The kernel refuses a thread of the caller's own process, which guard then keeps.
    for target in call
        .caller
        .threads_named(call.unsigned(1))?
        .into_iter()
        .filter(|&target| !call.caller.is_sibling(target))
    {
        let Some(hold) = tracer.hold(target) else {
            continue;
        };
        tracer.debuggers.note(target, call.caller.tid);
        tracer.note_untraced();
        hold.then(Stopped::detach);
        // It cannot stop while a call of its own waits for a verdict.
        while !tracer.wait_until_detached(target, Duration::from_millis(100)) {
            call.pending.check_alive()?;
        }
    }
    Ok(Reply::Continue)
}

pub fn set_affinity(call: &Call) -> Outcome {
    if call.caller.pid_namespace_depth()? > 0 || !call.caller.is_sibling(Tid(call.unsigned(0))) {
        call.pending.server.stop_pinning();
    }
    only_within_run::<0>(call)
}

/// `setpriority` and `ioprio_set`, whose first argument is `PROCESS`, or means a group or a user.
pub fn set_priority<const PROCESS: i32>(call: &Call) -> Outcome {
    let target = match (call.int(0).wrapping_sub(PROCESS), call.int(1)) {
        (1, 0) => match call
            .caller
            .membership_of(Summary::of(call.caller.tid)?.group)?
        {
            Membership::InRun => 0,
            _ => -1,
        },
        (0 | 1, id) => id.max(0),
        (2, _) => -1,
        // The kernel refuses it.
        _ => 0,
    };
    require_in_run(call, target).map(|()| Reply::Continue)
}

/// A file's owner gets `SIGIO`, or any signal that the caller picks, whenever the file is ready.
pub fn fcntl_set_owner(call: &Call) -> Outcome {
    if call.int(1) == libc::F_SETOWN {
        return require_owner(call, call.int(2).wrapping_abs().max(0), call.int(2) < 0)
            .map(|()| Reply::Continue);
    }
    let bytes: [u8; 8] = call.memory.read_array(call.arg(2))?;
    let [kind, id] = std::array::from_fn(|index| i32::from_ne_bytes(bytes.as_chunks().0[index]));
    set_owner(call, kind, id)
}

/// The same by `FIOSETOWN` or `SIOCSPGRP`.
pub fn ioctl_set_owner(call: &Call) -> Outcome {
    const PROCESS: i32 = 1;
    let id = i32::from_ne_bytes(call.memory.read_array(call.arg(2))?);
    set_owner(
        call,
        if id < 0 { GROUP } else { PROCESS },
        id.saturating_abs(),
    )
}

fn set_owner(call: &Call, kind: i32, id: i32) -> Outcome {
    // The id in memory can change, but in a PID namespace only to that of another process in it.
    if call.caller.pid_namespace_depth()? > 0 {
        return Ok(Reply::Continue);
    }
    require_owner(call, id.max(0), kind == GROUP)?;
    if !call.features.pidfd_getfd {
        // Landlock keeps the signal within the run, whatever the id in memory is by now.
        if call.features.landlock.has_scopes() {
            return Ok(Reply::Continue);
        }
        return Err(Error::unsupported(
            "without pidfd_getfd, only F_SETOWN can be judged",
            Errno::EPERM,
        ));
    }
    let file = call.caller.duplicate(call.int(0))?;
    call.caller
        .with_rights(|| process::set_signal_owner(file.as_fd(), kind, id))?;
    Ok(Reply::DONE)
}

pub fn clone(call: &Call) -> Outcome {
    if call.int(0) & libc::CLONE_UNTRACED != 0 {
        call.pending.server.tracer.note_untraced();
    }
    if call.int(0) & (libc::CLONE_FILES | libc::CLONE_THREAD) == libc::CLONE_FILES {
        call.caller.callers.processes.note_shared_table();
    }
    unshare(call)
}

pub fn unshare(call: &Call) -> Outcome {
    if call.int(0) & libc::CLONE_NEWNS != 0 {
        return Err(Error::unsupported_as(
            "a new mount namespace",
            NO_MOUNTS,
            Errno::EPERM,
        ));
    }
    // Without mounts, every path means in the new namespaces what it meant before.
    if call.int(0) & libc::CLONE_NEWUSER != 0 {
        call.caller.callers.identities.note_namespace();
    }
    Ok(Reply::Continue)
}

pub fn mount(_: &Call) -> Outcome {
    Err(Error::unsupported(NO_MOUNTS, Errno::EPERM))
}
