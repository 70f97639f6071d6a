//! Takes secrets out of a reply.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame};
use hyper::ext::ReasonPhrase;
use hyper::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue, RANGE, TRANSFER_ENCODING,
};
use hyper::{HeaderMap, Response};

use super::filter::{Filter, Format, Gunzip};
use super::{budget, coding};
use crate::secrets::{Length, Replacer};
use crate::wire::body::{self, Body, Transform};

/// Leaves gzip as a request's only compression, since guard can read that as it streams.
pub fn ask_for_readable(headers: &mut HeaderMap) {
    headers.remove("grpc-accept-encoding");
    headers.remove("connect-accept-encoding");
    if let Some(offer) = headers.get(ACCEPT_ENCODING) {
        // A range of a compressed body cannot be read by itself.
        let takes_gzip = memchr::memmem::find(offer.as_bytes(), b"gzip").is_some()
            && !headers.contains_key(RANGE);
        let coding = if takes_gzip { "gzip" } else { "identity" };
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding));
    }
}

pub async fn hide(reply: Response<Body>, hiding: Arc<Replacer>) -> io::Result<Response<Body>> {
    let (mut head, body) = reply.into_parts();
    hide_in_headers(&mut head.headers, &hiding);
    let reason = head.extensions.get::<ReasonPhrase>();
    if reason.is_some_and(|reason| changed(reason.as_bytes(), &hiding).is_some()) {
        head.extensions.remove::<ReasonPhrase>();
    }
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, body));
    }

    let (codings, format) = (coding::codings_of(&head.headers), Format::of(&head.headers));
    if !codings.is_empty() {
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
    }
    let length = match head.headers.get(CONTENT_LENGTH) {
        Some(_) => Length::Fixed,
        None => Length::MayChange,
    };
    let mut filter = Filter::new(hiding.clone(), format, length);
    let body = match &codings[..] {
        [] => body::transformed(body, filter),
        [coding] if coding == "gzip" => body::transformed(body, Gunzip::new(filter)),
        // The server has used a coding that the request did not offer.
        _ => {
            let whole = budget::collect(body).await?;
            let hidden = coding::in_turn(move || {
                let plain = coding::decode(&whole, &codings)?;
                budget::hold([filter.push(plain.into())?, filter.finish()?].concat())
            });
            body::full(hidden.await?)
        }
    };
    let body = body.map_frame(move |frame| match frame.into_trailers() {
        Ok(mut trailers) => {
            hide_in_headers(&mut trailers, &hiding);
            Frame::trailers(trailers)
        }
        Err(data) => data,
    });
    Ok(Response::from_parts(head, Body::new(body)))
}

fn hide_in_headers(headers: &mut HeaderMap, hiding: &Replacer) {
    for value in headers.values_mut() {
        if let Some(hidden) = changed(value.as_bytes(), hiding) {
            *value = HeaderValue::from_bytes(&hidden).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

fn changed(text: &[u8], hiding: &Replacer) -> Option<Vec<u8>> {
    match hiding.replace(text, Length::MayChange) {
        Cow::Borrowed(_) => None,
        Cow::Owned(hidden) => Some(hidden),
    }
}
