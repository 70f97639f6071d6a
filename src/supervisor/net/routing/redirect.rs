//! Leads a socket to guard in place of its peer, where the verdict depends on what is sent.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::PollFlags;

use crate::debug::OrLog;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::socket::{check_room, udp_for};
use crate::supervisor::net::sockets::{
    Endpoint, Flow, Handling, Holder, Kind, Socket, SocketId, address,
};
use crate::supervisor::net::{Network, SocketCall, dns};
use crate::supervisor::serve::{Error, Result};
use crate::sys::ids::Pid;
use crate::sys::socket as sys;

/// How long guard waits for the connection that it is about to make itself.
const ARRIVAL: Duration = Duration::from_secs(10);

/// Opens guard's end for `socket`, which means to reach `apparent`.
pub fn open(
    call: &SocketCall,
    socket: &Socket,
    apparent: SocketAddr,
    handling: Handling,
) -> Result<Flow> {
    check_namespace(socket)?;
    let (id, pid) = (socket.id(), call.caller.process());
    let client = source_of(call.network, socket, apparent)?;
    if socket.kind == Kind::Udp {
        let holder = Holder {
            thread: pid.into(),
            fd: call.int(0),
        };
        let endpoint = Endpoint::open(id, client, holder, handling)?;
        check_room(&endpoint.socket)?;
        return Ok(Flow {
            apparent,
            actual: endpoint.address,
            endpoint: Some(endpoint.into()),
            lease: None,
        });
    }
    let Handling::Resolve(server) = handling else {
        return Err(Errno::EPROTOTYPE.into());
    };
    let listener = TcpListener::bind(address::with_port(client, 0))?;
    check_room(&listener)?;
    let flow = Flow::direct(apparent, listener.local_addr()?);
    let network = call.network.clone();
    call.network.connections.spawn(move || {
        let accepted = accept(listener, client);
        accepted
            .and_then(|stream| serve_lookups(&network, pid, id, &stream, server))
            .or_log();
    })?;
    Ok(flow)
}

pub fn check_namespace(socket: &Socket) -> Result<()> {
    if socket.is_foreign()? {
        let reason = "the socket belongs to a network namespace that guard cannot follow it into";
        return Err(Error::unsupported(reason, Errno::EACCES));
    }
    Ok(())
}

/// The address that `socket` will send from. Guard's end takes the same one, so the socket gets the
/// source that it would have had toward the real peer. Programs connect just to learn that.
pub fn source_of(network: &Network, socket: &Socket, peer: SocketAddr) -> Result<SocketAddr> {
    let own = socket.with_port()?;
    let changes_version = socket.peer_address().is_ok() && own.is_ipv4() != peer.is_ipv4();
    if !own.ip().is_unspecified() && !changes_version {
        return Ok(own);
    }
    let mut source = socket.nowhere();
    if socket.kind == Kind::Udp && network.names.withheld(peer.ip()).is_none() {
        let probe = udp_for(peer)?;
        probe.set_broadcast(true)?;
        probe.connect(peer)?;
        source = probe.local_addr()?;
    }
    Ok(address::with_port(source, own.port()))
}

/// Waits for `client`. Any other program that finds the port is turned away.
fn accept(listener: TcpListener, client: SocketAddr) -> io::Result<TcpStream> {
    let deadline = Instant::now() + ARRIVAL;
    listener.set_nonblocking(true)?;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        if sys::is_ready(&listener, PollFlags::POLLIN, left) {
            let (stream, peer) = listener.accept()?;
            if (peer.ip(), peer.port()) == (client.ip(), client.port()) {
                return Ok(stream);
            }
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// Whatever goes wrong, the client sees its connection end.
fn serve_lookups(
    network: &Network,
    pid: Pid,
    id: SocketId,
    client: &TcpStream,
    server: SocketAddr,
) -> io::Result<()> {
    let is_open = || network.flows.has(id);
    Requester::outside_call(network, pid, is_open, |requester| {
        dns::serve_stream(requester, server, client)
    })
}
