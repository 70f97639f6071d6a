//! Judges each HTTP request of a connection: the host that it is for, and its method and path.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, HeaderValue, PROXY_AUTHORIZATION, UPGRADE};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use parking_lot::Mutex;

use super::authority::{self, Named};
use super::connection::{Connection, Target, renamed};
use super::judge::{Refusal, Relation};
use super::opening::Malformed;
use crate::request::http::without_dot_segments;
use crate::request::{self, HttpRequest, Traffic, is_localhost};
use crate::wire::body::{Body, text_reply};
use crate::wire::client::proxy::Login;
use crate::wire::relay::{Handler, Takeover};
use crate::wire::rewriter::{FromTool, Interest};
use crate::wire::server::{BoxFuture, Server};
use crate::wire::stream::AnyStream;

/// Many frameworks take the method from one of these, where it is given.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// Who is at the other end.
pub enum Peer {
    /// The machine's proxy, with the logins that guard's environment has for it.
    Proxy(Vec<Login>),
    Clear(Target),
    /// Behind TLS, with a certificate for this target.
    Verified(Target),
}

/// Serves the tunnel that a `CONNECT` opens.
pub type ServeTunnel =
    fn(Arc<Connection>, Target, AnyStream, AnyStream) -> BoxFuture<'static, io::Result<()>>;

pub struct Requests {
    connection: Arc<Connection>,
    peer: Peer,
    serve_tunnel: ServeTunnel,
    /// The latest host that was allowed, which is not judged again.
    latest: Mutex<Option<(Named, Target)>>,
}

enum Rejection {
    Malformed(Malformed),
    Denied(Refusal),
    NoProxy(String),
}

impl From<Malformed> for Rejection {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::Denied(refusal)
    }
}

impl Handler for Requests {
    async fn handle(&self, request: Request<Body>, server: &Server) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let (version, is_connect) = (head.version, head.method == Method::CONNECT);
        let target = match Box::pin(self.judge(&mut head, server)).await {
            Ok(target) => target,
            Err(rejection) => return Ok(Box::pin(self.reject(rejection, version)).await),
        };
        if target.admission.is_from_tool {
            head.extensions.insert(FromTool);
        }
        let (request, rewriting) = (Request::from_parts(head, body), &self.connection.rewriting);
        let origin = target.origin(matches!(self.peer, Peer::Verified(_)));
        let is_certain = origin.is_tls || target.is_genuine;
        let sent = match rewriting
            .rewriter
            .get()
            .filter(|_| is_certain && !is_connect)
        {
            Some(rewriter) if rewriter.interest(&origin) == Interest::Now => {
                rewriter.exchange(&origin, request, server).await
            }
            _ => server.send(request).await,
        };
        match sent {
            Ok(mut reply) if is_connect => {
                let (connection, serve) = (self.connection.clone(), self.serve_tunnel);
                let takeover =
                    Takeover::new(move |client, server| serve(connection, target, client, server));
                reply.extensions_mut().insert(takeover);
                Ok(reply)
            }
            sent => sent,
        }
    }
}

impl Requests {
    pub fn new(connection: Arc<Connection>, peer: Peer, serve_tunnel: ServeTunnel) -> Self {
        Self {
            connection,
            peer,
            serve_tunnel,
            latest: Mutex::default(),
        }
    }

    /// Leaves `head` as the server should get it.
    async fn judge(&self, head: &mut Parts, server: &Server) -> Result<Target, Rejection> {
        let target = self.judge_host(head, server).await?;
        if let Peer::Proxy(logins) = &self.peer {
            log_in(head, logins)?;
        }
        if head.method == Method::CONNECT {
            return Ok(target);
        }
        let upgrades = head.headers.get_all(UPGRADE).iter();
        let protocols = upgrades.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        let protocols: Vec<_> = protocols
            .map(|it| it.trim_ascii().to_ascii_lowercase())
            .collect();
        // After these, further requests would pass unread. A server is free to ignore the offer.
        if protocols
            .iter()
            .any(|it| it.starts_with(b"h2") || it.starts_with(b"http/") || it.starts_with(b"tls/"))
        {
            head.headers.remove(UPGRADE);
        } else if protocols.iter().any(|protocol| protocol != b"websocket") {
            self.connection.allow(&target, Traffic::NotHttp).await?;
        }
        if target.admission.has_rules() {
            resolve_dot_segments(head)?;
            for method in methods_of(head)? {
                let request = HttpRequest::new(method.as_str(), head.uri.path());
                self.connection.allow(&target, request.into()).await?;
            }
        }
        Ok(target)
    }

    async fn judge_host(&self, head: &mut Parts, server: &Server) -> Result<Target, Rejection> {
        let mut named = match (authority::named_by(head)?, &self.peer) {
            (Some(named), _) => named,
            (None, Peer::Clear(own) | Peer::Verified(own)) => return Ok(own.clone()),
            (None, Peer::Proxy(_)) => return Err(Malformed::from("it names no host").into()),
        };
        // A client that looks names up itself may have got a placeholder.
        let address = named.host.parse().ok();
        if let Some(name) = address.and_then(|it| self.connection.judge.name_behind(it)) {
            named.host = name.to_string();
        }
        if named.is_for_proxy || matches!(self.peer, Peer::Proxy(_)) {
            authority::address_to_proxy(head, &named)?;
        }
        let is_connect = head.method == Method::CONNECT;
        let latest = self.latest.lock().clone();
        if let Some((_, target)) = latest.filter(|(latest, _)| *latest == named && !is_connect) {
            return Ok(target);
        }
        let target = match &self.peer {
            Peer::Proxy(_) => self.admit_at_proxy(&named, server).await?,
            Peer::Clear(own) | Peer::Verified(own) => {
                self.find_target(own, &named, is_connect).await?
            }
        };
        if !is_connect {
            *self.latest.lock() = Some((named, target.clone()));
        }
        Ok(target)
    }

