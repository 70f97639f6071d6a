//! Calls that trace, read, limit or schedule another process. They work only within the run.

use std::os::fd::AsFd;

use nix::errno::Errno;

use crate::request::Caller;
use crate::supervisor::call::Call;
use crate::supervisor::process::Membership;
use crate::supervisor::serve::{Error, Outcome, Reply, Result};
use crate::sys::ids::Tid;
use crate::sys::process;
use crate::sys::procfs::Summary;

/// A call whose argument `INDEX` is its target.
pub fn only_within_run<const INDEX: usize>(call: &Call) -> Outcome {
    require_in_run(call, call.int(INDEX)).map(|()| Reply::Continue)
}

fn require_in_run(call: &Call, id: i32) -> Result<()> {
    if id == 0 || id > 0 && call.caller.membership_of(Tid(id as u32))? == Membership::InRun {
        return Ok(());
    }
    Err(Error::unsupported(
        "its target is not a process of this run",
        Errno::EPERM,
    ))
}

pub fn ptrace(call: &Call) -> Outcome {
    if call.int(0) != libc::PTRACE_TRACEME as i32 {
        return only_within_run::<1>(call);
    }
    // It would make guard the tracer, which nothing would resume.
    match call.caller.membership_of(Tid(call.caller.parent())) {
        Ok(Membership::InRun) => Ok(Reply::Continue),
        _ => Err(Errno::EPERM.into()),
    }
}

pub fn set_affinity(call: &Call) -> Outcome {
    if !call.caller.is_sibling(Tid(call.unsigned(0))) {
        call.pending.server.stop_pinning();
    }
    only_within_run::<0>(call)
}

/// `setpriority` and `ioprio_set`, whose first argument is `PROCESS`, or means a group or a user.
pub fn set_priority<const PROCESS: i32>(call: &Call) -> Outcome {
    let target = match (call.int(0).wrapping_sub(PROCESS), call.int(1)) {
        (1, 0) => Summary::of(call.caller.tid)?.group.0 as i32,
        (0 | 1, id) => id,
        (2, _) => -1,
        _ => return Err(Errno::EINVAL.into()),
    };
    require_in_run(call, target).map(|()| Reply::Continue)
}

/// A file's owner gets `SIGIO`, or any signal that the caller picks, whenever the file is ready.
pub fn fcntl_set_owner(call: &Call) -> Outcome {
    if call.int(1) == libc::F_SETOWN {
        return require_in_run(call, call.int(2).saturating_abs()).map(|()| Reply::Continue);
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
    require_in_run(call, id)?;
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
    if call.int(0) & libc::CLONE_NEWUSER != 0 {
        return refuse_namespace(call);
    }
    call.caller.callers.processes.note_shared_table();
    Ok(Reply::Continue)
}

pub fn refuse_namespace(_: &Call) -> Outcome {
    Err(Error::unsupported_as(
        "a new user namespace",
        "guard could not judge the paths inside it",
        Errno::EPERM,
    ))
}
