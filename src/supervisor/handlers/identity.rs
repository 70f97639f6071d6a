//! Calls by which a thread may change its rights or its umask. Guard takes note, and the kernel does the rest.

use nix::errno::Errno;

use crate::supervisor::call::Call;
use crate::supervisor::serve::{Error, Outcome, Reply};
use crate::sys::credentials::{CAP_SYS_PTRACE, Identity};

const NEEDS_PTRACE: &str = "guard needs the capability CAP_SYS_PTRACE to serve another user's process (docker run \
    --cap-add SYS_PTRACE); or have the program stay as it is (apt-get -o APT::Sandbox::User=root)";

/// `capset`, `setgroups`, `chroot` and the like.
pub fn note_change(call: &Call) -> Outcome {
    call.caller.callers.identities.note_divergence();
    Ok(Reply::Continue)
}

pub fn umask(call: &Call) -> Outcome {
    let umasks = &call.caller.callers.umasks;
    umasks.will_set(call.caller.tid, call.unsigned(0));
    Ok(Reply::Continue)
}

/// A call that sets `COUNT` user ids.
pub fn note_user_ids<const COUNT: usize>(call: &Call) -> Outcome {
    note_ids(call, COUNT, |own| own.user)
}

/// A call that sets `COUNT` group ids.
pub fn note_group_ids<const COUNT: usize>(call: &Call) -> Outcome {
    note_ids(call, COUNT, |own| own.group)
}

/// `make` sets its ids to what they are for every command, and that should not slow the run down.
fn note_ids(call: &Call, count: usize, ids: fn(&Identity) -> [u32; 4]) -> Outcome {
    let identities = &call.caller.callers.identities;
    let own = identities.own.as_ref().map(ids);
    let keeps = |id: u32| id == u32::MAX || own == Some([id; 4]);
    if (0..count).all(|index| keeps(call.unsigned(index))) {
        return Ok(Reply::Continue);
    }
    // Every later call of the process would fail, with no way to tell it why.
    if identities.held.permitted & CAP_SYS_PTRACE == 0 && !call.caller.is_in_user_namespace()? {
        return Err(Error::unsupported_as(
            "a change of user or group",
            NEEDS_PTRACE,
            Errno::EPERM,
        ));
    }
    note_change(call)
}
