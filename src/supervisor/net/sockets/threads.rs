//! Lets a send through where guard has neither a copy of the socket nor Landlock.
//!
//! 1. Guard stops the other threads of the process, so that none can put another socket behind the
//!    descriptor.
//! 2. It checks that the descriptor is still the socket that it looked at.
//! 3. It lets the call through, and waits until the kernel has looked the descriptor up.
//! 4. The other threads go on.

use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::{Holder, SocketId};
use crate::debug::OrLog;
use crate::request::Caller;
use crate::supervisor::call::Call;
use crate::supervisor::process::Processes;
use crate::supervisor::serve::{Error, Outcome, Reply};
use crate::sys::backoff::wait_until;
use crate::sys::ids::{Pid, Tid};
use crate::sys::notify::{CallId, Listener, Wake};
use crate::sys::procfs::{self, Fields};
use crate::sys::ptrace;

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
    let send = Waiting {
        processes: &call.caller.callers.processes,
        listener: &call.pending.server.pool.listener,
        call: call.pending.notification.id,
        pid: call.caller.process(),
        thread: call.caller.tid,
        fd: call.int(0),
    };
    // When a tracer ends, the kernel lets all its tracees go, wherever they are.
    let done = thread::scope(|scope| {
        let tracer = thread::Builder::new()
            .stack_size(256 << 10)
            .spawn_scoped(scope, || send.trace(expected, flags));
        tracer
            .ok()
            .and_then(|tracer| tracer.join().ok())
            .unwrap_or(Err(Errno::ENOBUFS))
    });
    match done {
        Err(Errno::EPERM) => {
            let reason = "guard cannot keep the other threads from swapping the socket, as under a debugger; that needs \
                pidfd_getfd (docker run --cap-add SYS_PTRACE)";
            Err(Error::unsupported(reason, Errno::EACCES))
        }
        done => Ok(done.map(|()| Reply::Sent)?),
    }
}

struct Waiting<'a> {
    processes: &'a Processes,
    listener: &'a Listener,
    call: CallId,
    pid: Pid,
    thread: Tid,
    fd: i32,
}

impl Waiting<'_> {
    fn trace(&self, expected: SocketId, flags: i32) -> nix::Result<()> {
        if !self.listener.is_waiting(self.call) || self.processes.tables_are_shared() {
            return Err(Errno::EPERM);
        }
        let mut halted = vec![self.thread];
        // A thread may start another before it stops.
        while let fresh = procfs::threads(self.pid)
            .filter(|thread| !halted.contains(thread))
            .collect::<Vec<_>>()
            && !fresh.is_empty()
        {
            // The last tracer may still be on its way out.
            let halt = |&thread: &Tid| {
                wait_until(PATIENCE, || {
                    ptrace::halt(thread).is_ok() || ['Z', 'X'].contains(&state(thread))
                })
            };
            let stands_still = |&thread: &Tid| {
                wait_until(PATIENCE, || {
                    sleeps_outside(thread, &UNSETTLING) || ['t', 'Z', 'X'].contains(&state(thread))
                })
            };
            if !(fresh.iter().all(halt) && fresh.iter().all(stands_still)) {
                return Err(Errno::EPERM);
            }
            halted.extend(fresh);
        }
        let info = Fields::of_descriptor(self.thread, self.fd)?;
        if (Holder {
            thread: self.thread,
            fd: self.fd,
        })
        .socket()
            != Some(expected)
        {
            return Err(Errno::EBADF);
        }
        // Then it stops as it returns, which is quick to see. A send that waits would be cut short
        // by that.
        if flags & libc::MSG_DONTWAIT != 0
            || info.number("flags", 8)? as i32 & libc::O_NONBLOCK != 0
        {
            ptrace::halt(self.thread).or_log();
        }
        self.listener.resume(self.call, Wake::Here)?;
        while !wait_until_begun(self.thread) {}
        Ok(())
    }
}
