//! Secrets on the wire. A bound secret takes its stand-in's place in requests to its own hosts, and
//! is taken out of their replies. Known secrets are masked in requests to the agent's model.

mod budget;
mod coding;
mod filter;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod head;
mod masking;
mod reply;
#[cfg(test)]
mod tests;
mod websocket;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use hyper::header::{SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;

use self::masking::Refusal;
use super::body::{Body, text_reply};
use super::relay::Takeover;
use super::rewriter::{FromTool, Interest, Origin, Rewriter};
use super::server::{BoxFuture, Server};
use crate::secrets::{Destination, Pair, Replacer, Secret, Table};

/// How many sets of secrets keep their automaton.
const MOST_CACHED: usize = 8;

/// What the rewriting needs of the run.
pub trait Run: Send + Sync + 'static {
    /// Whether the agent's model is at `origin`. It must not wait.
    fn is_model(&self, origin: &Origin) -> bool;

    /// A request to `origin` has been given `secret`.
    fn sent(&self, secret: &Secret, origin: &Origin);

    /// Tells the user about a request that could not be masked.
    fn refused(&self, text: &str);
}

pub struct Secrets<R> {
    table: Arc<Table>,
    run: R,
    replacers: Mutex<VecDeque<(Vec<Pair>, Arc<Replacer>)>>,
}

impl Origin {
    pub fn destination(&self) -> Destination<'_> {
        Destination {
            host: &self.host,
            port: self.port,
            is_tls: self.is_tls,
        }
    }
}

impl<R: Run> Secrets<R> {
    pub fn new(table: Arc<Table>, run: R) -> Self {
        Self {
            table,
            run,
            replacers: Mutex::default(),
        }
    }

    /// `None` if there is nothing to replace.
    fn replacer(&self, pairs: Vec<Pair>) -> io::Result<Option<Arc<Replacer>>> {
        if pairs.is_empty() {
            return Ok(None);
        }
        let mut cache = self.replacers.lock();
        if let Some((_, replacer)) = cache.iter().find(|(known, _)| *known == pairs) {
            return Ok(Some(replacer.clone()));
        }
        let replacer = Arc::new(Replacer::new(&pairs).map_err(io::Error::other)?);
        cache.truncate(MOST_CACHED - 1);
        cache.push_front((pairs, replacer.clone()));
        Ok(Some(replacer))
    }

    fn mask_for(&self, origin: &Origin) -> io::Result<Option<Arc<Replacer>>> {
        if !self.table.is_released() || !self.run.is_model(origin) {
            return Ok(None);
        }
        let secrets = self.table.select(Secret::is_distinctive);
        self.replacer(secrets.iter().flat_map(|it| it.spellings()).collect())
    }

    async fn rewrite(
        self: Arc<Self>,
        origin: &Origin,
        mut request: Request<Body>,
        server: &Server,
    ) -> io::Result<Response<Body>> {
        keep_upgrade_readable(&mut request);
        if let Some(mask) = self.mask_for(origin)? {
            request = match masking::mask(request, mask).await {
                Ok(masked) => masked,
                Err(Refusal::Broken(error)) => return Err(error),
                Err(refusal) => return Ok(self.refuse(origin, &refusal)),
            };
        }
        let bound = self.table.bound_to(origin.destination());
        let mut usable = bound.clone();
        if request.extensions().get::<FromTool>().is_none() && !head::only_fetches(&request) {
            usable.retain(|secret| !secret.is_for_tools);
        }
        let placed = head::put_in_place(&mut request, &usable);
        for secret in placed.secrets {
            self.run.sent(secret, origin);
        }
        // A server may also show a secret that an earlier request has brought.
        let spellings = bound.iter().flat_map(|secret| secret.spellings());
        let hiding = self.replacer(spellings.chain(placed.logins).collect())?;
        if hiding.is_some() {
            reply::ask_for_readable(request.headers_mut());
        }

        let mut reply = server.send(request).await?;
        if let Some(hiding) = &hiding {
            reply = reply::hide(reply, hiding.clone()).await?;
        }
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let origin = origin.clone();
            // Masking may begin while the socket is open.
            let mask = move || self.mask_for(&origin);
            let carry = move |client, server| websocket::carry(client, server, mask, hiding);
            reply.extensions_mut().insert(Takeover::new(carry));
        }
        Ok(reply)
    }

    fn refuse(&self, origin: &Origin, refusal: &Refusal) -> Response<Body> {
        let host = &origin.host;
        let text = format!(
            "a request to {host} could not be cleared of secrets: {refusal}; \
             to send it as it is, add pass = [\"{host}\"] under [tls]"
        );
        self.run.refused(&text);
        text_reply(StatusCode::BAD_REQUEST, format!("guard: denied: {text}\n"))
    }
}

/// Guard can read WebSocket messages that are not compressed, and no other protocol after HTTP.
/// A server may decline both, so the client goes on without.
fn keep_upgrade_readable(request: &mut Request<Body>) {
    let headers = request.headers_mut();
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    let mut offers = headers.get_all(UPGRADE).iter();
    if offers.any(|offer| !offer.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        headers.remove(UPGRADE);
    }
}

impl<R: Run> Rewriter for Arc<Secrets<R>> {
    fn interest(&self, origin: &Origin) -> Interest {
        if !self.table.bound_to(origin.destination()).is_empty() {
            Interest::Now
        } else if !self.run.is_model(origin) {
            Interest::Never
        } else if self.table.is_released() {
            Interest::Now
        } else {
            Interest::Later
        }
    }

    fn exchange<'a>(
        &'a self,
        origin: &'a Origin,
        request: Request<Body>,
        server: &'a Server,
    ) -> BoxFuture<'a, io::Result<Response<Body>>> {
        Box::pin(self.clone().rewrite(origin, request, server))
    }
}
