//! Keeps signals from doing to a call what they would not do without guard.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::stopped::Stopped;
use crate::sys::dispositions::{Dispositions, set_of};
use crate::sys::ids::Tid;
use crate::sys::procfs::{self, Fields};
use crate::sys::registers::{ERESTARTNOHAND, Syscall};
use crate::sys::{memory, process, ptrace};

const EINTR: i64 = -(libc::EINTR as i64);

/// Says whether the filter traps a call.
pub type Traps = Box<dyn Fn(&Syscall) -> bool + Send + Sync>;

/// What is known about a thread's wait from before its present stop.
#[derive(Default)]
pub struct Earlier {
    /// When an `epoll_wait` that was just interrupted should time out.
    pub deadline: Option<Instant>,
    /// The socket of the last `connect` that guard let the kernel make, as `/proc` names it.
    pub connecting: Option<OsString>,
}

pub fn socket_of(tid: Tid, call: &Syscall) -> Option<OsString> {
    procfs::read_link(tid, format_args!("fd/{}", call.args[0] as i32)).ok()
}

/// Looks at a thread that is about to get `signal`; 0 if it has stopped only for its tracer.
pub fn before_delivery(thread: &mut Stopped, signal: i32, traps: &Traps, earlier: &mut Earlier) {
    let earlier_deadline = earlier.deadline.take();
    if is_fault_of_init(thread.tid, signal) {
        // The kernel does not let a fault end the first process of a PID namespace while it is
        // traced, so it would fault for ever.
        return thread.detach();
    }
    if let Some(call) = thread.registers.interrupted(thread.tid).filter(traps) {
        // A socket connects once, so one that the kernel has begun to connect has blocked.
        if call.number == libc::SYS_connect
            && earlier.connecting.is_some()
            && earlier.connecting == socket_of(thread.tid, &call)
        {
            thread.leave_interrupted();
        } else if ![0, libc::SIGSTOP].contains(&signal) {
            // For those two no handler runs, and the kernel restarts the call by itself.
            restart_unless_blocked(thread, call);
        }
        return;
    }
    // The kernel drops a signal that a process ignores, unless the process is traced. Then the
    // signal wakes a call that would have slept on. Most calls go on by themselves afterwards, and
    // guard sees to the rest.
    let Some((call, result)) = thread.registers.returning() else {
        return;
    };
    if result == EINTR && call.number != libc::SYS_close && is_ignored(thread.tid, signal) {
        earlier.deadline = wait_on(thread, call, earlier_deadline);
    } else if result > 0
        && let Some(rest) = Transfer::rest_of(thread.tid, call, result)
        && is_ignored(thread.tid, signal)
    {
        rest.go_on(thread, result);
    }
}

fn is_fault_of_init(tid: Tid, signal: i32) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&signal)
        && Dispositions::of(tid).is_ok_and(|all| all.is_init && all.caught & set_of(signal) == 0)
        && ptrace::is_from_kernel(tid) == Ok(true)
}

fn is_ignored(tid: Tid, signal: i32) -> bool {
    match signal {
        0 => true,
        // The call has raised these itself, and would do so again.
        libc::SIGPIPE | libc::SIGXFSZ => false,
        _ => Dispositions::of(tid).is_ok_and(|all| all.ignored & set_of(signal) != 0),
    }
}

/// Guard has not carried out a trapped call that shows as interrupted. Most such calls were still
/// on their way to it. But guard lets the kernel make sends and receives, which can really block,
/// and the registers look the same. So the socket decides. If the call would block now, a signal
/// could have interrupted it natively. If it would not, the signal could have come just before it.
fn restart_unless_blocked(thread: &mut Stopped, call: Syscall) {
    let (events, flags) = match call.number {
        libc::SYS_recvfrom => (PollFlags::POLLIN, call.args[3]),
        libc::SYS_recvmsg => (PollFlags::POLLIN, call.args[2]),
        libc::SYS_sendto | libc::SYS_sendmmsg => (PollFlags::POLLOUT, call.args[3]),
        libc::SYS_sendmsg => (PollFlags::POLLOUT, call.args[2]),
        _ => return thread.restart(),
    };
    let fd = call.args[0] as i32;
    let file_flags = Fields::of_descriptor(thread.tid, fd).and_then(|info| info.number("flags", 8));
    let blocks = file_flags.is_ok_and(|flags| flags as i32 & libc::O_NONBLOCK == 0);
    if !blocks || flags as i32 & libc::MSG_DONTWAIT != 0 {
        return thread.restart();
    }
    let decide = |thread: &mut Stopped, is_ready| {
        if is_ready {
            thread.restart()
        } else {
            thread.leave_interrupted()
        }
    };
    match copy_descriptor(thread.tid, fd) {
        Ok(socket) => decide(
            thread,
            poll(
                &mut [PollFd::new(socket.as_fd(), events)],
                PollTimeout::ZERO,
            ) != Ok(0),
        ),
        Err(_) => thread.poll(fd, events.bits(), move |thread, found| {
            decide(thread, found != 0)
        }),
    }
}

