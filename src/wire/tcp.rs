//! A TCP connection of a relay. It ends as the connection on the relay's other side did.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::fcntl::{SpliceFFlags, splice};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::debug::OrLog;
use crate::sys::socket as sys;

/// How long a peer may take to read what was sent before the other side went away.
pub const LINGER: Duration = Duration::from_secs(10);
/// How long, and how much, a client may go on sending after its last reply.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const DRAIN_SIZE: u64 = 16 << 20;

/// What has happened on one connection, for those who do not hold it.
#[derive(Default)]
pub struct State {
    pub written: AtomicUsize,
    /// The latest write has to wait for the peer.
    pub is_blocked: AtomicBool,
    pub is_shut_down: AtomicBool,
    /// The peer has ended its output cleanly.
    pub has_ended: AtomicBool,
    has_failed: AtomicBool,
}

/// If it is dropped before it was shut down, it is reset. So a failure on one side of a relay never
/// looks like a clean end on the other.
pub struct Tcp {
    /// Only `drop` takes it.
    socket: Option<TcpStream>,
    state: Arc<State>,
    /// For a client's connection, the state of that to its server.
    server: Option<Arc<State>>,
}

impl Tcp {
    pub fn to_server(socket: TcpStream, state: Arc<State>) -> Self {
        // The program's own socket has already gathered small writes, if it wants that.
        socket.set_nodelay(true).or_log();
        Self {
            socket: Some(socket),
            state,
            server: None,
        }
    }

    pub fn to_client(socket: TcpStream, server: Arc<State>) -> Self {
        let mut client = Self::to_server(socket, Arc::default());
        client.server = Some(server);
        client
    }

    pub fn state(&self) -> Arc<State> {
        self.state.clone()
    }

    /// Moves up to `most` bytes into an empty pipe, within the kernel. 0 is the end of input.
    pub fn poll_splice_to(
        &mut self,
        context: &mut Context,
        pipe: impl AsFd,
        most: usize,
    ) -> Poll<io::Result<usize>> {
        let socket = &*self.pinned();
        let moved = loop {
            ready!(socket.poll_read_ready(context))?;
            match socket.try_io(Interest::READABLE, || splice_now(socket, &pipe, most)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => break result,
            }
        };
        Poll::Ready(self.note_read(moved))
    }

    /// Sends some of the `count` bytes that are in a pipe.
    pub fn poll_splice_from(
        &mut self,
        context: &mut Context,
        pipe: impl AsFd,
        count: usize,
    ) -> Poll<io::Result<usize>> {
        let socket = &*self.pinned();
        let moved = loop {
            if socket.poll_write_ready(context)?.is_pending() {
                break Poll::Pending;
            }
            match socket.try_io(Interest::WRITABLE, || splice_now(&pipe, socket, count)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => break Poll::Ready(result),
            }
        };
        self.note_write(moved)
    }

    fn pinned(&mut self) -> Pin<&mut TcpStream> {
        Pin::new(self.socket.as_mut().expect("it has not been dropped"))
    }

    /// The kernel reports a reset once, to whichever call comes first. Reads then show an end.
    fn note_read(&self, result: io::Result<usize>) -> io::Result<usize> {
        match result {
            Ok(0) if self.state.has_failed.load(Relaxed) => {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            Ok(0) => self.state.has_ended.store(true, Relaxed),
            Ok(_) => {}
            Err(_) => self.state.has_failed.store(true, Relaxed),
        }
        result
    }

    fn note_write(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.state.is_blocked.store(result.is_pending(), Relaxed);
        match &result {
            Poll::Ready(Ok(count)) => drop(self.state.written.fetch_add(*count, Relaxed)),
            // `EPIPE` is a reset that came after a clean end.
            Poll::Ready(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.state.has_failed.store(true, Relaxed);
            }
            _ => {}
        }
        result
    }
}

fn splice_now(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    Ok(splice(
        from,
        None,
        to,
        None,
        most,
        SpliceFFlags::SPLICE_F_NONBLOCK,
    )?)
}

impl Drop for Tcp {
    fn drop(&mut self) {
        let Some(socket) = self.socket.take() else {
            return;
        };
        let server = self.server.as_ref();
        let is_clean = (self.state.is_shut_down.swap(true, Relaxed)
            || server.is_some_and(|server| server.has_ended.load(Relaxed)))
            && !server.is_some_and(|server| server.has_failed.load(Relaxed));
        if !is_clean {
            reset(socket);
        } else if server.is_some() && !self.state.has_ended.load(Relaxed) {
            close_after_input(socket);
        }
    }
}

fn reset(socket: TcpStream) {
    let at_once = libc::linger {
        l_onoff: 1,
        l_linger: 0,
    };
    setsockopt(&socket, sockopt::Linger, &at_once).or_log();
    // A reset discards what is unsent, such as the reason why an upload was refused.
    if has_unsent(&socket) {
        tokio::spawn(timeout(LINGER, async move {
            while has_unsent(&socket) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }));
    }
}

/// A socket that was reset has no peer any more, but keeps its count.
fn has_unsent(socket: &TcpStream) -> bool {
    sys::unsent(socket).is_ok_and(|count| count > 0) && socket.peer_addr().is_ok()
}

/// Closing with unread data would reset the connection, and the client could lose its reply.
fn close_after_input(mut socket: TcpStream) {
    tokio::spawn(timeout(DRAIN_TIME, async move {
        tokio::io::AsyncWriteExt::shutdown(&mut socket).await?;
        tokio::io::copy(&mut socket.take(DRAIN_SIZE), &mut tokio::io::sink()).await
    }));
}

impl AsyncRead for Tcp {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(self.pinned().poll_read(context, buffer));
        Poll::Ready(
            self.note_read(result.map(|()| room - buffer.remaining()))
                .map(drop),
        )
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = self.pinned().poll_write(context, bytes);
        self.note_write(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = self.pinned().poll_write_vectored(context, slices);
        self.note_write(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let server = self.server.as_ref();
        // HTTP's side of the relay ends an idle connection cleanly, whatever ended the server's.
        if server.is_some_and(|server| server.has_failed.load(Relaxed)) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        self.state.is_shut_down.store(true, Relaxed);
        self.pinned().poll_shutdown(context)
    }
}
