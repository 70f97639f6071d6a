//! Writes a denial's line to the caller's stderr, so that a model learns why and stops retrying. A
//! stderr that is full or has no reader gets no line: the caller must neither hang nor die of it.

use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::thread::Thread;
use crate::debug::OrLog;
use crate::session::Denial;
use crate::supervisor::serve::Result;
use crate::sys::memory;
use crate::sys::ptrace::{Stop, Tracee};

/// The status of a shell that cannot run its command.
const CANNOT_RUN: u64 = 126;

/// Fails the call of `thread`, and tells it why.
pub fn deny(thread: &Thread, denial: &Denial) -> Result<()> {
    let line = denial.line.as_deref().unwrap_or_default().as_bytes();
    let fail = || Ok(thread.pending.answer(-(denial.errno as i64))?);
    if !denial.ends_process {
        if line.is_empty() {
            return fail();
        }
        if thread.callers.features.pidfd_getfd {
            write_for(thread, line).or_log();
            return fail();
        }
    }
    // Reopening stderr through /proc would fail for a socket and lose a file's offset. So the
    // thread is stopped as it returns, and makes the write itself.
    let Ok(mut tracee) = thread.seize() else {
        return fail();
    };
    thread.pending.will_wait();
    fail()?;
    if tracee.wait() == Stop::Returning && has_room(&mut tracee)? {
        tracee.make_call(
            libc::SYS_write,
            [
                libc::STDERR_FILENO as u64,
                tracee.push(line)?,
                line.len() as u64,
                0,
            ],
        )?;
    }
    if denial.ends_process {
        tracee
            .make_call(libc::SYS_exit_group, [CANNOT_RUN, 0, 0, 0])
            .or_log();
    }
    Ok(())
}

fn write_for(thread: &Thread, line: &[u8]) -> Result<()> {
    let stderr = thread.duplicate(libc::STDERR_FILENO)?;
    if poll(
        &mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)],
        PollTimeout::ZERO,
    )? == 1
    {
        thread.blocking(|| nix::unistd::write(&stderr, line))?;
    }
    Ok(())
}

fn has_room(tracee: &mut Tracee) -> nix::Result<bool> {
    let wanted = libc::POLLOUT.to_ne_bytes();
    // A `struct pollfd`, then a `struct timespec` of zero.
    let arguments = tracee.push(
        &[
            &libc::STDERR_FILENO.to_ne_bytes()[..],
            &wanted,
            &[0; 2],
            &[0; 16],
        ]
        .concat(),
    )?;
    tracee.make_call(libc::SYS_ppoll, [arguments, 1, arguments + 8, 0])?;
    let mut events = [0; 2];
    memory::read(tracee.tid, arguments + 6, &mut events).map(|()| events == wanted)
}
