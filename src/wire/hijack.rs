//! The older way in which a container daemon takes a connection over: it answers 200, and raw bytes
//! follow in both directions. Podman's client and some libraries still use it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue, UPGRADE};
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::body::Body;
use super::relay::Server;
use super::stream::{AnyStream, Stream, after_upgrade};
use super::tunnel;

/// Asks the daemon for an upgrade, and tells the client what it expects to hear. A reply is returned
/// only if the daemon has kept to HTTP.
pub async fn hijack(
    mut request: Request<Body>,
    server: &Server,
    client: &Lent,
) -> io::Result<Response<Body>> {
    let headers = request.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("tcp"));
    let mut reply = server.send(request).await?;
    if reply.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(reply);
    }
    let kind = reply.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let kind = kind.unwrap_or(b"application/vnd.docker.raw-stream");
    let head = [b"HTTP/1.1 200 OK\r\nContent-Type: ", kind, b"\r\n\r\n"].concat();
    let daemon = hyper::upgrade::on(&mut reply)
        .await
        .map_err(io::Error::other)?;
    let mut client = client.0.lock().take().ok_or(io::ErrorKind::NotConnected)?;
    client.write_all(&head).await?;
    tunnel::carry(client, after_upgrade(daemon)).await?;
    Err(io::Error::other(
        "the connection was taken over, and has ended",
    ))
}

/// A stream that can be taken back from the HTTP server, to which it then stays silent.
#[derive(Clone)]
pub struct Lent(Arc<Mutex<Option<AnyStream>>>);

impl Lent {
    pub fn new(stream: impl Stream) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::new(stream)))))
    }

    fn poll<T>(&self, action: impl FnOnce(Pin<&mut AnyStream>) -> Poll<T>) -> Poll<T> {
        let mut stream = self.0.lock();
        stream
            .as_mut()
            .map_or(Poll::Pending, |it| action(Pin::new(it)))
    }
}

impl Stream for Lent {
    fn may_half_close(&self) -> bool {
        self.0.lock().as_ref().is_some_and(Stream::may_half_close)
    }
}

impl AsyncRead for Lent {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_read(context, buffer))
    }
}

impl AsyncWrite for Lent {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(|stream| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.poll(|stream| stream.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_shutdown(context))
    }
}
