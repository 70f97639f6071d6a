//! Connections to this machine's HTTP proxy. Guard reads each request, judges the host that it is
//! for, and passes on its own wording of it. A connection carries one request or one tunnel, so
//! nothing follows that was not judged.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::debug::OrLog;
use crate::request::{Peer, is_localhost};
use crate::supervisor::net::requester::Requester;
use crate::wire::http::{self, Body, ProxyRequest};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER: usize = 64 << 10;

pub fn serve(requester: Requester, proxy: SocketAddr, client: &TcpStream) -> io::Result<()> {
    let mut from_client = BufReader::with_capacity(BUFFER, client);
    let request = match http::read(&mut from_client).and_then(|head| {
        ProxyRequest::parse(&head, &|address| {
            requester
                .network
                .names
                .withheld(address)
                .map(|withheld| withheld.name)
        })
    }) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            return refuse(
                client,
                "400 Bad Request",
                &format!("guard: refused a request to the proxy: {error}\n"),
            );
        }
        request => request?,
    };
    let (host, address) = http::address_of(&request.host)
        .map_or_else(|name| (Some(name.to_owned()), None), |ip| (None, Some(ip)));
    // To the proxy this name means its own machine, and a wildcard must not lead there.
    let address = address.or(host
        .as_deref()
        .is_some_and(is_localhost)
        .then_some([127, 0, 0, 1].into()));
    let peer = Peer {
        host,
        address,
        port: Some(request.port),
        ..Peer::default()
    };
    let wanted = match requester.door.decide_peer(peer) {
        Ok(wanted) => wanted,
        Err(denial) => {
            requester.tell(&denial);
            return refuse(
                client,
                "403 Denied by guard",
                &denial.line.unwrap_or_default(),
            );
        }
    };
    let connected = TcpStream::connect_timeout(&proxy, CONNECT_TIMEOUT);
    let failure = connected.as_ref().err().map(ToString::to_string);
    requester
        .door
        .completed(&wanted, failure.as_deref().map_or(Ok(()), Err));
    match connected {
        Ok(server) => exchange(requester, &request, from_client, &server),
        Err(error) => refuse(
            client,
            "502 Bad Gateway",
            &format!("guard: cannot reach the proxy at {proxy}: {error}\n"),
        ),
    }
}

fn refuse(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len();
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{text}"
    );
    client.write_all(reply.as_bytes())?;
    hang_up(client)
}

/// Closing with unread data would reset the connection, and the client could lose the reply.
fn hang_up(client: &TcpStream) -> io::Result<()> {
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(Duration::from_secs(1)))?;
    io::copy(&mut client.take(16 << 20), &mut io::sink()).map(drop)
}

fn exchange(
    requester: Requester,
    request: &ProxyRequest,
    mut from_client: BufReader<&TcpStream>,
    mut server: &TcpStream,
) -> io::Result<()> {
    let client = *from_client.get_ref();
    [client, server]
        .into_iter()
        .try_for_each(|stream| stream.set_nodelay(true))?;
    server.write_all(&request.head)?;
    let (replied, is_tunnel) = mpsc::channel();
    thread::scope(|scope| {
        let downstream = move || pass_reply(request, server, client, &replied);
        thread::Builder::new()
            .stack_size(256 << 10)
            .spawn_scoped(scope, downstream)?;
        let sent = pass_body(request.body, &mut from_client, server);
        if sent.is_ok() && next(requester, &is_tunnel) == Some(true) {
            pump(from_client, server);
        } else {
            // Anything further is another request. A proxy may take an early end of input for a
            // lost client.
            sent.and_then(|()| io::copy(&mut from_client, &mut io::sink()))
                .or_log();
            server.shutdown(Shutdown::Write).or_log();
        }
        // A server that never ends its side must not hold a worker once the program has closed the
        // socket.
        while next(requester, &is_tunnel).is_some() {}
        server.shutdown(Shutdown::Read)
    })
}

/// The next word from the thread that passes the reply on, unless it or the client ends first.
fn next(requester: Requester, words: &Receiver<bool>) -> Option<bool> {
    loop {
        match words.recv_timeout(Duration::from_secs(1)) {
            Err(RecvTimeoutError::Timeout) if requester.caller.is_waiting() => {}
            word => return word.ok(),
        }
    }
}

/// Says through `replied` whether the reply opens a tunnel.
fn pass_reply(
    request: &ProxyRequest,
    server: &TcpStream,
    mut client: &TcpStream,
    replied: &Sender<bool>,
) {
    let mut from_server = BufReader::with_capacity(BUFFER, server);
    while let Ok(reply) = http::read(&mut from_server).and_then(|head| request.reply(&head))
        && client.write_all(&reply.head).is_ok()
    {
        if !reply.is_interim {
            replied.send(reply.opens_tunnel).or_log();
            return pump(from_server, client);
        }
    }
    break_off([client, server]);
}

fn break_off(streams: [&TcpStream; 2]) {
    streams
        .into_iter()
        .for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
}

/// Copies until one side ends, and passes that end on.
fn pump(mut from: BufReader<&TcpStream>, mut to: &TcpStream) {
    match io::copy(&mut from, &mut to) {
        Ok(_) => drop(to.shutdown(Shutdown::Write)),
        Err(_) => break_off([from.get_ref(), to]),
    }
}

/// Passes on exactly one body. Chunks are framed anew, so that the proxy cannot find their end
/// elsewhere than guard.
fn pass_body(body: Body, from: &mut impl BufRead, mut to: impl Write) -> io::Result<()> {
    fn pass(length: u64, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
        if io::copy(&mut from.take(length), to)? == length {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    if let Body::Length(length) = body {
        return pass(length, from, &mut to);
    }
    loop {
        let Ok(httparse::Status::Complete((_, length))) =
            httparse::parse_chunk_size(&http::read_line(from)?)
        else {
            return Err(http::invalid("a chunk has no size"));
        };
        if length == 0 {
            return to.write_all(b"0\r\n\r\n");
        }
        to.write_all(format!("{length:x}\r\n").as_bytes())?;
        pass(length, from, &mut to)?;
        http::read_line(from)?;
        to.write_all(b"\r\n")?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_after_the_body_is_passed_on() {
        let mut passed = Vec::new();
        pass_body(
            Body::Chunks,
            &mut &b"02;x=y\r\nab\r\n0\r\n\r\nGET http://other/ HTTP/1.1\r\n\r\n"[..],
            &mut passed,
        )
        .unwrap();
        assert_eq!(passed, b"2\r\nab\r\n0\r\n\r\n");
    }
}
