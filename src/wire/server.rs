//! Guard's HTTP connection to a server.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hyper::client::conn::{http1, http2};
use hyper::header::UPGRADE;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::{Mutex, MutexGuard, oneshot, watch};

use super::body::{self, Body};
use super::stream::{AnyStream, Stream};
use crate::debug::OrLog;

/// The limits on the head of a request or a reply.
pub const LONGEST_HEAD: usize = 128 << 10;
pub const MOST_HEADERS: usize = 256;
/// The most that guard holds of one HTTP/1 message, or of one HTTP/2 stream, in each direction.
pub(super) const BUFFER_SIZE: usize = 256 << 10;
pub(super) const STREAM_WINDOW: u32 = 2 << 20;
pub(super) const CONNECTION_WINDOW: u32 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Http1,
    Http2,
}

pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub struct Server {
    pub version: Version,
    link: Mutex<Link>,
    is_closed: watch::Sender<bool>,
    /// HTTP/1 has ended because the connection has become a tunnel.
    is_tunnel: AtomicBool,
}

pub(super) enum Link {
    Unused(BoxFuture<'static, io::Result<AnyStream>>),
    /// Its task takes one order.
    Http1(http1::SendRequest<Body>, Option<oneshot::Sender<Order>>),
    Http2(http2::SendRequest<Body>),
    Failed,
}

/// For the task that drives an HTTP/1 connection.
pub(super) enum Order {
    /// Hyper gives back the stream only of a connection that cannot be upgraded.
    AllowUpgrade,
    GiveBack(oneshot::Sender<AnyStream>),
}

impl Server {
    pub fn new(stream: impl Stream, version: Version) -> Self {
        Self::lazy(async { Ok(Box::new(stream) as AnyStream) }, version)
    }

    /// `connect` runs when the first request is sent.
    pub fn lazy(
        connect: impl Future<Output = io::Result<AnyStream>> + Send + 'static,
        version: Version,
    ) -> Self {
        Self {
            version,
            link: Mutex::new(Link::Unused(Box::pin(connect))),
            is_closed: watch::Sender::new(false),
            is_tunnel: false.into(),
        }
    }

    /// Returns once the reply's head is there. Over HTTP/1 it waits for the previous reply's end.
    pub async fn send(&self, request: Request<Body>) -> io::Result<Response<Body>> {
        let is_connect = request.method() == Method::CONNECT;
        let mut link = self.open().await?;
        let reply = match &mut *link {
            Link::Http1(sender, orders) => {
                let may_upgrade = is_connect || request.headers().contains_key(UPGRADE);
                if let Some(orders) = orders.take_if(|_| may_upgrade) {
                    drop(orders.send(Order::AllowUpgrade));
                }
                sender.ready().await.map_err(io::Error::other)?;
                sender.send_request(request).await
            }
            Link::Http2(sender) => {
                let reply = sender.try_send_request(request);
                drop(link);
                match reply.await {
                    Err(failure)
                        if failure.message().is_some() || was_not_served(failure.error()) =>
                    {
                        self.is_closed.send_replace(true);
                        return Err(io::Error::other(h2::Error::from(
                            h2::Reason::REFUSED_STREAM,
                        )));
                    }
                    reply => reply.map_err(|failure| failure.into_error()),
                }
            }
            Link::Unused(_) | Link::Failed => return Err(io::ErrorKind::NotConnected.into()),
        };
        let reply = reply.map_err(io::Error::other)?;
        let is_tunnel = self.version == Version::Http1 && opens_tunnel(is_connect, reply.status());
        self.is_tunnel.store(is_tunnel, Relaxed);
        Ok(reply.map(body::incoming))
    }

    /// Connects, unless that has been done.
    pub(super) async fn open(&self) -> io::Result<MutexGuard<'_, Link>> {
        let mut link = self.link.lock().await;
        if let Link::Unused(connect) = &mut *link {
            let connected = connect.await;
            *link = Link::Failed;
            *link = Box::pin(self.start(connected?))
                .await
                .map_err(io::Error::other)?;
        }
        Ok(link)
    }

    /// Frees the buffers of an HTTP/1 connection that is between two requests, and gives its stream.
    pub(super) fn suspend(&self) -> Option<oneshot::Receiver<AnyStream>> {
        let Link::Http1(sender, orders) = &mut *self.link.try_lock().ok()? else {
            return None;
        };
        let (giver, stream) = oneshot::channel();
        let orders = orders.take_if(|_| sender.is_ready())?;
        orders.send(Order::GiveBack(giver)).ok().map(|()| stream)
    }

    /// Drops what is left of a suspended connection. With its stream, it can go on.
    pub(super) async fn replace(&self, stream: Option<AnyStream>) {
        *self.link.lock().await = match stream {
            Some(stream) => Link::Unused(Box::pin(async { Ok(stream) })),
            None => Link::Failed,
        };
    }

    /// Returns when the server takes no further request, unless it has opened a tunnel.
    pub(super) async fn closed(&self) {
        self.is_closed.subscribe().wait_for(|is| *is).await.or_log();
        if self.is_tunnel.load(Relaxed) {
            std::future::pending().await
        }
    }

    async fn start(&self, stream: AnyStream) -> hyper::Result<Link> {
        let stream = TokioIo::new(stream);
        if self.version == Version::Http2 {
            let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .max_header_list_size(LONGEST_HEAD as u32)
                .max_send_buf_size(BUFFER_SIZE)
                .handshake(stream)
                .await?;
            let is_closed = self.is_closed.clone();
            tokio::spawn(async move {
                connection.await.or_log();
                is_closed.send_replace(true);
            });
            return Ok(Link::Http2(sender));
        }
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(true)
            .max_headers(MOST_HEADERS)
            .max_header_size(LONGEST_HEAD)
            .max_buf_size(BUFFER_SIZE)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .handshake(stream)
            .await?;
        let (orders, order) = oneshot::channel();
        tokio::spawn(drive_http1(
            Box::new(connection),
            order,
            self.is_closed.clone(),
        ));
        Ok(Link::Http1(sender, Some(orders)))
    }
}

async fn drive_http1(
    mut connection: Box<http1::Connection<TokioIo<AnyStream>, Body>>,
    order: oneshot::Receiver<Order>,
    is_closed: watch::Sender<bool>,
) {
    let result = tokio::select! {
        biased;
        Ok(order) = order => match order {
            Order::AllowUpgrade => Box::new(connection.with_upgrades()).await,
            Order::GiveBack(giver) => return drop(giver.send(connection.into_parts().io.into_inner())),
        },
        result = &mut connection => result,
    };
    result.or_log();
    is_closed.send_replace(true);
}

pub(super) fn opens_tunnel(is_connect: bool, status: StatusCode) -> bool {
    status == StatusCode::SWITCHING_PROTOCOLS || is_connect && status.is_success()
}

/// Whether an HTTP/2 server had said that it takes no further request. The client may then repeat
/// it on a new connection.
fn was_not_served(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| cause.is_go_away() && cause.is_remote())
}