fn copy_descriptor(tid: Tid, fd: i32) -> nix::Result<OwnedFd> {
    let pidfd = process::pidfd_open(tid, process::PIDFD_THREAD)
        .or_else(|_| process::pidfd_open(Fields::status(tid)?.pid()?, 0))?;
    process::pidfd_getfd(pidfd.as_fd(), fd)
}

/// Has a call that failed with `EINTR` wait again. Nothing tells how long it has waited, so its
/// timeout starts over. For `epoll_wait` it does so only once, and the deadline is returned.
fn wait_on(thread: &mut Stopped, mut call: Syscall, deadline: Option<Instant>) -> Option<Instant> {
    let name = syscalls::Sysno::new(call.number as usize).map(|call| call.name());
    let timeout = u32::try_from(call.args[3] as i32).ok();
    let Some(timeout) = timeout.filter(|_| matches!(name, Some("epoll_wait" | "epoll_pwait")))
    else {
        thread.set_result(ERESTARTNOHAND);
        return None;
    };
    let deadline =
        deadline.unwrap_or_else(|| Instant::now() + Duration::from_millis(timeout.into()));
    call.args[3] = deadline
        .saturating_duration_since(Instant::now())
        .as_micros()
        .div_ceil(1000) as u64;
    thread.call_interruptibly(call, Stopped::set_result);
    Some(deadline)
}

/// What is left of a blocking call that moves all its bytes or fails, and that came back early.
struct Transfer {
    /// A call for one piece, without its address and length.
    call: Syscall,
    /// The address and length of each piece, the next one last.
    pieces: Vec<[u64; 2]>,
}

impl Transfer {
    fn rest_of(tid: Tid, call: Syscall, done: i64) -> Option<Self> {
        let [fd, at, length, flags, ..] = call.args;
        let (call, mut pieces) = match call.number {
            libc::SYS_write | libc::SYS_sendto => (call, vec![[at, length]]),
            libc::SYS_recvfrom
                if flags as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL
                    && is_stream(tid, fd) =>
            {
                (call, vec![[at, length]])
            }
            libc::SYS_writev => (
                Syscall::new(libc::SYS_write, &[fd]),
                read_pairs(tid, at, length)?,
            ),
            libc::SYS_sendmsg => {
                // The second pair of a `struct msghdr` is its list of pieces.
                let [list, count] = *read_pairs(tid, at, 2)?.last()?;
                (
                    Syscall::new(libc::SYS_sendto, &[fd, 0, 0, length]),
                    read_pairs(tid, list, count)?,
                )
            }
            _ => return None,
        };
        let mut skipped = done as u64;
        for [at, length] in &mut pieces {
            let part = skipped.min(*length);
            (*at, *length, skipped) = (at.wrapping_add(part), *length - part, skipped - part);
        }
        pieces.retain(|[_, length]| *length > 0);
        pieces.reverse();
        (!pieces.is_empty()).then_some(Self { call, pieces })
    }

    fn go_on(mut self, thread: &mut Stopped, done: i64) {
        let Some([at, length]) = self.pieces.pop() else {
            return;
        };
        self.call.args[1..3].copy_from_slice(&[at, length]);
        thread.call_interruptibly(self.call, move |thread, count| {
            let done = done + count.max(0);
            thread.set_result(done);
            if count as u64 == length {
                self.go_on(thread, done);
            }
        });
    }
}

/// On other sockets a receive ends with its message, however much was asked for.
fn is_stream(tid: Tid, fd: u64) -> bool {
    let socket = procfs::open(tid, format_args!("fd/{}", fd as i32), libc::O_PATH);
    let name = socket.and_then(|socket| crate::sys::socket::protocol_name(&socket));
    name.is_ok_and(|name| name.starts_with("TCP") || name == "UNIX-STREAM")
}

fn read_pairs(tid: Tid, address: u64, count: u64) -> Option<Vec<[u64; 2]>> {
    let mut pairs = vec![[[0; 8]; 2]; count.min(libc::UIO_MAXIOV as u64) as usize];
    memory::read(tid, address, pairs.as_flattened_mut().as_flattened_mut()).ok()?;
    Some(
        pairs
            .into_iter()
            .map(|pair| pair.map(u64::from_ne_bytes))
            .collect(),
    )
}
