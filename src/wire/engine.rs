//! Relays the HTTP API of a container daemon. What each request means is up to the [`Judge`].

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{
    CONTENT_LENGTH, CONTENT_TYPE, EXPECT, HeaderValue, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::body::{self, Body};
use super::egress::Arrival;
use super::hijack::{Lent, hijack};
use super::relay::{Handler, Server, Takeover, Version, relay};
use super::runtime::{blocking, spawn};
use super::stream::{self, Stream};
use super::tcp::Tcp;
use crate::debug::OrLog;

/// The largest body that is read whole. Archives stream, and have no limit.
pub const LARGEST_BODY: usize = 8 << 20;
/// Larger bodies take turns, so that many connections cannot fill guard's memory.
const USUAL_BODY: usize = 128 << 10;
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);
/// How long guard waits for the connection that it is about to make itself.
const ARRIVAL: Duration = Duration::from_secs(10);
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A request as the client sent it.
pub struct Incoming {
    pub method: String,
    pub path: String,
    pub query: String,
    /// Empty if it streams.
    pub body: Bytes,
    /// Its type says that the body holds parameters.
    pub is_form: bool,
    /// It is a gRPC call, on a connection that was upgraded for that.
    pub is_grpc: bool,
}

/// What is done with a request's body before it is judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Handling {
    Read,
    Stream,
    /// The request needs no verdict.
    Pass,
}

/// An error in the place of the daemon's reply.
pub struct Refusal {
    pub status: u16,
    /// JSON with a `message`.
    pub body: Vec<u8>,
}

/// Gets the status and the body of the daemon's reply before the client does. It may wait. There is
/// no status if the connection has ended first, and the daemon may then still be at work.
pub type OnReply = Box<dyn FnOnce(Option<u16>, &[u8]) -> Result<(), Refusal> + Send>;

/// A request as it goes to the daemon.
pub struct Outgoing {
    pub target: String,
    pub json: Option<Vec<u8>>,
    pub on_reply: Option<OnReply>,
    /// Otherwise the reply streams, and `on_reply` gets an empty body.
    pub reads_reply: bool,
    pub sequel: Sequel,
}

/// What follows a request on its connection, if the daemon accepts it.
#[derive(Clone, Copy, PartialEq)]
pub enum Sequel {
    Http,
    /// A container's input and output, whether or not the client has asked for an upgrade.
    Raw,
    Grpc,
}

pub trait Judge: Send + Sync + 'static {
    /// It must not wait. The body is not there yet.
    fn handling(&self, request: &Incoming) -> Handling;

    /// It may wait, as long as `is_waiting` holds.
    fn judge(&self, request: &Incoming, is_waiting: &dyn Fn() -> bool)
    -> Result<Outgoing, Refusal>;

    fn too_large(&self) -> Refusal;
}

/// Relays the one connection that comes to `listener`.
pub fn serve_unix(
    listener: UnixListener,
    daemon: UnixStream,
    judge: Arc<dyn Judge>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    spawn_logged(async move {
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let (client, _) = timeout(ARRIVAL, listener.accept()).await??;
        drop(listener);
        serve(client, stream::unix(daemon)?, judge).await
    })
}

/// The same for a daemon at a TCP port.
pub fn serve_tcp(arrival: Arrival, daemon: SocketAddr, judge: Arc<dyn Judge>) -> io::Result<()> {
    spawn_logged(async move {
        let (client, state) = (timeout(ARRIVAL, arrival.accept()).await??, Arc::default());
        let client = Tcp::to_client(client, Arc::clone(&state));
        let daemon = tokio::net::TcpStream::connect(daemon).await?;
        serve(client, Tcp::to_server(daemon, state), judge).await
    })
}

fn spawn_logged(task: impl Future<Output = io::Result<()>> + Send + 'static) -> io::Result<()> {
    spawn(async {
        task.await.or_log();
    })
}

/// Serves `client` until either side ends its connection.
async fn serve(client: impl Stream, daemon: impl Stream, judge: Arc<dyn Judge>) -> io::Result<()> {
    let client = Lent::new(client);
    let engine = Engine {
        judge,
        client: client.clone(),
        is_grpc: false,
    };
    relay(client, Server::new(daemon, Version::Http1), engine).await
}

#[derive(Clone)]
struct Engine {
    judge: Arc<dyn Judge>,
    client: Lent,
    is_grpc: bool,
}

/// Tells a verdict that is under way that its client has gone.
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

/// Sees to it that a client cannot skip what follows the reply by going away.
struct AwaitedReply(Option<OnReply>);

impl Drop for AwaitedReply {
    fn drop(&mut self) {
        if let Some(on_reply) = self.0.take() {
            tokio::task::spawn_blocking(move || drop(on_reply(None, &[])));
        }
    }
}

