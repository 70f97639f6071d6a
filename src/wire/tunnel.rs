//! Carries bytes both ways without reading them. An end of input is passed on as an end of input,
//! and any failure as a reset.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::coop;

use super::stream::AnyStream;
use super::tcp::{LINGER, Tcp};
use crate::debug::OrLog;

const READ_SIZE: usize = 64 << 10;
const PIPE_SIZE: usize = 512 << 10;
/// The kernel counts their size against the user. Further busy tunnels copy their bytes.
const MOST_PIPES: usize = 16;

thread_local! {
    /// All tunnels read into this, so one that is idle holds no buffer.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
}

pub async fn carry(client: AnyStream, server: AnyStream) -> io::Result<()> {
    resume(client, server, Direction::default()).await
}

/// The same, for a download that has begun.
pub(super) async fn resume(
    mut client: AnyStream,
    mut server: AnyStream,
    mut download: Direction,
) -> io::Result<()> {
    let mut upload = Direction::default();
    let result = poll_fn(|context| {
        let down = download.poll(context, &mut server, &mut client)?;
        let up = upload.poll(context, &mut client, &mut server)?;
        ready!(down);
        up.map(Ok)
    })
    .await;
    // A peer that takes no more may have sent the reason first.
    let (mut direction, from, to) = match result {
        Err(_) if upload.has_unsent() => (download, &mut server, &mut client),
        Err(_) if download.has_unsent() => (upload, &mut client, &mut server),
        _ => return result,
    };
    let rest = poll_fn(|context| direction.poll(context, from, to));
    Box::pin(tokio::time::timeout(LINGER, rest)).await.or_log();
    result
}

/// Gives `take` the next bytes of `stream`, which are none at its end.
pub(super) fn poll_read<T>(
    context: &mut Context,
    stream: &mut AnyStream,
    take: impl FnOnce(&mut Context, &[u8]) -> T,
) -> Poll<io::Result<T>> {
    BUFFER.with_borrow_mut(|buffer| {
        let mut buffer = ReadBuf::new(buffer);
        ready!(Pin::new(stream).poll_read(context, &mut buffer))?;
        Poll::Ready(Ok(take(context, buffer.filled())))
    })
}

#[derive(Default)]
pub(super) struct Direction {
    /// What was read, and did not fit into the other stream.
    unsent: Bytes,
    /// The same, where it has stayed in the kernel.
    piped: Option<(Pipe, usize)>,
    /// Reads have been large, so that a pipe saves time.
    is_bulk: bool,
    has_input_ended: bool,
    is_done: bool,
}

impl Direction {
    pub fn poll(
        &mut self,
        context: &mut Context,
        from: &mut AnyStream,
        to: &mut AnyStream,
    ) -> Poll<io::Result<()>> {
        while !self.is_done {
            ready!(self.poll_flush(context, to))?;
            if self.has_input_ended {
                ready!(Pin::new(&mut *to).poll_shutdown(context))?;
                self.is_done = true;
                break;
            }
            // Other connections get their turn.
            ready!(coop::poll_proceed(context)).made_progress();
            let sockets = from
                .as_tcp()
                .filter(|_| self.is_bulk && to.as_tcp().is_some());
            let count = match sockets.and_then(|from| Some((from, Pipe::take()?))) {
                Some((from, pipe)) => ready!(self.poll_splice(context, from, pipe))?,
                None => ready!(self.poll_copy(context, from, to))?,
            };
            self.has_input_ended = count == 0;
            self.is_bulk = count >= READ_SIZE / 4;
        }
        Poll::Ready(Ok(()))
    }

    /// Sends what has been read.
    pub fn poll_flush(
        &mut self,
        context: &mut Context,
        to: &mut AnyStream,
    ) -> Poll<io::Result<()>> {
        while let (Some((pipe, count @ 1..)), Some(to)) = (&mut self.piped, to.as_tcp()) {
            *count -= ready!(to.poll_splice_from(context, &pipe.output, *count))?;
        }
        if let Some((pipe, _)) = self.piped.take() {
            pipe.give_back();
        }
        while !self.unsent.is_empty() {
            let count = ready!(Pin::new(&mut *to).poll_write(context, &self.unsent))?;
            self.unsent.advance(count);
        }
        self.unsent = Bytes::new();
        Pin::new(to).poll_flush(context)
    }

    fn has_unsent(&self) -> bool {
        self.piped.is_some() || !self.unsent.is_empty()
    }

    fn poll_splice(
        &mut self,
        context: &mut Context,
        from: &mut Tcp,
        pipe: Pipe,
    ) -> Poll<io::Result<usize>> {
        let moved = from.poll_splice_to(context, &pipe.input, PIPE_SIZE);
        match moved {
            Poll::Ready(Ok(count @ 1..)) => self.piped = Some((pipe, count)),
            _ => pipe.give_back(),
        }
        moved
    }

    fn poll_copy(
        &mut self,
        context: &mut Context,
        from: &mut AnyStream,
        to: &mut AnyStream,
    ) -> Poll<io::Result<usize>> {
        poll_read(context, from, |context, bytes| {
            if !bytes.is_empty() {
                // A write that fails is tried again from `unsent`, and fails again.
                let written = match Pin::new(to).poll_write(context, bytes) {
                    Poll::Ready(Ok(count)) => count,
                    _ => 0,
                };
                self.unsent = Bytes::copy_from_slice(&bytes[written..]);
            }
            bytes.len()
        })
    }
}

/// A pipe through which `splice` moves bytes from one socket to another.
struct Pipe {
    output: OwnedFd,
    input: OwnedFd,
    _counted: Arc<()>,
}

#[derive(Default)]
struct Pipes {
    empty: Vec<Pipe>,
    /// Each pipe that exists holds a reference.
    count: Arc<()>,
}

static PIPES: Mutex<Option<Pipes>> = Mutex::new(None);

impl Pipe {
    fn take() -> Option<Self> {
        let mut pipes = PIPES.lock();
        let pipes = pipes.get_or_insert_default();
        if !pipes.empty.is_empty() || Arc::strong_count(&pipes.count) > MOST_PIPES {
            return pipes.empty.pop();
        }
        let (output, input) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).or_log()?;
        fcntl(&input, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32)).or_log();
        Some(Self {
            output,
            input,
            _counted: pipes.count.clone(),
        })
    }

    /// It must be empty.
    fn give_back(self) {
        PIPES.lock().get_or_insert_default().empty.push(self);
    }
}
