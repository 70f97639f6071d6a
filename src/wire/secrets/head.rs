//! Puts secrets in the place of their stand-ins, in a request's headers and query.
//!
//! The run chooses where it writes a stand-in. So a secret goes only where a server looks for a
//! credential, and not where it takes text to store or show, such as a title or a file's name.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{Method, Request, Uri};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::secrets::{Pair, Secret, is_secret_name};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Default)]
pub struct Placed<'a> {
    pub secrets: Vec<&'a Secret>,
    /// Each encoded Basic login that guard has made, with the one that the client sent.
    pub logins: Vec<Pair>,
}

pub fn put_in_place<'a, B>(request: &mut Request<B>, bound: &'a [Arc<Secret>]) -> Placed<'a> {
    let mut placed = Placed::default();
    if bound.is_empty() {
        return placed;
    }
    for (name, value) in request.headers_mut() {
        let secrets = bound.iter().filter(|secret| header_takes(name, secret));
        // A secret with a line end is no value of a header, and stays out.
        let real = placed.in_header(value.as_bytes(), secrets);
        if let Some(mut real) = real.and_then(|real| HeaderValue::from_bytes(&real).ok()) {
            real.set_sensitive(true);
            *value = real;
        }
    }
    if let Some(uri) = placed.in_uri(request.uri(), bound) {
        *request.uri_mut() = uri;
    }
    placed
}

/// Whether the server will take `request` for one that changes nothing.
pub fn only_fetches<B>(request: &Request<B>) -> bool {
    let (method, uri) = (request.method(), request.uri());
    let mut names = request.headers().keys();
    let is_overridden = names.any(|name| name.as_str().contains("-method"))
        || uri.query().is_some_and(|query| {
            percent_decode_str(query)
                .decode_utf8_lossy()
                .contains("_method")
        });
    let is_git_fetch = method == Method::POST && uri.path().ends_with("/git-upload-pack");
    (method == Method::GET || method == Method::HEAD || is_git_fetch) && !is_overridden
}

/// A service of the user's may take its secret under any name. The built-in ones do not.
fn header_takes(name: &HeaderName, secret: &Secret) -> bool {
    let name = name.as_str();
    let is_shown = ["host", "user-agent", "referer", "origin"].contains(&name);
    name == "authorization"
        || name == "sec-websocket-protocol"
        || parameter_takes(name, secret) && !is_shown && !name.starts_with("content-")
}

fn parameter_takes(name: &str, secret: &Secret) -> bool {
    secret.is_declared || name == "key" || is_secret_name(name.as_bytes())
}

impl<'a> Placed<'a> {
    fn in_header(
        &mut self,
        value: &[u8],
        secrets: impl Iterator<Item = &'a Arc<Secret>>,
    ) -> Option<Vec<u8>> {
        let (scheme, encoded) = value.split_at(value.len().min("Basic ".len()));
        let encoded = Some(encoded.trim_ascii()).filter(|_| scheme.eq_ignore_ascii_case(b"Basic "));
        let secrets: Vec<_> = secrets.collect();
        if let Some(real) = self.in_text(value, secrets.iter().copied()) {
            return Some(real);
        }
        let login = STANDARD.decode(encoded?).ok()?;
        let real = STANDARD.encode(self.in_text(&login, secrets.into_iter())?);
        self.logins.push((real.clone().into(), encoded?.to_vec()));
        Some([scheme, real.as_bytes()].concat())
    }

    fn in_uri(&mut self, uri: &Uri, bound: &'a [Arc<Secret>]) -> Option<Uri> {
        let mut fields = Vec::new();
        for field in uri.query()?.split('&') {
            let (name, value) = field.split_once('=').unwrap_or((field, ""));
            let secrets = bound.iter().filter(|secret| parameter_takes(name, secret));
            let real = self.in_text(&Vec::from_iter(percent_decode_str(value)), secrets);
            fields.push(real.map_or(field.to_owned(), |real| {
                format!("{name}={}", percent_encode(&real, RESERVED))
            }));
        }
        let mut parts = uri.clone().into_parts();
        parts.path_and_query = Some(
            format!("{}?{}", uri.path(), fields.join("&"))
                .parse()
                .ok()?,
        );
        Uri::from_parts(parts).ok()
    }

    /// `None` if `text` holds no stand-in.
    fn in_text(
        &mut self,
        text: &[u8],
        secrets: impl Iterator<Item = &'a Arc<Secret>>,
    ) -> Option<Vec<u8>> {
        let mut real = None;
        for secret in secrets {
            let text = real.as_deref().unwrap_or(text);
            if let Some(start) = memmem::find(text, secret.stand_in.as_bytes()) {
                let after = &text[start + secret.stand_in.len()..];
                real = Some([&text[..start], &secret.meaning, after].concat());
                self.secrets.push(secret);
            }
        }
        real
    }
}
