//! Leads a socket to guard in place of its peer, where the verdict depends on what is sent.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;

use super::{first_datagram, proxy};
use crate::session::Door;
use crate::supervisor::net::Network;
use crate::supervisor::net::call::SocketCall;
use crate::supervisor::net::requester::{Origin, Requester};
use crate::supervisor::net::sockets::flows::Flow;
use crate::supervisor::net::sockets::socket::{Kind, Socket};
use crate::supervisor::net::{dns, leaves_room};
use crate::sys::procfs::Summary;

/// How long guard waits for the connection that it is about to make itself.
const ARRIVAL: Duration = Duration::from_secs(10);
pub const LONGEST_DATAGRAM: usize = 1 << 16;

/// What guard does in place of the peer at this address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Resolve(SocketAddr),
    Proxy(SocketAddr),
    /// A connected UDP socket sends without a trap, so it stays with guard until it shows that it has data.
    AwaitVerdict(SocketAddr),
    /// What it sends is refused.
    Discard,
}

pub fn open(
    call: &SocketCall,
    socket: &Socket,
    apparent: SocketAddr,
    handling: Handling,
) -> nix::Result<Flow> {
    let (origin, mut client) = (Origin::of(call, socket), socket.with_port()?);
    if client.ip().is_unspecified()
        || socket.peer_address().is_ok() && client.is_ipv4() != apparent.is_ipv4()
    {
        // So the socket gets the source address that it would have had, which is all that a route probe is after.
        let is_real =
            socket.kind == Kind::Udp && call.network.names.of_placeholder(apparent.ip()).is_none();
        let source = if is_real {
            source_toward(apparent).map_err(errno_of)?
        } else {
            socket.nowhere()
        };
        client = with_port(source, client.port());
    }
    let place = with_port(client, 0);
    if socket.kind == Kind::Udp {
        let endpoint = Endpoint::open(place, client, origin, handling).map_err(errno_of)?;
        leaves_room(&endpoint.socket)
            .then_some(())
            .ok_or(Errno::ENOBUFS)?;
        let actual = endpoint.socket.local_addr().map_err(errno_of)?;
        call.network.monitor.watch(&endpoint)?;
        return Ok(Flow::to_endpoint(apparent, actual, endpoint.into()));
    }
    let listener = TcpListener::bind(place).map_err(errno_of)?;
    leaves_room(&listener).then_some(()).ok_or(Errno::ENOBUFS)?;
    let actual = listener.local_addr().map_err(errno_of)?;
    call.network.monitor.spawn(call.network, move |network| {
        if let Some(stream) = accept(listener, client) {
            serve_stream(network, origin, handling, &stream);
        }
    })?;
    Ok(Flow::direct(apparent, actual))
}

fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}

pub fn errno_of(error: std::io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)
}

/// A UDP socket of guard's own that could send to `peer`.
pub fn socket_for(peer: SocketAddr) -> std::io::Result<UdpSocket> {
    UdpSocket::bind((
        if peer.is_ipv4() {
            IpAddr::from([0u8; 4])
        } else {
            IpAddr::from([0u16; 8])
        },
        0,
    ))
}

fn source_toward(peer: SocketAddr) -> std::io::Result<SocketAddr> {
    let probe = socket_for(peer)?;
    probe.set_broadcast(true)?;
    probe.connect(peer)?;
    probe.local_addr()
}

/// Waits for `client`. Any other program that finds the port is turned away.
fn accept(listener: TcpListener, client: SocketAddr) -> Option<TcpStream> {
    let deadline = Instant::now() + ARRIVAL;
    listener.set_nonblocking(true).ok()?;
    loop {
        let left = PollTimeout::try_from(deadline.checked_duration_since(Instant::now())?).ok()?;
        let _ = poll(
            &mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)],
            left,
        );
        match listener.accept() {
            Ok((stream, peer)) if (peer.ip(), peer.port()) == (client.ip(), client.port()) => {
                return Some(stream);
            }
            Err(error) if error.kind() != std::io::ErrorKind::WouldBlock => return None,
            _ => {}
        }
    }
}

fn serve_stream(network: &Network, origin: Origin, handling: Handling, stream: &TcpStream) {
    let waits = || !network.monitor.is_stopped() && network.flows.has(origin.socket);
    let caller = &origin.caller(network, &waits);
    let door = &Door::new(&network.session, caller);
    let requester = Requester {
        network,
        caller,
        door,
    };
    // Whatever goes wrong, the client sees its connection end.
    let _ = match handling {
        Handling::Resolve(server) => dns::serve_stream(requester, server, stream),
        Handling::Proxy(address) => proxy::serve(requester, address, stream),
        Handling::AwaitVerdict(_) | Handling::Discard => Ok(()),
    };
}

/// Guard's end of a UDP socket's redirect. It takes datagrams only from that socket.
pub struct Endpoint {
    pub socket: UdpSocket,
    pub origin: Origin,
    client: SocketAddr,
    pub handling: Mutex<Handling>,
}

impl Endpoint {
    fn open(
        place: SocketAddr,
        client: SocketAddr,
        origin: Origin,
        handling: Handling,
    ) -> std::io::Result<Self> {
        let socket = UdpSocket::bind(place)?;
        socket.connect(client)?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            origin,
            client,
            handling: handling.into(),
        })
    }

    pub fn awaits_verdict(&self) -> bool {
        !matches!(*self.handling.lock(), Handling::Resolve(_))
    }

    pub fn has_datagram(&self) -> bool {
        poll(
            &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)],
            PollTimeout::ZERO,
        ) == Ok(1)
    }

    pub fn next(&self) -> Option<Vec<u8>> {
        let mut buffer = vec![0; LONGEST_DATAGRAM];
        loop {
            match self.socket.recv_from(&mut buffer) {
                Ok((length, source)) if source == self.client => {
                    buffer.truncate(length);
                    return Some(buffer);
                }
                // An earlier reply came too late.
                Err(error) if error.kind() != std::io::ErrorKind::ConnectionRefused => return None,
                _ => {}
            }
        }
    }

    /// Deals with what has arrived, and has the monitor watch for more.
    pub fn serve(&self, network: &Network) {
        let (handling, monitor) = (*self.handling.lock(), &network.monitor);
        let Handling::Resolve(server) = handling else {
            first_datagram::settle(network, self, handling);
            return monitor.watch_again(self);
        };
        let query = self.next();
        // A lookup can take seconds, and the next one must not wait for it.
        monitor.watch_again(self);
        let waits = || {
            !network.monitor.is_stopped()
                && Summary::of(self.origin.pid()).is_ok_and(|process| !process.is_zombie)
        };
        let caller = &self.origin.caller(network, &waits);
        let door = &Door::new(&network.session, caller);
        let requester = Requester {
            network,
            caller,
            door,
        };
        if let Some(reply) = query.and_then(|query| dns::serve_datagram(requester, server, &query))
        {
            let _ = self.socket.send(&reply);
        }
    }
}
