//! The copy of a log that goes to a pipe, a socket or a terminal, whose reader may stall.
//!
//! Only a thread of its own writes to it, with no lock held. Whoever needs a record to be out
//! waits for that thread, and can give up.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::stat::fstat;
use parking_lot::{Condvar, Mutex};

use crate::debug::OrLog;
use crate::request::Caller;

/// With this many bytes unwritten, every recorded call waits for its record.
const BEHIND: usize = 64 << 10;
/// With this many, calls are refused. It bounds the memory that callers who gave up leave behind.
const FULL: usize = 16 << 20;
/// A reader that keeps up takes a record sooner than this, and the caller need not step aside.
const PROMPT: Duration = Duration::from_millis(5);
/// The kernel does not tell guard when a caller stops waiting, so guard asks this often.
const RECHECK: Duration = Duration::from_millis(100);
/// At the end of the run, a reader that takes nothing for this long is given up.
const STALLED: Duration = Duration::from_secs(5);

pub struct Stream {
    file: File,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<u8>,
    written: usize,
    /// Why the latest write failed. The thread tries again when the next record comes.
    error: Option<String>,
    is_writing: bool,
    has_thread: bool,
}

impl Stream {
    pub fn new(file: File) -> Arc<Self> {
        Arc::new(Self {
            file,
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Queues `bytes`, and never waits.
    pub fn push(self: &Arc<Self>, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        if !state.has_thread {
            let stream = self.clone();
            std::thread::Builder::new()
                .name("audit-stream".into())
                .spawn(move || stream.run())?;
            state.has_thread = true;
        }
        state.is_writing = true;
        self.changed.notify_all();
        state.check()?;
        if state.queue.len() > FULL {
            return Err(io::Error::other("its reader has stalled"));
        }
        state.queue.extend(bytes);
        Ok(bytes.len())
    }

    pub fn is_behind(&self) -> bool {
        let state = self.state.lock();
        state.queue.len() > BEHIND || state.error.is_some()
    }

    /// Waits until all that is queued now has been written, for as long as `caller` does.
    pub fn wait(&self, caller: &dyn Caller) -> io::Result<()> {
        let end = self.state.lock().end();
        if self.reaches(end, PROMPT)? {
            return Ok(());
        }
        caller.will_wait();
        while !self.reaches(end, RECHECK)? {
            if !caller.is_waiting() {
                return Err(io::Error::other(
                    "the caller ended while the log's reader was stalled",
                ));
            }
        }
        Ok(())
    }

    /// Waits until the queue is empty, for as long as the reader goes on reading.
    pub fn drain(&self) -> io::Result<()> {
        let end = self.state.lock().end();
        loop {
            let written = self.state.lock().written;
            if written >= end {
                return Ok(());
            }
            if !self.reaches(written + 1, STALLED)? {
                self.spare_stderr().or_log();
                return Err(io::Error::other(
                    "the reader of --audit has stalled; `guard log` has every record",
                ));
            }
        }
    }

    /// If stderr leads to the same stalled reader, guard's last messages would block it for ever.
    fn spare_stderr(&self) -> io::Result<()> {
        let own = fstat(&self.file)?;
        let stderr = fstat(io::stderr())?;
        if (own.st_dev, own.st_ino) == (stderr.st_dev, stderr.st_ino) {
            nix::unistd::dup2_stderr(File::create("/dev/null")?)?;
        }
        Ok(())
    }

    /// Whether `end` bytes have been written within `limit`.
    fn reaches(&self, end: usize, limit: Duration) -> io::Result<bool> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(
            &mut state,
            |state| state.written < end && state.error.is_none(),
            limit,
        );
        if state.written < end {
            state.check()?;
        }
        Ok(state.written >= end)
    }

    fn run(&self) {
        // Signals are for the main thread.
        SigSet::all().thread_block().or_log();
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| {
                !state.is_writing || state.queue.is_empty()
            });
            // A pipe takes this much in one piece, so whole lines are not mixed with others'
            // output.
            let mut chunk: Vec<_> = state.queue.iter().take(libc::PIPE_BUF).copied().collect();
            drop(state);
            chunk.truncate(memchr::memrchr(b'\n', &chunk).map_or(chunk.len(), |end| end + 1));
            let result = write_some(&self.file, &chunk);
            let mut state = self.state.lock();
            state.error = result.as_ref().err().map(ToString::to_string);
            state.is_writing = result.is_ok();
            let count = result.unwrap_or(0);
            state.queue.drain(..count);
            state.written += count;
            self.changed.notify_all();
        }
    }
}

impl State {
    fn end(&self) -> usize {
        self.written + self.queue.len()
    }

    fn check(&self) -> io::Result<()> {
        self.error
            .as_deref()
            .map_or(Ok(()), |error| Err(io::Error::other(error)))
    }
}

/// Writes at least one byte, however long that takes.
pub fn write_some(mut file: &File, bytes: &[u8]) -> io::Result<usize> {
    loop {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // The agent shares stderr, and may have made it non-blocking.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                poll(
                    &mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)],
                    PollTimeout::NONE,
                )
                .or_log();
            }
            result => return result,
        }
    }
}
