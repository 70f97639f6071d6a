//! Guard's own messages.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::escape::show;

const PATIENCE: Duration = Duration::from_secs(2);
static IS_LIMITED: AtomicBool = AtomicBool::new(false);
/// The last wait for room ran out, so the next message does not wait again.
static IS_STALLED: AtomicBool = AtomicBool::new(false);

/// From now on, what a stalled stderr does not take is dropped. A run needs this, since it catches
/// signals and so none ends a wait. Other commands wait for a pager as long as it takes.
pub fn limit_waits() {
    IS_LIMITED.store(true, Relaxed);
}

/// Writes a message of guard's to stderr.
pub fn tell(message: impl ToString) {
    // Each line gets the prefix, since the message may quote text that holds a line break.
    let lines: String = message
        .to_string()
        .lines()
        .map(|line| format!("guard: {}\n", show(line)))
        .collect();
    write(lines.as_bytes());
}

/// Writes `bytes` as they are. A closed stderr is no reason to stop.
pub fn write(mut bytes: &[u8]) {
    let (pipe, stderr) = (own_pipe(), std::io::stderr());
    let fd = pipe.as_ref().map_or(stderr.as_fd(), AsFd::as_fd);
    let deadline = Instant::now() + PATIENCE * u32::from(!IS_STALLED.load(Relaxed));
    while !bytes.is_empty() {
        let left = deadline.saturating_duration_since(Instant::now());
        let timeout = IS_LIMITED.load(Relaxed).then_some(left.into());
        let ready = ppoll(&mut [PollFd::new(fd, PollFlags::POLLOUT)], timeout, None);
        IS_STALLED.store(ready == Ok(0), Relaxed);
        if ready == Ok(0) {
            return;
        }
        // A pipe that is ready takes this much without blocking.
        let piece = &bytes[..bytes.len().min(libc::PIPE_BUF)];
        match ready.and_then(|_| nix::unistd::write(fd, piece)) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            Err(_) => return,
        }
    }
}

/// The agent can fill a pipe between guard's `poll` and its `write`. Opened anew, the pipe is
/// non-blocking for guard alone.
fn own_pipe() -> Option<File> {
    const PATH: &str = "/proc/self/fd/2";
    fs::metadata(PATH)
        .ok()
        .filter(|it| it.file_type().is_fifo())?;
    File::options()
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(PATH)
        .ok()
}
