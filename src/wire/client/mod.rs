//! Guard's own requests, such as those to its model. They follow the proxy variables and the trust
//! settings as curl does. A redirect is not followed: it would take a key to a server that the user
//! did not name.

pub mod proxy;

use std::fmt::{self, Display, Formatter};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{
    AUTHORIZATION, HOST, HeaderName, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT,
};
use hyper::http::request::Parts;
use hyper::{Request, Response};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use url::{Position, Url};

use self::proxy::{Kind, Login, Proxy, host_of};
use super::server::{Server, Version};
use super::stream::AnyStream;
use super::tcp::Tcp;
use super::tls::roots::Roots;
use super::tls::verify::Connector;
use super::{body, runtime};

#[derive(Debug)]
pub enum Error {
    Timeout,
    ReplyTooLarge,
    /// Trying again would not help: a setting or a certificate is wrong, or nothing listens.
    Lasting(io::Error),
    Transient(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::FileTooLarge => Self::ReplyTooLarge,
            ErrorKind::ConnectionRefused
            | ErrorKind::InvalidData
            | ErrorKind::InvalidInput
            | ErrorKind::NotFound
            | ErrorKind::PermissionDenied => Self::Lasting(error),
            _ => Self::Transient(error),
        }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Timeout => out.write_str("no answer in time"),
            Self::ReplyTooLarge => out.write_str("its reply is too large"),
            Self::Lasting(error) | Self::Transient(error) => error.fmt(out),
        }
    }
}

impl std::error::Error for Error {}

/// Posts to one URL, and keeps its connections for the next time. Making one does nothing yet.
#[derive(Clone)]
pub struct Client(Arc<Endpoint>);

struct Endpoint {
    url: Url,
    connector: OnceCell<Connector>,
    idle: Mutex<Vec<Server>>,
}

impl Client {
    pub fn new(url: Url) -> Self {
        Self(Arc::new(Endpoint {
            url,
            connector: OnceCell::new(),
            idle: Mutex::default(),
        }))
    }

    /// Waits for the whole reply, whatever its status.
    pub fn post<N: AsRef<str>, V: AsRef<str>>(
        &self,
        headers: &[(N, V)],
        body: impl Into<Bytes>,
        timeout: Duration,
        largest_reply: usize,
    ) -> Result<Response<Bytes>, Error> {
        let proxy = Proxy::for_url(&self.0.url, |name| std::env::var(name).ok())?;
        let head = self.0.head(headers, proxy.as_ref());
        let head = head.map_err(|error| Error::Lasting(io::Error::other(error)))?;
        let (endpoint, body) = (self.0.clone(), body.into());
        let exchange = async move {
            let exchange = endpoint.exchange(proxy.as_ref(), head, body, largest_reply);
            tokio::time::timeout(timeout, exchange).await
        };
        Ok(runtime::block_on(exchange)?.map_err(|_| Error::Timeout)??)
    }
}

impl Endpoint {
    /// Whether `proxy` gets the request itself, and not a tunnel.
    fn is_forwarded_by(&self, proxy: &Proxy) -> bool {
        self.url.scheme() == "http" && proxy.kind != Kind::Socks
    }

    fn head<N: AsRef<str>, V: AsRef<str>>(
        &self,
        headers: &[(N, V)],
        proxy: Option<&Proxy>,
    ) -> hyper::http::Result<Parts> {
        let authority = &self.url[Position::BeforeHost..Position::AfterPort];
        let path = &self.url[Position::BeforePath..Position::AfterQuery];
        let forwarding = proxy.filter(|proxy| self.is_forwarded_by(proxy));
        let mut request = match forwarding {
            Some(_) => Request::post(format!("http://{authority}{path}")),
            None => Request::post(path),
        }
        .header(HOST, authority)
        .header(USER_AGENT, concat!("guard/", env!("CARGO_PKG_VERSION")));
        if let Some(login) = forwarding.and_then(Proxy::authorization) {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
        if let Some(login) = Login::of(&self.url) {
            request = request.header(AUTHORIZATION, login.basic());
        }
        let (mut head, ()) = request.body(())?.into_parts();
        for (name, value) in headers {
            let name = HeaderName::try_from(name.as_ref())?;
            head.headers
                .insert(name, HeaderValue::try_from(value.as_ref())?);
        }
        Ok(head)
    }

    async fn exchange(
        &self,
        proxy: Option<&Proxy>,
        head: Parts,
        content: Bytes,
        largest_reply: usize,
    ) -> io::Result<Response<Bytes>> {
        let (server, reply) = loop {
            let idle = self.idle.lock().pop();
            let is_new = idle.is_none();
            let server = match idle {
                Some(server) => server,
                None => Server::new(self.connect(proxy).await?, Version::Http1),
            };
            let request = Request::from_parts(head.clone(), body::full(content.clone()));
            match server.send(request).await {
                // The server has closed it meanwhile.
                Err(_) if !is_new => {}
                reply => break (server, reply?),
            }
        };
        let (head, content) = reply.into_parts();
        let content = body::collect(content, largest_reply).await?;
        self.idle.lock().push(server);
        Ok(Response::from_parts(head, content))
    }

    async fn connect(&self, proxy: Option<&Proxy>) -> io::Result<AnyStream> {
        let host = host_of(&self.url);
        let stream = match proxy {
            None => dial(&host, self.url.port_or_known_default().unwrap_or_default()).await?,
            Some(proxy) => self.connect_through(proxy).await.map_err(|error| {
                io::Error::new(error.kind(), format!("proxy {}: {error}", proxy.host))
            })?,
        };
        match self.url.scheme() {
            "https" => self.secure(&host, stream).await,
            _ => Ok(stream),
        }
    }

    async fn connect_through(&self, proxy: &Proxy) -> io::Result<AnyStream> {
        let mut stream = dial(&proxy.host, proxy.port_or_default()).await?;
        if proxy.kind == Kind::Https {
            stream = self.secure(&proxy.host, stream).await?;
        }
        if self.is_forwarded_by(proxy) {
            return Ok(stream);
        }
        proxy.tunnel(stream, &self.url).await
    }

    async fn secure(&self, host: &str, stream: AnyStream) -> io::Result<AnyStream> {
        let load = || async { runtime::blocking(|| Connector::new(&Roots::of_curl()?)).await? };
        let connector = self.connector.get_or_try_init(load).await?;
        Ok(super::stream::tls(
            connector.connect(host, Vec::new(), stream).await?,
        ))
    }
}

/// Tries the addresses of `host` in turn. One that is silent does not hold up the next for long.
async fn dial(host: &str, port: u16) -> io::Result<AnyStream> {
    const HEAD_START: Duration = Duration::from_millis(200);
    crate::sys::nss::use_only_built_in_sources();
    let mut attempts = tokio::task::JoinSet::new();
    let mut addresses = tokio::net::lookup_host((host, port)).await?;
    let mut failure = io::Error::from(ErrorKind::NotFound);
    loop {
        let next = addresses.next();
        if let Some(address) = next {
            attempts.spawn(tokio::net::TcpStream::connect(address));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt.transpose()? {
                Some(Ok(socket)) => return Ok(Box::new(Tcp::to_server(socket, Arc::default()))),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = tokio::time::sleep(HEAD_START), if next.is_some() => {}
        }
    }
}
