//! Opens a client's TLS. Guard first verifies the real server, and only then answers in its name.

use std::io;
use std::sync::Arc;

use rustls::Error;
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;

use super::connection::{Connection, Target};
use super::opening::Hello;
use crate::wire::runtime;
use crate::wire::stream::{self, AnyStream};

/// Fatal alerts, as they are sent before there are keys.
pub const ACCESS_DENIED: [u8; 7] = fatal_alert(49);
pub const DECODE_ERROR: [u8; 7] = fatal_alert(50);
const HANDSHAKE_FAILURE: [u8; 7] = fatal_alert(40);

const fn fatal_alert(description: u8) -> [u8; 7] {
    [21, 3, 3, 0, 2, 2, description]
}

/// The decrypted streams of the client and the server, and whether both have agreed on HTTP/2.
pub async fn open(
    connection: &Connection,
    target: &Target,
    hello: Hello,
    mut client: AnyStream,
    server: AnyStream,
) -> io::Result<(AnyStream, AnyStream, bool)> {
    let (judge, trust) = (connection.judge.clone(), connection.trust.clone());
    let host = &target.host;
    // A client that rejects the certificate may end at once, and must still be told why.
    let warn = runtime::blocking(move || trust.connector().map(|_| judge.warner())).await??;
    let connecting = connection
        .trust
        .connector()?
        .connect(host, hello.protocols, server);
    let server = match connecting.await {
        Ok(server) => server,
        Err(error) => {
            if let Some(text) = explain_server(&error, target) {
                runtime::blocking(move || warn("tls.server", &text)).await?;
                client.write_all(&HANDSHAKE_FAILURE).await?;
                client.shutdown().await?;
            }
            return Err(error);
        }
    };
    let protocol = server.get_ref().1.alpn_protocol();
    let is_http2 = protocol == Some(b"h2");
    let mut hosts = vec![host.clone()];
    let address = target
        .admission
        .peer
        .address
        .filter(|_| hello.name.is_none());
    hosts.extend(address.map(|it| it.to_string()).filter(|it| it != host));
    let config = connection.trust.authority()?.server(hosts, protocol)?;
    match TlsAcceptor::from(Arc::new(config)).accept(client).await {
        Ok(client) => Ok((stream::tls(client), stream::tls(server), is_http2)),
        Err(error) => {
            let text = explain_client(&error, target);
            runtime::blocking(move || warn("tls.rejected", &text)).await?;
            Err(error)
        }
    }
}

fn tls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

/// `None` if the connection just broke, which the client sees for itself.
fn explain_server(error: &io::Error, target: &Target) -> Option<String> {
    let (host, way_out) = (&target.host, way_out(target));
    Some(match tls_error(error)? {
        error @ Error::InvalidCertificate(_) => format!(
            "cannot verify {host}: {error}. Name its authority in SSL_CERT_FILE when you start \
             guard, or {way_out}"
        ),
        error => format!(
            "cannot inspect {host}: {error}. If it needs a client certificate or an \
             older TLS, {way_out}"
        ),
    })
}

fn explain_client(error: &io::Error, target: &Target) -> String {
    let (host, way_out) = (&target.host, way_out(target));
    match tls_error(error) {
        Some(_) => format!(
            "a program rejected guard's certificate for {host}. Have it trust $SSL_CERT_FILE, or \
             {way_out}"
        ),
        None => format!(
            "a program hung up on guard's certificate for {host}. If it does not trust \
             $SSL_CERT_FILE, {way_out}"
        ),
    }
}

fn way_out(target: &Target) -> String {
    let setting = format!("set `[tls] pass = [\"{}\"]` in your policy", target.host);
    match target.admission.has_rules() {
        true => format!("{setting}, and allow the whole host"),
        false => setting,
    }
}
