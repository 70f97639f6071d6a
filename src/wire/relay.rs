//! Relays HTTP between a client and a server, through a handler that sees each request and reply.
//!
//! Each message is parsed and written anew, so the server cannot find the end of a request
//! elsewhere than guard did.

use std::error::Error;
use std::fmt::{self, Display, Formatter};
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use super::body::{self, Body};
use super::server::{
    BUFFER_SIZE, BoxFuture, CONNECTION_WINDOW, LONGEST_HEAD, MOST_HEADERS, STREAM_WINDOW,
    opens_tunnel,
};
pub use super::server::{Server, Version};
use super::stream::{AnyStream, Stream, after_upgrade, rewind};
use super::tunnel;
use crate::debug::OrLog;

/// How many requests one HTTP/2 connection can have under way.
const MOST_STREAMS: u32 = 256;

/// When guard first looks whether an HTTP/1 connection is idle, and how often at least.
const SOONEST_IDLE: Duration = Duration::from_millis(100);
const LATEST_IDLE: Duration = Duration::from_secs(2);

pub trait Handler: Send + Sync + 'static {
    /// Answers `request`, as a rule with the reply to `server.send(request)`. An error ends the
    /// client's connection, or over HTTP/2 its stream.
    fn handle(
        &self,
        request: Request<Body>,
        server: &Server,
    ) -> impl Future<Output = io::Result<Response<Body>>> + Send;
}

type Carrier = Box<dyn FnOnce(AnyStream, AnyStream) -> BoxFuture<'static, io::Result<()>> + Send>;

/// In the extensions of a reply that opens a tunnel, it carries the tunnel's bytes.
#[derive(Clone)]
pub struct Takeover(Arc<Mutex<Option<Carrier>>>);

impl Takeover {
    /// `carry` gets the client's stream and the server's.
    pub fn new<F: Future<Output = io::Result<()>> + Send + 'static>(
        carry: impl FnOnce(AnyStream, AnyStream) -> F + Send + 'static,
    ) -> Self {
        let boxed: Carrier = Box::new(|client, server| Box::pin(carry(client, server)));
        Self(Arc::new(Mutex::new(Some(boxed))))
    }
}

/// Hyper takes the code with which it resets an HTTP/2 stream from an error's sources, and those of
/// an `io::Error` leave out the error inside it.
#[derive(Debug)]
struct StreamError(io::Error);

impl Display for StreamError {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Error for StreamError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.get_ref()?)
    }
}

struct Idle {
    client: AnyStream,
    /// The start of its next request.
    unread: Vec<u8>,
    server: AnyStream,
}

struct Relay<H> {
    server: Server,
    handler: H,
    /// Each exchange holds a reference, until its reply has been taken.
    exchanges: Arc<()>,
    /// What follows HTTP on this connection.
    tunnel: Mutex<Option<BoxFuture<'static, io::Result<()>>>>,
}

/// Serves `client` in the server's version of HTTP, until either ends its connection.
pub async fn relay(client: impl Stream, server: Server, handler: impl Handler) -> io::Result<()> {
    let relay = Arc::new(Relay {
        server,
        handler,
        exchanges: Arc::default(),
        tunnel: Mutex::default(),
    });
    let mut client: AnyStream = Box::new(client);
    if relay.server.version == Version::Http2 {
        // A server does not wait long for HTTP/2's preface.
        drop(Box::pin(relay.server.open()).await?);
        return Box::pin(relay.serve_http2(client))
            .await
            .map_err(io::Error::other);
    }
    while let Some(idle) = Box::pin(relay.serve_http1(client)).await? {
        match relay.await_request(idle).await? {
            Some(stream) => client = stream,
            None => break,
        }
    }
    let tunnel = relay.tunnel.lock().take();
    match tunnel {
        Some(tunnel) => tunnel.await,
        None => Ok(()),
    }
}