    async fn admit_at_proxy(&self, named: &Named, proxy: &Server) -> Result<Target, Rejection> {
        let (connection, peer) = (&self.connection, behind_proxy(named));
        let admission = connection.ask(move |judge| judge.admit(peer)).await?;
        let reached = proxy
            .open()
            .await
            .map(drop)
            .map_err(|error| error.to_string());
        let (peer, outcome) = (admission.peer.clone(), reached.clone());
        let report = connection.ask(move |judge| {
            judge.completed(peer, outcome.as_ref().map_err(String::as_str).copied());
            Ok(())
        });
        report.await?;
        reached.map_err(Rejection::NoProxy)?;
        Ok(Target {
            admission,
            host: named.host.clone(),
            is_genuine: true,
        })
    }

    /// For a request that names a host on a connection to `own`.
    async fn find_target(
        &self,
        own: &Target,
        named: &Named,
        is_connect: bool,
    ) -> Result<Target, Refusal> {
        let connection = &self.connection;
        let is_own = !is_connect
            && (!named.is_for_proxy || own.admission.peer.port == Some(named.port))
            && connection.relation(own, &named.host) == Relation::Same;
        if let Peer::Verified(_) = self.peer {
            return match is_own {
                true => Ok(own.clone()),
                false => Err(connection.refuse_other(own, &named.host).await),
            };
        }
        if is_own || !named.is_for_proxy {
            return connection.target_at(own, named.host.clone()).await;
        }
        if own.admission.has_rules() {
            return Err(connection.refuse_other(own, &named.host).await);
        }
        Ok(Target {
            admission: connection.admit(behind_proxy(named)).await?,
            host: named.host.clone(),
            is_genuine: false,
        })
    }

    async fn reject(&self, rejection: Rejection, version: Version) -> Response<Body> {
        let reply = match rejection {
            Rejection::Denied(Refusal(text)) => {
                let mut reply = text_reply(StatusCode::FORBIDDEN, text);
                (reply.extensions_mut()).insert(ReasonPhrase::from_static(b"Denied by guard"));
                reply
            }
            Rejection::NoProxy(reason) => {
                text_reply(StatusCode::BAD_GATEWAY, format!("guard: {reason}\n"))
            }
            Rejection::Malformed(Malformed(reason)) => {
                let what = match &self.peer {
                    Peer::Proxy(_) => "a request to the proxy".into(),
                    Peer::Clear(own) | Peer::Verified(own) => {
                        format!("a request to {}", own.admission.peer)
                    }
                };
                let Refusal(text) = self.connection.refuse(what, reason).await;
                text_reply(StatusCode::BAD_REQUEST, text)
            }
        };
        as_last(reply, version)
    }
}

/// Over HTTP/1, the request's body is still unread.
fn as_last(mut reply: Response<Body>, version: Version) -> Response<Body> {
    if version != Version::HTTP_2 {
        (reply.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
    }
    reply
}

/// The run has only a stand-in for the password in a proxy's variable.
fn log_in(head: &mut Parts, logins: &[Login]) -> Result<(), Malformed> {
    if let Some(given) = head.headers.get_mut(PROXY_AUTHORIZATION)
        && let Some(login) = logins
            .iter()
            .find(|login| login.is_user_of(given.as_bytes()))
    {
        *given = login.basic().try_into()?;
    }
    Ok(())
}

fn behind_proxy(named: &Named) -> request::Peer {
    let peer = request::Peer {
        // To a proxy this name means its own machine, and a wildcard must not lead there.
        address: is_localhost(&named.host).then_some(Ipv4Addr::LOCALHOST.into()),
        port: Some(named.port),
        ..request::Peer::default()
    };
    renamed(&peer, &named.host)
}

/// Servers differ in whether they do this, so the server gets the path that is judged.
fn resolve_dot_segments(head: &mut Parts) -> Result<(), Malformed> {
    let path = without_dot_segments(head.uri.path());
    if path != head.uri.path() && head.uri.path() != "*" {
        let query = head
            .uri
            .query()
            .map_or(String::new(), |it| format!("?{it}"));
        let mut parts = head.uri.clone().into_parts();
        parts.path_and_query = Some(format!("{path}{query}").parse()?);
        head.uri = Uri::from_parts(parts)?;
    }
    Ok(())
}

/// Each method that the server might take the request for.
fn methods_of(head: &Parts) -> Result<Vec<Method>, Malformed> {
    let mut methods = vec![head.method.clone()];
    let in_headers = METHOD_OVERRIDES
        .iter()
        .flat_map(|it| head.headers.get_all(*it));
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let in_query = query.filter(|(name, _)| name == "_method");
    let in_query = in_query.map(|(_, value)| value.as_bytes().to_vec());
    for name in in_headers.map(|it| it.as_bytes().to_vec()).chain(in_query) {
        let method = Method::from_bytes(&name.to_ascii_uppercase())?;
        if !methods.contains(&method) {
            methods.push(method);
        }
    }
    if methods.len() > 2 || methods.iter().any(|method| method.as_str().len() > 32) {
        return Err("its method is not clear".into());
    }
    Ok(methods)
}
