//! The first datagram of a UDP socket that was connected to a peer that is not allowed yet.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use super::peer::{Attempt, PeerOutcome};
use super::redirect::{Endpoint, Handling, socket_for};
use crate::session::Door;
use crate::supervisor::net::Network;
use crate::supervisor::net::dns::DNS_PORT;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::flows::Flow;
use crate::supervisor::net::sockets::ingress;
use crate::supervisor::net::sockets::owners::Owner;
use crate::supervisor::net::sockets::socket::Socket;
use crate::supervisor::serve::Error;
use crate::sys::socket as sys;

/// Judges the peer. If it is allowed, the socket is connected to it after all, and what it has sent goes there.
pub fn settle(network: &Network, endpoint: &Endpoint, handling: Handling) {
    let is_still_redirected =
        |socket: &Socket| socket.peer_address().ok() == endpoint.socket.local_addr().ok();
    let held = || endpoint.origin.take(network).filter(is_still_redirected);
    let target = match handling {
        Handling::AwaitVerdict(target) if endpoint.has_datagram() => target,
        _ => return refuse(endpoint, held()),
    };
    // A sender need not stay for its datagram to arrive, so a question does not depend on it.
    let waits = || !network.monitor.is_stopped();
    let caller = &endpoint.origin.caller(network, &waits);
    let door = &Door::new(&network.session, caller);
    let requester = Requester {
        network,
        caller,
        door,
    };
    let Some(socket) = held().or_else(|| replacement(target)) else {
        return refuse(endpoint, None);
    };
    match (Attempt {
        requester,
        socket: &socket,
        may_refuse: true,
    })
    .clear(target)
    {
        Ok(PeerOutcome::Allowed(server, _)) if server.port() == DNS_PORT => {
            *endpoint.handling.lock() = Handling::Resolve(server)
        }
        Ok(PeerOutcome::InRun(peer) | PeerOutcome::Allowed(peer, _)) => {
            *endpoint.handling.lock() = Handling::Discard;
            let socket = Some(socket)
                .filter(is_still_redirected)
                .or_else(|| replacement(peer));
            socket.map(|socket| release(network, endpoint, &socket, target, peer));
        }
        // A datagram that is sent once the run listens there must not be dropped with the earlier ones.
        Ok(PeerOutcome::NoListener) => {
            let owners = &network.owners;
            let _stays_closed = owners.binding.lock();
            if owners.of_port(&socket, target) != Owner::Run {
                refuse(endpoint, held());
            }
        }

        Err(Error::Denied(denial)) => {
            *endpoint.handling.lock() = Handling::Discard;
            requester.tell(&denial);
            refuse(endpoint, held());
        }
        Ok(PeerOutcome::Deferred) | Err(_) => refuse(endpoint, held()),
    }
}

/// A socket in place of one that the program has closed or connected elsewhere.
fn replacement(peer: SocketAddr) -> Option<Socket> {
    Socket::new(OwnedFd::from(socket_for(peer).ok()?).into()).ok()
}

fn release(
    network: &Network,
    endpoint: &Endpoint,
    socket: &Socket,
    apparent: SocketAddr,
    peer: SocketAddr,
) -> nix::Result<()> {
    ingress::admit(socket, peer.ip(), true)?;
    if apparent != peer {
        // It has loopback for its source address, which only a fresh connect changes.
        let port = socket.own_address()?.port();
        sys::connect(socket, &(libc::AF_UNSPEC as u16).to_ne_bytes())?;
        let mut own = socket.own_address()?;
        own.set_port(port);
        let _ = sys::bind(socket, &socket.encode(own));
    }
    network.flows.put(socket, Flow::direct(apparent, peer))?;
    sys::connect(socket, &socket.encode(peer))?;
    while let Some(datagram) = endpoint.next() {
        let _ = sys::send(socket, &[], &datagram, &[], libc::MSG_DONTWAIT);
    }
    Ok(())
}

/// Drops what was sent, and has the socket report `ECONNREFUSED`, as for a closed port.
fn refuse(endpoint: &Endpoint, socket: Option<Socket>) {
    let dropped = std::iter::from_fn(|| endpoint.next()).take(1024).count();
    let Some((socket, own)) = socket
        .zip(endpoint.socket.local_addr().ok())
        .filter(|_| dropped > 0)
    else {
        return;
    };
    // While the endpoint listens to another peer, the kernel itself finds no taker for the socket's datagram.
    if let Ok(client) = endpoint.socket.peer_addr()
        && endpoint.socket.connect(own).is_ok()
    {
        let _ = sys::send(&socket, &socket.encode(own), &[], &[], libc::MSG_DONTWAIT);
        let _ = endpoint.socket.connect(client);
    }
}
