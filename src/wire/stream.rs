//! The kinds of connection that guard relays.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio_rustls::TlsStream;

use super::tcp::{State, Tcp};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    /// The socket, if the stream's next bytes are simply the socket's.
    fn as_tcp(&mut self) -> Option<&mut Tcp> {
        None
    }

    /// Whether an HTTP client that has ended its output may still be waiting for its reply.
    fn may_half_close(&self) -> bool {
        self.socket_state().is_some()
    }

    /// That of the TCP connection under it.
    fn socket_state(&self) -> Option<Arc<State>> {
        None
    }

    /// Where it keeps bytes that are to be read again, if it can.
    fn unread(&mut self) -> Option<&mut Bytes> {
        None
    }
}

pub type AnyStream = Box<dyn Stream>;

impl Stream for UnixStream {}
impl Stream for TokioIo<Upgraded> {}

impl Stream for TlsStream<AnyStream> {
    fn socket_state(&self) -> Option<Arc<State>> {
        self.get_ref().0.socket_state()
    }
}

impl Stream for AnyStream {
    fn as_tcp(&mut self) -> Option<&mut Tcp> {
        (**self).as_tcp()
    }

    fn may_half_close(&self) -> bool {
        (**self).may_half_close()
    }

    fn socket_state(&self) -> Option<Arc<State>> {
        (**self).socket_state()
    }

    fn unread(&mut self) -> Option<&mut Bytes> {
        (**self).unread()
    }
}

/// It must be called from a task.
pub fn unix(stream: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

impl Stream for Tcp {
    fn as_tcp(&mut self) -> Option<&mut Tcp> {
        Some(self)
    }

    fn socket_state(&self) -> Option<Arc<State>> {
        Some(self.state())
    }
}

/// A stream that reads a little differently from `rest`.
struct Adapted<S> {
    /// Bytes that have been read already, and are read again.
    start: Bytes,
    rest: S,
}

/// Many peers close a TLS connection without saying so first. Guard takes that for a clean end, as
/// most programs do: HTTP's framing still shows a message that was cut short.
pub fn tls(stream: impl Into<TlsStream<AnyStream>>) -> AnyStream {
    Box::new(Adapted {
        start: Bytes::new(),
        rest: stream.into(),
    })
}

pub fn rewind(start: Vec<u8>, mut rest: AnyStream) -> AnyStream {
    if let Some(unread) = rest.unread() {
        *unread = [&start[..], unread].concat().into();
    } else if !start.is_empty() {
        return Box::new(Adapted {
            start: start.into(),
            rest,
        });
    }
    rest
}

/// The stream that is left after a `101` or a `CONNECT`, without the layers of HTTP.
pub fn after_upgrade(upgraded: Upgraded) -> AnyStream {
    match upgraded.downcast::<TokioIo<AnyStream>>() {
        // A copy lets go of the HTTP connection's buffer.
        Ok(parts) => rewind(parts.read_buf.to_vec(), parts.io.into_inner()),
        Err(of_http2) => Box::new(TokioIo::new(of_http2)),
    }
}

impl<S: Stream> Stream for Adapted<S> {
    fn as_tcp(&mut self) -> Option<&mut Tcp> {
        self.rest.as_tcp().filter(|_| self.start.is_empty())
    }

    fn socket_state(&self) -> Option<Arc<State>> {
        self.rest.socket_state()
    }

    fn unread(&mut self) -> Option<&mut Bytes> {
        Some(&mut self.start)
    }
}

impl<S: Stream> AsyncRead for Adapted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.start.is_empty() {
            return match ready!(Pin::new(&mut self.rest).poll_read(context, buffer)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
                result => Poll::Ready(result),
            };
        }
        let count = self.start.len().min(buffer.remaining());
        buffer.put_slice(&self.start[..count]);
        self.start.advance(count);
        if self.start.is_empty() {
            // This frees the allocation.
            self.start = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: Stream> AsyncWrite for Adapted<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.rest).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.rest).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.rest.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.rest).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.rest).poll_shutdown(context)
    }
}
