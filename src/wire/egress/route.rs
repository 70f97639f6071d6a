//! What becomes of a connection once its protocol is known.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use super::connection::{Connection, Target, renamed};
use super::inspection::{self, ACCESS_DENIED, DECODE_ERROR};
use super::judge::Refusal;
use super::opening::{Hello, Malformed};
use super::requests::{Peer, Requests};
use super::start::{Opening, Start};
use crate::request::Traffic;
use crate::wire::client::proxy::Login;
use crate::wire::relay::relay;
use crate::wire::rewriter::Interest;
use crate::wire::server::{BoxFuture, Server, Version};
use crate::wire::stream::AnyStream;

const HTTPS_PORT: u16 = 443;

/// Serves a connection that leads to `target`, directly or through a proxy's tunnel.
pub fn serve(
    connection: Arc<Connection>,
    target: Target,
    client: AnyStream,
    server: AnyStream,
) -> BoxFuture<'static, io::Result<()>> {
    Box::pin(async move {
        let mut start = Start::new(client, Some(server));
        match start.read().await? {
            Opening::Tls(hello) => serve_tls(connection, target, start, hello).await,
            Opening::BadTls(Malformed(reason)) => {
                let what = format!("TLS to {}", target.admission.peer);
                connection.refuse(what, reason).await;
                say(start, &DECODE_ERROR).await
            }
            opening => serve_clear(connection, Peer::Clear(target), start, opening).await,
        }
    })
}

/// Serves a connection to the machine's proxy.
pub async fn serve_proxy(
    connection: Arc<Connection>,
    client: AnyStream,
    proxy: Server,
    logins: Vec<Login>,
) -> io::Result<()> {
    let mut start = Start::new(client, None);
    let reason = match start.read_head().await? {
        Opening::Http(Version::Http1) => {
            let (client, _) = start.into_streams().await?;
            return relay(
                client,
                proxy,
                Requests::new(connection, Peer::Proxy(logins), serve),
            )
            .await;
        }
        Opening::BadHttp(Malformed(reason)) => reason,
        _ => "it is not HTTP/1".into(),
    };
    let refusal = connection.refuse("a request to the proxy".into(), reason);
    say(start, &bad_request(refusal.await)).await
}

async fn serve_tls(
    connection: Arc<Connection>,
    own: Target,
    start: Start,
    hello: Hello,
) -> io::Result<()> {
    let Ok(target) = Box::pin(target_of_hello(&connection, own, &hello)).await else {
        return say(start, &ACCESS_DENIED).await;
    };
    let (origin, admission) = (target.origin(true), &target.admission);
    let interest = connection.rewriting.interest(&origin);
    if !admission.is_passed && (admission.has_rules() || interest == Interest::Now) {
        let (client, server) = streams(start).await?;
        let opened = Box::pin(inspection::open(
            &connection,
            &target,
            hello,
            client,
            server,
        ));
        let (client, server, is_http2) = opened.await?;
        let mut start = Start::new(client, Some(server));
        let opening = match is_http2 {
            true => Opening::Http(Version::Http2),
            false => start.read().await?,
        };
        return serve_clear(connection, Peer::Verified(target), start, opening).await;
    }
    if connection.allow(&target, Traffic::Encrypted).await.is_err() {
        return say(start, &ACCESS_DENIED).await;
    }
    if interest != Interest::Later || admission.is_passed {
        return start.carry().await;
    }
    tokio::select! {
        biased;
        () = connection.rewriting.wants(&origin) => Ok(()),
        result = start.carry() => result,
    }
}

async fn target_of_hello(
    connection: &Connection,
    own: Target,
    hello: &Hello,
) -> Result<Target, Refusal> {
    if let Some(name) = &hello.name {
        return connection.target_at(&own, name.clone()).await;
    }
    // Without a name, a web server gives whichever of its sites the request asks for. Clients of
    // other protocols often give no name, and their servers have one site.
    let peer = &own.admission.peer;
    let offers_http = (hello.protocols.iter()).any(|it| it == b"h2" || it.starts_with(b"http/"));
    if peer.host.as_ref() != Some(&own.host) || !offers_http && peer.port != Some(HTTPS_PORT) {
        return Ok(own);
    }
    let Some(address) = peer.address.map(|address| address.to_string()) else {
        let reason = "its hello names no server";
        return Err(connection.refuse(format!("TLS to {peer}"), reason).await);
    };
    let mut admission = connection.admit(renamed(peer, &address)).await?;
    if own.admission.has_rules() {
        admission = own.admission;
    }
    Ok(Target {
        admission,
        host: address,
        is_genuine: true,
    })
}

/// For bytes that guard can read.
async fn serve_clear(
    connection: Arc<Connection>,
    peer: Peer,
    mut start: Start,
    opening: Opening,
) -> io::Result<()> {
    let (Peer::Clear(target) | Peer::Verified(target)) = &peer else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let reason = match opening {
        Opening::Http(version) => {
            let (client, server) = streams(start).await?;
            let requests = Requests::new(connection, peer, serve);
            return relay(client, Server::new(server, version), requests).await;
        }
        Opening::BadHttp(Malformed(reason)) => reason,
        Opening::Nothing => return start.carry().await,
        _ if connection.allow(target, Traffic::NotHttp).await.is_err() => return Ok(()),
        _ if start.pass_first_line().await? => return start.carry().await,
        _ => "it did not look like HTTP or TLS until part of it had been passed on".into(),
    };
    let what = format!("a request to {}", target.admission.peer);
    say(start, &bad_request(connection.refuse(what, reason).await)).await
}

async fn streams(start: Start) -> io::Result<(AnyStream, AnyStream)> {
    let (client, server) = start.into_streams().await?;
    Ok((client, server.ok_or(io::ErrorKind::NotConnected)?))
}

/// Ends the connection with `last_words` for the client.
async fn say(start: Start, last_words: &[u8]) -> io::Result<()> {
    let (mut client, _) = start.into_streams().await?;
    client.write_all(last_words).await?;
    client.shutdown().await
}

fn bad_request(Refusal(text): Refusal) -> Vec<u8> {
    let head = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close";
    format!("{head}\r\nContent-Length: {}\r\n\r\n{text}", text.len()).into()
}
