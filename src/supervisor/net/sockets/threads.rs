//! Lets a send through where guard has neither a copy of the socket nor Landlock.
//!
//! 1. Guard stops the other threads of the process, so that none can put another socket behind the
//!    descriptor.
//! 2. It checks that the descriptor is still the socket that it looked at.
//! 3. It lets the call through, and waits until the kernel has looked the descriptor up.
//! 4. The other threads go on.

use std::time::Duration;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::{Holder, SocketId};
use crate::request::Caller;
use crate::supervisor::call::Call;
use crate::supervisor::serve::{Error, Outcome, Reply};
use crate::supervisor::trace::Hold;
use crate::sys::backoff::wait_until;
use crate::sys::ids::Tid;
use crate::sys::notify::Wake;
use crate::sys::procfs::{self, Fields};

const PATIENCE: Duration = Duration::from_secs(5);
/// A thread that has run this many nanoseconds since its call was let through is long past the
/// lookup.
const LONG_PAST: u64 = 500_000;
/// Calls that can still change a descriptor, or start a thread, after they have slept.
const UNSETTLING: [&str; 7] = [
    "close",
    "close_range",
    "dup2",
    "dup3",
    "clone",
    "execve",
    "execveat",
];
const LET_THROUGH: [&str; 4] = ["sendto", "sendmsg", "sendmmsg", "connect"];

/// The letter for a thread's state, or `X` if it has ended.
fn state(thread: Tid) -> char {
    Fields::status(thread)
        .ok()
        .and_then(|status| status.text("State").ok()?.chars().next())
        .unwrap_or('X')
}

/// Whether a thread sleeps in the kernel, and not in one of `calls`.
fn sleeps_outside(thread: Tid, calls: &[&str]) -> bool {
    let text =
        String::from_utf8(procfs::read(thread, "syscall").unwrap_or_default()).unwrap_or_default();
    let number = text
        .split(' ')
        .next()
        .and_then(|number| number.parse::<isize>().ok());
    number.is_some_and(|number| {
        syscalls::Sysno::new(number as usize).is_none_or(|call| !calls.contains(&call.name()))
    })
}

/// Waits until the kernel has looked up the descriptor of the call that `thread` was last let
/// through with.
pub fn wait_until_begun(thread: Tid) -> bool {
    let run_time = || {
        String::from_utf8(procfs::read(thread, "schedstat").ok()?)
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    let mut before = None;
    wait_until(PATIENCE, || {
        !['R', 'D'].contains(&state(thread))
            || sleeps_outside(thread, &LET_THROUGH)
            || run_time()
                .is_some_and(|now| now.saturating_sub(*before.get_or_insert(now)) > LONG_PAST)
    })
}

/// Lets the call through while its descriptor is sure to be the socket `expected`.
pub fn let_through_alone(call: &Call, expected: SocketId, flags: i32) -> Outcome {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    call.caller.will_wait();
    let _turn = ONE_AT_A_TIME.lock();
    call.pending.check_alive()?;
    let (thread, fd) = (call.caller.tid, call.int(0));
    let Some(_others) = halt_other_threads(call) else {
        let reason = "guard cannot keep the other threads from swapping the socket, as under a debugger; that needs \
            pidfd_getfd (docker run --cap-add SYS_PTRACE)";
        return Err(Error::unsupported(reason, Errno::EACCES));
    };
    let info = Fields::of_descriptor(thread, fd)?;
    if (Holder { thread, fd }).socket() != Some(expected) {
        return Err(Errno::EBADF.into());
    }
    let returns_at_once =
        flags & libc::MSG_DONTWAIT != 0 || info.number("flags", 8)? as i32 & libc::O_NONBLOCK != 0;
    let own = call
        .pending
        .server
        .tracer
        .hold(thread)
        .filter(|_| returns_at_once);
    call.pending.resume_on(Wake::Here)?;
    // Then it stops as it returns, which is quick to see.
    own.iter().for_each(Hold::interrupt);
    while !wait_until_begun(thread) {}
    Ok(Reply::Sent)
}

/// They stand still until the holds are dropped.
fn halt_other_threads(call: &Call) -> Option<Vec<Hold>> {
    if call.caller.callers.processes.tables_are_shared() {
        return None;
    }
    let (mut seen, mut holds) = (vec![call.caller.tid], Vec::new());
    // A thread may start another before it stops.
    while let Some(thread) =
        procfs::threads(call.caller.process()).find(|thread| !seen.contains(thread))
    {
        seen.push(thread);
        let has_ended = || ['Z', 'X'].contains(&state(thread));
        // A new thread is traced from its first stop on.
        let mut hold = None;
        let is_held = wait_until(PATIENCE, || {
            hold = call.pending.server.tracer.hold(thread);
            hold.is_some() || has_ended()
        });
        hold.iter().for_each(Hold::interrupt);
        let stands_still = || {
            hold.as_ref().is_none_or(Hold::has_stopped)
                || sleeps_outside(thread, &UNSETTLING)
                || has_ended()
        };
        (is_held && wait_until(PATIENCE, stands_still)).then(|| holds.extend(hold))?;
    }
    Some(holds)
}
