//! Writes a denial's line to the caller's stderr, so that a model learns why and stops retrying. A
//! stderr that is full or has no reader gets no line: the caller must neither hang nor die of it.

use super::thread::{Thread, write_for};
use crate::debug::OrLog;
use crate::request::Caller;
use crate::session::Denial;
use crate::supervisor::trace::Stopped;
use crate::sys::registers::Syscall;

/// Fails the call of `thread`, and tells it why.
pub fn deny(thread: &Thread, denial: Denial) -> nix::Result<()> {
    let Denial {
        errno,
        mut line,
        exit_status,
    } = denial;
    if let Some(line) = line.take_if(|_| thread.callers.features.pidfd_getfd) {
        write_for(thread, line.as_bytes()).or_log();
    }
    let result = -(errno as i64);
    if line.is_none() && exit_status.is_none() {
        return thread.pending.answer(result);
    }
    let finish = move |thread: &mut Stopped| {
        if let Some(status) = exit_status {
            thread.call(
                Syscall::new(libc::SYS_exit_group, &[status.into()]),
                |_, _| {},
            );
        }
    };
    // Reopening stderr through /proc would fail for a socket and lose a file's offset. So the
    // thread is stopped as it returns, and makes the write itself.
    thread
        .pending
        .answer_then(result, move |thread| match line {
            Some(line) => thread.write_to_stderr(line, finish),
            None => finish(thread),
        })
}

/// Tells `thread` something about a call that goes ahead, where guard can have its stderr.
pub fn remark(thread: &Thread, line: &str) {
    if thread.callers.features.pidfd_getfd {
        write_for(thread, line.as_bytes()).or_log();
    }
}

/// Writes `lines` to the stderr of a thread whose exec is yet to be judged. Returns true if that has
/// ended the call, which the thread then makes again.
pub fn tell_before_exec(thread: &Thread, lines: String) -> nix::Result<bool> {
    let pending = thread.pending;
    if thread.callers.features.pidfd_getfd || pending.server.tracer.adopt(thread.tid).is_err() {
        thread.tell(&lines);
        return Ok(false);
    }
    pending.answer_then(-i64::from(libc::EINTR), move |thread| {
        thread.write_to_stderr(lines, Stopped::restart)
    })?;
    Ok(true)
}
