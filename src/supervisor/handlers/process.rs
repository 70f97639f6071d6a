//! Calls that trace, read, limit or schedule another process. They work only within the run.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;

use crate::request::Caller;
use crate::supervisor::call::Call;
use crate::supervisor::process::Membership;
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::supervisor::trace::Stopped;
use crate::sys::ids::Tid;
use crate::sys::process;
use crate::sys::procfs::Summary;
use crate::sys::registers::ERESTARTNOINTR;

const NO_MOUNTS: &str = "guard could not tell which files a path names under a mount of the run's; switch this \
    program's own sandbox off, since guard stands in for it, or make the mount before guard starts";

/// A call whose argument `INDEX` is its target. The kernel refuses a negative one.
pub fn only_within_run<const INDEX: usize>(call: &Call) -> Outcome {
    require_in_run(call, call.int(INDEX).max(0)).map(|()| Reply::Continue)
}

/// Its target may be -1, which is every process on a CPU.
pub fn perf_event_open(call: &Call) -> Outcome {
    require_in_run(call, call.int(1)).map(|()| Reply::Continue)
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
        tracer.yield_to_debugger(call.caller.tid, parent);
        call.pending.answer_then(ERESTARTNOINTR, Stopped::detach)?;
        return Ok(Reply::Sent);
    }
    only_within_run::<1>(call)?;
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
        tracer.yield_to_debugger(target, call.caller.tid);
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
        return require_in_run(call, call.int(2).wrapping_abs().max(0)).map(|()| Reply::Continue);
    }
    let bytes: [u8; 8] = call.memory.read_array(call.arg(2))?;
    let [kind, id] = std::array::from_fn(|index| i32::from_ne_bytes(bytes.as_chunks().0[index]));
    set_owner(call, kind, id)
}

/// The same by `FIOSETOWN` or `SIOCSPGRP`.
pub fn ioctl_set_owner(call: &Call) -> Outcome {
    const PROCESS: i32 = 1;
    const GROUP: i32 = 2;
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
    require_in_run(call, id.max(0))?;
    if !call.features.pidfd_getfd {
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
