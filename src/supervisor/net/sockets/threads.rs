//! Stopping the threads of a process, and knowing that the kernel has begun a thread's call.

use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::supervisor::call::Call;
use crate::supervisor::trace::Hold;
use crate::sys::backoff::wait_until;
use crate::sys::ids::{Pid, Tid};
use crate::sys::procfs::{self, Fields};

/// How long a thread may take to stop.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Most threads sleep or make another call within this time, and need not be stopped.
const GRACE: Duration = Duration::from_millis(1);
/// Calls that can still change a descriptor, or start a thread, after they have slept.
const CHANGE_DESCRIPTORS: [&str; 7] = [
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

/// Waits for proof that the kernel has looked up the descriptor of the call that `thread` was let
/// through with. False if none came.
///
/// The answer made the thread runnable, and on its way to that lookup it can only wait for a lock
/// (state `D`). So it is past the lookup once it is in any other state, sleeps in another call, or
/// `has_called_again`. A thread that runs on is made to stop, which it does only as it leaves the
/// call.
pub fn wait_until_begun(call: &Call, thread: Tid, has_called_again: impl Fn() -> bool) -> bool {
    let has_begun = || {
        has_called_again()
            || !['R', 'D'].contains(&state(thread))
            || sleeps_outside(thread, &LET_THROUGH)
    };
    if wait_until(GRACE, has_begun) {
        return true;
    }
    call.pending.will_block();
    let hold = call.pending.server.tracer.hold(thread);
    hold.iter().for_each(Hold::interrupt);
    wait_until(PATIENCE, has_begun)
}

/// Stops the caller's other threads, until the holds are dropped. `None` if that cannot be done.
pub fn stop_others(call: &Call) -> Option<Vec<Hold>> {
    if call.caller.callers.processes.tables_are_shared() {
        return None;
    }
    let (mut seen, mut holds) = (FxHashSet::from_iter([call.caller.tid]), Vec::new());
    // A thread may start another before it stops, so this goes on until no new one shows.
    loop {
        let start = holds.len();
        let threads: Vec<_> = procfs::threads(call.caller.process())
            .filter(|&thread| seen.insert(thread))
            .collect();
        if threads.is_empty() {
            return Some(holds);
        }
        for thread in threads {
            holds.extend(interrupt(call, thread)?);
        }
        // One that sleeps will stop before it runs any code of its own.
        let stands_still = |hold: &Hold| {
            hold.has_stopped()
                || sleeps_outside(hold.tid, &CHANGE_DESCRIPTORS)
                || has_ended(hold.tid)
        };
        if !holds[start..]
            .iter()
            .all(|hold| wait_until(PATIENCE, || stands_still(hold)))
        {
            return None;
        }
    }
}

/// Tells a thread to stop. There is no hold if it has ended, and no result if a debugger has it.
fn interrupt(call: &Call, thread: Tid) -> Option<Option<Hold>> {
    let tracer = &call.pending.server.tracer;
    let mut hold = None;
    // The tracer learns of a new thread at its first stop.
    wait_until(PATIENCE, || {
        hold = tracer.hold(thread);
        hold.is_some() || has_ended(thread) || !is_traced_by_guard(thread)
    });
    hold.iter().for_each(Hold::interrupt);
    (hold.is_some() || has_ended(thread)).then_some(hold)
}

fn has_ended(thread: Tid) -> bool {
    ['Z', 'X'].contains(&state(thread))
}

fn is_traced_by_guard(thread: Tid) -> bool {
    let tracer = Fields::status(thread).and_then(|status| status.number("TracerPid", 10));
    tracer.is_ok_and(|tracer| procfs::stat_entry(Pid::own(), format_args!("task/{tracer}")).is_ok())
}
