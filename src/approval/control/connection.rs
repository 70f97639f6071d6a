//! One client of the control socket. It never blocks, and holds no more than one response for a
//! client that is slow.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::poll::PollFlags;

use super::protocol::{self, Reply};
use crate::approval::history::Pause;

const MAX_LINE: usize = 64 << 10;

pub struct Connection {
    stream: UnixStream,
    pub pid: u32,
    /// For a client that watches, the ids of the questions that it knows of.
    pub watching: Option<Vec<String>>,
    /// For a client that is rewinding the run.
    pub pause: Option<Pause>,
    received: Vec<u8>,
    outbox: VecDeque<Arc<str>>,
    /// How much of the first line in the outbox has gone.
    sent: usize,
    has_stopped_sending: bool,
    is_broken: bool,
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        let admission = super::access::admit(&stream);
        let mut connection = Self {
            is_broken: stream.set_nonblocking(true).is_err(),
            stream,
            pid: admission.unwrap_or(0),
            watching: None,
            pause: None,
            received: Vec::new(),
            outbox: VecDeque::new(),
            sent: 0,
            has_stopped_sending: false,
        };
        if let Err(reason) = admission {
            connection.dismiss(reason);
        }
        connection
    }

    pub fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        let wanted = match (self.is_idle(), self.has_stopped_sending) {
            (false, _) => PollFlags::POLLOUT,
            (true, false) => PollFlags::POLLIN,
            (true, true) => PollFlags::empty(),
        };
        (self.stream.as_fd(), wanted)
    }

    /// Acts on what `poll` reported.
    pub fn advance(&mut self, events: PollFlags) {
        if events.contains(PollFlags::POLLIN) && !self.has_stopped_sending {
            self.receive();
        } else if events.intersects(PollFlags::POLLHUP | PollFlags::POLLERR) {
            self.is_broken = true;
        }
        self.flush();
    }

    fn receive(&mut self) {
        let mut chunk = [0; 4096];
        match self.stream.read(&mut chunk) {
            Ok(0) => {
                // The last line needs no line break.
                self.received.push(b'\n');
                self.has_stopped_sending = true;
            }
            Ok(length) => self.received.extend(&chunk[..length]),
            Err(error) => self.is_broken = !is_transient(&error),
        }
        if self.received.len() > MAX_LINE {
            self.dismiss("a line is longer than 64 KiB");
        }
    }

    /// The next line that is not blank, once the response to the one before has gone.
    pub fn next_line(&mut self) -> Option<Vec<u8>> {
        while self.is_idle() {
            let end = memchr::memchr(b'\n', &self.received)?;
            let line: Vec<_> = self.received.drain(..=end).collect();
            if !line.trim_ascii().is_empty() {
                return Some(line);
            }
        }
        None
    }

    pub fn send(&mut self, lines: impl IntoIterator<Item = Arc<str>>) {
        self.outbox.extend(lines);
        self.flush();
    }

    fn flush(&mut self) {
        while let Some(line) = self.outbox.front() {
            match self.stream.write(&line.as_bytes()[self.sent..]) {
                Ok(length) if self.sent + length < line.len() => self.sent += length,
                Ok(_) => (_, self.sent) = (self.outbox.pop_front(), 0),
                Err(error) => return self.is_broken |= !is_transient(&error),
            }
        }
    }

    fn dismiss(&mut self, reason: &str) {
        (self.received, self.watching, self.has_stopped_sending) = (Vec::new(), None, true);
        self.send([protocol::line(&Reply::from(Err(reason.to_owned())))]);
    }

    /// Whether it has been sent all that there was for it.
    pub fn is_idle(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn is_over(&self) -> bool {
        self.is_broken || (self.has_stopped_sending && self.is_idle() && self.watching.is_none())
    }
}

fn is_transient(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
