//! Writes a denial's line to the caller's stderr, so that a model learns why and stops retrying. A stderr that is full
//! or has no reader gets no line: the caller must neither hang nor die of it.

use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::supervisor::call::{Call, Outcome, Reply};
use crate::sys::memory;
use crate::sys::ptrace::{Stop, Tracee};

pub fn fail_with_line(call: &Call, errno: Errno, line: &[u8]) -> nix::Result<()> {
    let answer = || call.answer(Err(errno));
    if call.supervisor.features.pidfd_getfd {
        if let Ok(stderr) = call.duplicate(libc::STDERR_FILENO)
            && poll(
                &mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)],
                PollTimeout::ZERO,
            ) == Ok(1)
        {
            let _ = call.blocking(|| call.as_caller(|| nix::unistd::write(&stderr, line)));
        }
        return answer();
    }
    // Reopening it through /proc would fail for a socket and lose a file's offset, so the caller writes.
    let Ok(mut tracee) = call.seize() else {
        return answer();
    };
    have_written(call, &mut tracee, errno, line)
}

/// Ends a caller whose exec was refused as a shell ends that cannot run its command. Agents drop the stderr of a
/// process that they could not start, and show the model that of one that failed.
pub fn end_with_line(call: &Call, errno: Errno) -> Outcome {
    const CANNOT_RUN: u64 = 126;
    let mut tracee = call.seize().map_err(|_| errno)?;
    if have_written(
        call,
        &mut tracee,
        errno,
        call.denial_line.take().unwrap_or_default().as_bytes(),
    )
    .is_ok()
    {
        let _ = tracee.make_call(libc::SYS_exit_group, [CANNOT_RUN, 0, 0, 0]);
    }
    Ok(Reply::Sent)
}

fn have_written(call: &Call, tracee: &mut Tracee, errno: Errno, line: &[u8]) -> nix::Result<()> {
    call.step_aside();
    call.answer(Err(errno))?;
    if tracee.wait() == Stop::Returning && has_room(tracee)? {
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
