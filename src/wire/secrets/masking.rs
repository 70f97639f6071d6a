//! Masks secrets in the body of a request to the model. One that holds none goes on as it came.

use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use hyper::body::Body as _;
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use hyper::{HeaderMap, Request};

use super::budget::{self, LARGEST};
use super::coding;
use super::filter::{Filter, Format};
use crate::secrets::{Length, Replacer};
use crate::wire::body::{self, Body, Transform};

/// Why a request does not go on.
#[derive(Debug)]
pub enum Refusal {
    /// The client broke it off.
    Broken(io::Error),
    TooLarge,
    TooMany,
    Unreadable(io::Error),
    Signed,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Broken(error) => error.fmt(out),
            Self::TooLarge => write!(out, "it is larger than {} MB", LARGEST >> 20),
            Self::TooMany => out.write_str("too many large requests are under way"),
            Self::Unreadable(error) => write!(out, "guard cannot decompress it ({error})"),
            Self::Signed => out.write_str("it holds one, and is signed"),
        }
    }
}

impl Refusal {
    fn of(error: io::Error, otherwise: fn(io::Error) -> Self) -> Self {
        match error.kind() {
            io::ErrorKind::FileTooLarge => Self::TooLarge,
            io::ErrorKind::OutOfMemory => Self::TooMany,
            _ => otherwise(error),
        }
    }
}

pub async fn mask(request: Request<Body>, mask: Arc<Replacer>) -> Result<Request<Body>, Refusal> {
    let (mut head, body) = request.into_parts();
    let (codings, format) = (coding::codings_of(&head.headers), Format::of(&head.headers));
    let size = body.size_hint().exact();
    let is_small = size.is_some_and(|size| size <= LARGEST as u64);
    if codings.is_empty() && !is_small && !is_signed(&head.headers) {
        let length = size.map_or(Length::MayChange, |_| Length::Fixed);
        let masked = body::transformed(body, Filter::new(mask, format, length));
        return Ok(Request::from_parts(head, masked));
    }

    let sent = budget::collect(body).await;
    let sent = sent.map_err(|error| Refusal::of(error, Refusal::Broken))?;
    let (filter, copy) = (Filter::new(mask, format, Length::MayChange), sent.clone());
    let masked = coding::in_turn(move || mask_whole(copy, &codings, filter)).await;
    let Some(masked) = masked.map_err(|error| Refusal::of(error, Refusal::Unreadable))? else {
        return Ok(Request::from_parts(head, body::full(sent)));
    };
    if is_signed(&head.headers) {
        return Err(Refusal::Signed);
    }
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove(TRANSFER_ENCODING);
    head.headers.insert(CONTENT_LENGTH, masked.len().into());
    Ok(Request::from_parts(head, body::full(masked)))
}

/// The body masked and uncompressed, if it holds a secret.
fn mask_whole(body: Bytes, codings: &[String], mut filter: Filter) -> io::Result<Option<Bytes>> {
    let plain = match codings {
        [] => body,
        _ => coding::decode(&body, codings)?.into(),
    };
    let masked = [filter.push(plain.clone())?, filter.finish()?].concat();
    (masked != plain).then(|| budget::hold(masked)).transpose()
}

/// Whether the server would notice a change of the body.
fn is_signed(headers: &HeaderMap) -> bool {
    let digests = ["content-digest", "content-md5", "digest", "repr-digest"];
    let login = headers.get(AUTHORIZATION);
    login.is_some_and(|login| login.as_bytes().starts_with(b"AWS4-"))
        || digests.iter().any(|name| headers.contains_key(*name))
}