impl<H: Handler> Relay<H> {
    /// Gives back the streams of a connection that has become idle. Most open connections are, and
    /// hyper's buffers would take twice as much memory as all else that one needs.
    async fn serve_http1(self: &Arc<Self>, client: AnyStream) -> io::Result<Option<Idle>> {
        let socket = client.socket_state();
        let service = service_fn(|request| Box::pin(self.clone().exchange(request)));
        let connection = http1::Builder::new()
            .half_close(client.may_half_close())
            .preserve_header_case(true)
            .auto_date_header(false)
            .max_headers(MOST_HEADERS)
            .max_header_size(LONGEST_HEAD)
            .max_buf_size(BUFFER_SIZE)
            .serve_connection(TokioIo::new(client), service);
        let mut connection = connection.with_upgrades();
        let mut pause = SOONEST_IDLE;
        let server = loop {
            tokio::select! {
                biased;
                result = &mut connection => return result.map(|()| None).map_err(io::Error::other),
                () = self.server.closed() => {
                    std::pin::Pin::new(&mut connection).graceful_shutdown();
                    return connection.await.map(|()| None).map_err(io::Error::other);
                }
                () = tokio::time::sleep(pause), if socket.is_some() => {}
            }
            // Hyper has just had its turn, so it has written all that the socket would take.
            let is_flushed = socket
                .as_ref()
                .is_some_and(|it| !it.is_blocked.load(Relaxed));
            let is_idle = is_flushed && Arc::strong_count(&self.exchanges) == 1;
            if let Some(server) = is_idle.then(|| self.server.suspend()).flatten() {
                break server;
            }
            pause = LATEST_IDLE.min(pause * 2);
        };
        let parts = connection.into_parts().ok_or(io::ErrorKind::NotConnected)?;
        let server = server.await.map_err(io::Error::other)?;
        self.server.replace(None).await;
        Ok(Some(Idle {
            client: parts.io.into_inner(),
            unread: parts.read_buf.to_vec(),
            server,
        }))
    }

    /// Gives the client's stream once it sends more, or ends the connection as either side does.
    async fn await_request(&self, mut idle: Idle) -> io::Result<Option<AnyStream>> {
        let has_more = poll_fn(|context| {
            // Whatever a server sends unasked, it takes no request afterwards.
            if tunnel::poll_read(context, &mut idle.server, |_, _| ())?.is_ready() {
                return Poll::Ready(Ok(false));
            }
            tunnel::poll_read(context, &mut idle.client, |_, bytes| {
                idle.unread.extend_from_slice(bytes);
                !bytes.is_empty()
            })
        });
        if !has_more.await? {
            idle.server.shutdown().await.or_log();
            return idle.client.shutdown().await.map(|()| None);
        }
        self.server.replace(Some(idle.server)).await;
        Ok(Some(rewind(idle.unread, idle.client)))
    }

    async fn serve_http2(self: &Arc<Self>, client: AnyStream) -> hyper::Result<()> {
        let service = service_fn(|request| {
            let exchange = self.clone().exchange(request);
            async { exchange.await.map_err(StreamError) }
        });
        let connection = http2::Builder::new(TokioExecutor::new())
            .auto_date_header(false)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(MOST_STREAMS)
            .max_header_list_size(LONGEST_HEAD as u32)
            .max_send_buf_size(BUFFER_SIZE)
            .serve_connection(TokioIo::new(client), service);
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            result = &mut connection => return result,
            () = self.server.closed() => connection.as_mut().graceful_shutdown(),
        }
        connection.await
    }

    async fn exchange(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let counted = self.exchanges.clone();
        let mut request = request.map(body::incoming);
        let client = request.extensions_mut().remove::<OnUpgrade>();
        let is_connect = request.method() == Method::CONNECT;
        let mut reply = self.handler.handle(request, &self.server).await?;
        if opens_tunnel(is_connect, reply.status()) {
            // Some proxies send these, though such a reply has no body.
            reply.headers_mut().remove(CONTENT_LENGTH);
            reply.headers_mut().remove(TRANSFER_ENCODING);
            let client =
                client.ok_or_else(|| io::Error::other("an upgrade that nobody asked for"))?;
            let server = hyper::upgrade::on(&mut reply);
            let takeover = reply.extensions_mut().remove::<Takeover>();
            let tunnel = Box::pin(open_tunnel(client, server, takeover));
            match self.server.version {
                Version::Http1 => *self.tunnel.lock() = Some(tunnel),
                Version::Http2 => drop(tokio::spawn(tunnel)),
            }
        }
        Ok(reply.map(|body| body::holding(body, counted)))
    }
}

async fn open_tunnel(
    client: OnUpgrade,
    server: OnUpgrade,
    takeover: Option<Takeover>,
) -> io::Result<()> {
    let client = after_upgrade(client.await.map_err(io::Error::other)?);
    let server = after_upgrade(server.await.map_err(io::Error::other)?);
    match takeover.and_then(|takeover| takeover.0.lock().take()) {
        Some(carry) => carry(client, server).await,
        None => tunnel::carry(client, server).await,
    }
}
