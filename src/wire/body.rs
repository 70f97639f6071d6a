//! The bodies of HTTP messages, which stream through guard.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Body::new(Full::new(bytes.into()).map_err(|never| match never {}))
}

pub(super) fn incoming(body: Incoming) -> Body {
    Body::new(Received { body, error: None })
}

/// A body from a peer. Its error comes one turn late: hyper drops what it has not yet written when
/// a body fails, and the receiver should get all that came before the failure.
struct Received {
    body: Incoming,
    error: Option<hyper::Error>,
}

impl hyper::body::Body for Received {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(error) = self.error.take() {
            return Poll::Ready(Some(Err(io::Error::other(error))));
        }
        match ready!(Pin::new(&mut self.body).poll_frame(context)).transpose() {
            Ok(frame) => Poll::Ready(frame.map(Ok)),
            Err(error) => {
                self.error = Some(error);
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.error.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// `body`, which keeps `value` until it is dropped.
pub(super) fn holding(body: Body, value: impl Send + 'static) -> Body {
    Body::new(body.map_err(move |error| {
        let _kept = &value;
        error
    }))
}

/// A reply of guard's own.
pub fn text_reply(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    let mut reply = Response::new(full(text));
    *reply.status_mut() = status;
    let plain = HeaderValue::from_static("text/plain; charset=utf-8");
    reply.headers_mut().insert(CONTENT_TYPE, plain);
    reply
}

/// Reads all of `body`. Past `limit` bytes, the error's kind is `FileTooLarge`.
pub async fn collect(mut body: Body, limit: usize) -> io::Result<Bytes> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        if whole.len() + data.len() > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        whole.extend_from_slice(&data);
    }
    Ok(whole.into())
}

/// Rewrites a body piece by piece. An error breaks the message off, which its receiver can tell.
pub trait Transform: Send + Unpin + 'static {
    /// What can be passed on now that `piece` has come. It may be empty.
    fn push(&mut self, piece: Bytes) -> io::Result<Bytes>;

    /// What was held back, once the body has ended.
    fn finish(&mut self) -> io::Result<Bytes>;
}

/// The caller must remove `Content-Length` if `transform` can change the length.
pub fn transformed(body: Body, transform: impl Transform) -> Body {
    if hyper::body::Body::is_end_stream(&body) {
        return body;
    }
    Body::new(Transformed {
        body,
        transform: Some(transform),
        trailers: None,
    })
}

struct Transformed<T> {
    body: Body,
    /// `None` once it has finished.
    transform: Option<T>,
    trailers: Option<Frame<Bytes>>,
}

impl<T: Transform> hyper::body::Body for Transformed<T> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while let Some(transform) = &mut this.transform {
            let frame = ready!(Pin::new(&mut this.body).poll_frame(context)).transpose()?;
            let output = match frame.map(Frame::into_data) {
                Some(Ok(piece)) => transform.push(piece)?,
                end => {
                    let rest = transform.finish()?;
                    this.trailers = end.and_then(Result::err);
                    this.transform = None;
                    rest
                }
            };
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output))));
            }
        }
        Poll::Ready(this.trailers.take().map(Ok))
    }
}
