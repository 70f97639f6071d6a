//! The ptrace requests that guard makes. The kernel takes them only from the thread that seized,
//! and all but [`seize`] and [`interrupt`] only while the tracee is stopped.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;

use super::ids::Tid;
use super::registers::{Registers, Syscall};

const PTRACE_GETSIGMASK: i32 = 0x420a;
const PTRACE_SETSIGMASK: i32 = 0x420b;
const PTRACE_GET_SYSCALL_INFO: i32 = 0x420e;

/// Why a tracee has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is about to get this signal.
    Signal(i32),
    /// Its process has been stopped, as by Ctrl-Z.
    Group,
    /// It is new, was interrupted by its tracer, or its process has been continued.
    Trap,
    /// It has made a process or a thread, and is still in that call.
    Fork,
    /// Its exec has succeeded, and the new program has not run yet.
    Exec,
    /// It enters or leaves a syscall, after [`step`].
    Syscall,
    /// It is ending, and will run no more code. A thread that is killed in another stop comes to this
    /// one, where requests work again.
    Exit,
}

impl Stop {
    /// `status` is the signal, and above it the event.
    pub fn from_status(status: i32) -> Self {
        match (status >> 8, status & 0xff) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exit,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Trap,
            (libc::PTRACE_EVENT_STOP, _) => Self::Group,
            _ => Self::Fork,
        }
    }

    /// The signal to go on with, or 0.
    pub fn signal(self) -> i32 {
        if let Self::Signal(signal) = self {
            signal
        } else {
            0
        }
    }
}

fn request(request: impl Into<i64>, tid: Tid, address: usize, data: usize) -> nix::Result<()> {
    // SAFETY: callers pass a pointer only with a request that uses it, and for as many bytes as
    // that takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request.into(), tid.0, address, data) })
        .map(drop)
}

/// Traces a thread and all that it starts, without stopping it. They die if the tracer does.
pub fn seize(tid: Tid) -> nix::Result<()> {
    let children = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    let events = children | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT;
    let options = events | libc::PTRACE_O_EXITKILL | libc::PTRACE_O_TRACESYSGOOD;
    request(libc::PTRACE_SEIZE, tid, 0, options as usize)
}

/// Has a thread stop before it runs any more code of its own.
pub fn interrupt(tid: Tid) -> nix::Result<()> {
    request(libc::PTRACE_INTERRUPT, tid, 0, 0)
}

pub fn resume(tid: Tid, signal: i32) -> nix::Result<()> {
    request(libc::PTRACE_CONT, tid, 0, signal as usize)
}

/// Resumes a thread until it next enters or leaves a syscall.
pub fn step(tid: Tid, signal: i32) -> nix::Result<()> {
    request(libc::PTRACE_SYSCALL, tid, 0, signal as usize)
}

/// Leaves a thread in its group stop, from which `SIGCONT` wakes it as if it were not traced.
pub fn listen(tid: Tid) -> nix::Result<()> {
    request(libc::PTRACE_LISTEN, tid, 0, 0)
}

pub fn detach(tid: Tid, signal: i32) -> nix::Result<()> {
    request(libc::PTRACE_DETACH, tid, 0, signal as usize)
}

/// At a [`Stop::Fork`] the new thread, and at a [`Stop::Exec`] the id that the thread had before.
pub fn other_thread(tid: Tid) -> nix::Result<Tid> {
    let message = event_message(tid)?;
    // If the thread has been killed meanwhile, the message may be that of its end.
    is_alive(tid)
        .then_some(Tid(message as u32))
        .ok_or(Errno::ESRCH)
}

/// At a [`Stop::Exit`]: how the thread ends.
pub fn exit_status(tid: Tid) -> nix::Result<ExitStatus> {
    Ok(ExitStatus::from_raw(event_message(tid)? as i32))
}

fn event_message(tid: Tid) -> nix::Result<u64> {
    let mut message = 0u64;
    request(libc::PTRACE_GETEVENTMSG, tid, 0, &raw mut message as usize)?;
    Ok(message)
}

/// For a thread that was in a stop: false if it has been killed since.
pub fn is_alive(tid: Tid) -> bool {
    const EXITING: i32 = libc::SIGTRAP | libc::PTRACE_EVENT_EXIT << 8;
    signal_code(tid).is_ok_and(|code| code != EXITING)
}

/// Whether the kernel raised the signal of a [`Stop::Signal`], and no process sent it.
pub fn is_from_kernel(tid: Tid) -> nix::Result<bool> {
    Ok(signal_code(tid)? > 0)
}

fn signal_code(tid: Tid) -> nix::Result<i32> {
    // A `siginfo_t`, whose third field is its code.
    let mut info = [0i32; 32];
    request(libc::PTRACE_GETSIGINFO, tid, 0, &raw mut info as usize)?;
    Ok(info[2])
}

/// At a [`Stop::Syscall`]: the call that the thread is entering, or `None` if it is leaving one.
pub fn entering(tid: Tid) -> nix::Result<Option<Syscall>> {
    // A `struct ptrace_syscall_info`. Its first byte is the kind of stop, and the call's number and
    // arguments follow three words.
    const ENTRY: u8 = 1;
    let mut info = [0u64; 11];
    let size = size_of_val(&info);
    request(PTRACE_GET_SYSCALL_INFO, tid, size, &raw mut info as usize)?;
    let is_entry = info[0].to_ne_bytes()[0] == ENTRY;
    Ok(is_entry.then(|| Syscall::new(info[3] as i64, &info[4..10])))
}

pub fn blocked_signals(tid: Tid) -> nix::Result<u64> {
    let mut mask = 0u64;
    request(
        PTRACE_GETSIGMASK,
        tid,
        size_of::<u64>(),
        &raw mut mask as usize,
    )?;
    Ok(mask)
}

pub fn block_signals(tid: Tid, mask: u64) -> nix::Result<()> {
    request(
        PTRACE_SETSIGMASK,
        tid,
        size_of::<u64>(),
        &raw const mask as usize,
    )
}

pub fn registers(tid: Tid) -> nix::Result<Registers> {
    // SAFETY: the registers are plain numbers.
    let mut registers = Registers(unsafe { std::mem::zeroed() });
    transfer(libc::PTRACE_GETREGSET, tid, &mut registers).map(|()| registers)
}

pub fn set_registers(tid: Tid, mut registers: Registers) -> nix::Result<()> {
    transfer(libc::PTRACE_SETREGSET, tid, &mut registers)
}

fn transfer(direction: impl Into<i64>, tid: Tid, registers: &mut Registers) -> nix::Result<()> {
    let mut vector = libc::iovec {
        iov_base: (&raw mut registers.0).cast(),
        iov_len: size_of_val(&registers.0),
    };
    request(
        direction,
        tid,
        libc::NT_PRSTATUS as usize,
        &raw mut vector as usize,
    )
}