impl Handler for Engine {
    async fn handle(&self, request: Request<Body>, server: &Server) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let mut incoming = self.incoming(&head);
        let handling = self.judge.handling(&incoming);
        let (mut stream, mut turn) = (None, None);
        match handling {
            Handling::Pass => return server.send(Request::from_parts(head, body)).await,
            Handling::Stream => stream = Some(body),
            Handling::Read => match read_whole(body, &mut turn).await? {
                Some(whole) => incoming.body = whole,
                None => return Ok(self.refuse(self.judge.too_large())),
            },
        }
        let original = incoming.body.clone();
        let mut outgoing = match self.decide(incoming).await? {
            Ok(outgoing) => outgoing,
            Err(refusal) => {
                // A client that is still sending would fail on that, and never read the reason.
                if let Some(body) = stream.filter(|_| !head.headers.contains_key(EXPECT)) {
                    drain(body).await;
                }
                return Ok(self.refuse(refusal));
            }
        };
        let body = match stream {
            Some(stream) => as_archive(&mut head, stream),
            None if self.is_grpc => body::full(original),
            None => as_json(&mut head, outgoing.json.clone()),
        };
        if !self.is_grpc {
            head.uri = outgoing.target.parse().map_err(io::Error::other)?;
        }
        if outgoing.sequel == Sequel::Raw && !head.headers.contains_key(UPGRADE) {
            return hijack(Request::from_parts(head, body), server, &self.client).await;
        }
        let awaited = AwaitedReply(outgoing.on_reply.take());
        let reply = server.send(Request::from_parts(head, body)).await?;
        self.conclude(reply, outgoing, awaited).await
    }
}

impl Engine {
    fn incoming(&self, head: &Parts) -> Incoming {
        Incoming {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body: Bytes::new(),
            is_form: has_type(head, "x-www-form-urlencoded"),
            is_grpc: self.is_grpc,
        }
    }

    async fn decide(&self, incoming: Incoming) -> io::Result<Result<Outgoing, Refusal>> {
        let waiting = Waiting(Arc::new(true.into()));
        let (judge, is_waiting) = (self.judge.clone(), waiting.0.clone());
        blocking(move || judge.judge(&incoming, &|| is_waiting.load(SeqCst))).await
    }

    async fn conclude(
        &self,
        mut reply: Response<Body>,
        outgoing: Outgoing,
        mut awaited: AwaitedReply,
    ) -> io::Result<Response<Body>> {
        let status = reply.status();
        if outgoing.sequel == Sequel::Grpc && status == StatusCode::SWITCHING_PROTOCOLS {
            reply.extensions_mut().insert(self.grpc_relay());
        }
        let Some(on_reply) = awaited.0.take() else {
            return Ok(reply);
        };
        let mut whole = Bytes::new();
        if outgoing.reads_reply {
            let body = std::mem::replace(reply.body_mut(), body::full(""));
            whole = body::collect(body, LARGEST_BODY).await?;
            *reply.body_mut() = body::full(whole.clone());
        }
        Ok(
            match blocking(move || on_reply(Some(status.as_u16()), &whole)).await? {
                Ok(()) => reply,
                Err(refusal) => self.refuse(refusal),
            },
        )
    }

    fn grpc_relay(&self) -> Takeover {
        let engine = Self {
            is_grpc: true,
            ..self.clone()
        };
        Takeover::new(|client, daemon| relay(client, Server::new(daemon, Version::Http2), engine))
    }

    fn refuse(&self, refusal: Refusal) -> Response<Body> {
        if self.is_grpc {
            return grpc_error(&refusal);
        }
        let mut reply = Response::new(body::full(refusal.body));
        *reply.status_mut() =
            StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_GATEWAY);
        reply.headers_mut().insert(CONTENT_TYPE, JSON);
        reply
    }
}

fn has_type(head: &Parts, word: &str) -> bool {
    let mut types = head.headers.get_all(CONTENT_TYPE).iter();
    types.any(|it| {
        String::from_utf8_lossy(it.as_bytes())
            .to_lowercase()
            .contains(word)
    })
}

/// `None` if it is too large. The rest is read even so, and the connection stays in step.
async fn read_whole(
    mut body: Body,
    turn: &mut Option<SemaphorePermit<'static>>,
) -> io::Result<Option<Bytes>> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        whole.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if whole.len() > USUAL_BODY && turn.is_none() {
            *turn = LARGE_BODIES.acquire().await.ok();
        }
        if whole.len() > LARGEST_BODY {
            drain(body).await;
            return Ok(None);
        }
    }
    Ok(Some(whole.into()))
}

async fn drain(mut body: Body) {
    while let Some(Ok(_)) = body.frame().await {}
}

/// The daemon would take parameters from a body that calls itself a form, and prefer them to those
/// that were judged.
fn as_archive(head: &mut Parts, stream: Body) -> Body {
    if has_type(head, "form") {
        let archive = HeaderValue::from_static("application/x-tar");
        head.headers.insert(CONTENT_TYPE, archive);
    }
    stream
}

fn as_json(head: &mut Parts, json: Option<Vec<u8>>) -> Body {
    for name in [CONTENT_LENGTH, TRANSFER_ENCODING, EXPECT] {
        head.headers.remove(name);
    }
    if json.is_some() || has_type(head, "form") {
        head.headers.insert(CONTENT_TYPE, JSON);
    }
    body::full(json.unwrap_or_default())
}

fn grpc_error(refusal: &Refusal) -> Response<Body> {
    const PERMISSION_DENIED: u16 = 7;
    let body: serde_json::Value = serde_json::from_slice(&refusal.body).unwrap_or_default();
    let message = body["message"].as_str().unwrap_or_default();
    let reply = Response::builder()
        .header(CONTENT_TYPE, "application/grpc")
        .header("grpc-status", PERMISSION_DENIED)
        .header(
            "grpc-message",
            percent_encode(message.as_bytes(), NON_ALPHANUMERIC).to_string(),
        );
    reply
        .body(body::full(""))
        .unwrap_or_else(|_| body::text_reply(StatusCode::FORBIDDEN, ""))
}
