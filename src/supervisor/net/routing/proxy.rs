//! Connections to this machine's HTTP proxy. Guard reads each request, judges the host that it is
//! for, and passes on its own wording of it. A connection carries one request or one tunnel, so
//! nothing follows that was not judged.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;

use crate::request::{Peer, is_localhost};
use crate::supervisor::net::relay::Connection;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::address;
use crate::sys::socket as sys;
use crate::wire::http::{self, ProxyRequest};

/// How often guard looks whether a connection that the proxy has not taken yet is still wanted.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// `is_open` says whether the run still has its end of `client`.
pub fn serve(
    requester: Requester,
    proxy: SocketAddr,
    client: TcpStream,
    is_open: impl Fn() -> bool + Send + 'static,
) -> io::Result<()> {
    let Requester { network, door, .. } = requester;
    let mut reader = BufReader::new(&client);
    let name_behind = |address| {
        network
            .names
            .withheld(address)
            .map(|withheld| withheld.name)
    };
    let request =
        match http::read(&mut reader).and_then(|head| ProxyRequest::parse(&head, &name_behind)) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                let text = format!("guard: refused a request to the proxy: {error}\n");
                return refuse(&client, "400 Bad Request", &text);
            }
            request => request?,
        };
    let allowed = match door.decide_peer(peer_of(&request)) {
        Ok(allowed) => allowed,
        Err(denial) => {
            requester.tell(&denial);
            return refuse(
                &client,
                "403 Denied by guard",
                &denial.line.unwrap_or_default(),
            );
        }
    };
    // The client has reached guard, so it will not try the proxy's next address itself.
    let connected = connect(proxy, &is_open).or_else(|errno| {
        let others = network.proxies.alternatives(proxy, &network.names);
        others
            .into_iter()
            .find_map(|other| connect(other, &is_open).ok())
            .ok_or(errno)
    });
    door.completed(
        &allowed,
        connected.as_ref().map(drop).map_err(|errno| errno.desc()),
    );
    match connected {
        Ok(server) => {
            let early = reader.buffer().to_vec();
            network
                .relay
                .add(Connection::new(client, server, request, early, is_open)?)
        }
        Err(errno) => {
            let text = format!(
                "guard: cannot reach the proxy at {proxy}: {}\n",
                errno.desc()
            );
            refuse(&client, "502 Bad Gateway", &text)
        }
    }
}

fn peer_of(request: &ProxyRequest) -> Peer {
    let (host, address) = match http::address_of(&request.host) {
        Ok(address) => (None, Some(address)),
        // To the proxy this name means its own machine, and a wildcard must not lead there.
        Err(name) => (
            Some(name.to_owned()),
            is_localhost(name).then_some(Ipv4Addr::LOCALHOST.into()),
        ),
    };
    Peer {
        host,
        address,
        port: Some(request.port),
        ..Peer::default()
    }
}

fn connect(proxy: SocketAddr, is_wanted: &dyn Fn() -> bool) -> nix::Result<TcpStream> {
    let family = if proxy.is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let socket = sys::create(family, libc::SOCK_STREAM | libc::SOCK_NONBLOCK, 0)?;
    match sys::connect(&socket, &address::encode(proxy, family)) {
        Ok(()) | Err(Errno::EINPROGRESS) => {}
        Err(errno) => return Err(errno),
    }
    while !sys::is_ready(&socket, PollFlags::POLLOUT, LOOK_AGAIN) {
        if !is_wanted() {
            return Err(Errno::ECONNABORTED);
        }
    }
    sys::take_error(&socket).map(|()| socket.into())
}

fn refuse(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len();
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{text}"
    );
    client.write_all(reply.as_bytes())?;
    // Closing with unread data would reset the connection, and the client could lose the reply.

    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(Duration::from_secs(1)))?;
    io::copy(&mut client.take(16 << 20), &mut io::sink()).map(drop)
}
