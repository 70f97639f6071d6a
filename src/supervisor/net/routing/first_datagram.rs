//! The first datagram of a UDP socket that was connected to a peer that is not allowed yet.

use std::net::SocketAddr;
use std::os::fd::AsFd;

use super::peer::{Attempt, PeerOutcome};
use crate::debug::OrLog;
use crate::supervisor::net::Network;
use crate::supervisor::net::dns::DNS_PORT;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::holders::holders;
use crate::supervisor::net::sockets::socket::udp_for;
use crate::supervisor::net::sockets::{
    Endpoint, Flow, Handling, Holder, Owner, Socket, SocketId, address, ingress,
};
use crate::supervisor::serve::{Error, Result};
use crate::sys::{process, socket as sys};

/// Judges the peer. If it is allowed, the socket is connected to it after all, and what it has sent
/// goes there.
pub fn settle(network: &Network, endpoint: &Endpoint, handling: Handling) {
    let target = match handling {
        Handling::AwaitVerdict(target) if endpoint.has_datagram() => target,
        _ => return refuse(network, endpoint),
    };
    // A sender need not stay for its datagram to arrive, so a question does not depend on it.
    Requester::outside_call(
        network,
        endpoint.holder.process(),
        || true,
        |requester| {
            if judge(requester, endpoint, target).or_log().is_none() {
                refuse(network, endpoint);
            }
        },
    );
}

fn judge(requester: Requester, endpoint: &Endpoint, target: SocketAddr) -> Result<()> {
    let network = requester.network;
    let socket = &client_or_new(network, endpoint, target)?;
    let attempt = Attempt {
        requester,
        socket,
        may_defer: false,
    };
    match attempt.decide(target) {
        Ok(PeerOutcome::Allowed(server, _)) if server.port() == DNS_PORT => {
            *endpoint.handling.lock() = Handling::Resolve(server);
        }
        Ok(PeerOutcome::InRun(peer) | PeerOutcome::Allowed(peer, _)) => {
            *endpoint.handling.lock() = Handling::Discard;
            forward(network, endpoint, Flow::direct(target, peer))?;
        }
        // A datagram that is sent once the run listens there must not be dropped with earlier ones.
        Ok(PeerOutcome::NoListener | PeerOutcome::Deferred | PeerOutcome::Relayed(..)) => {
            let _stays_closed = network.owners.binding.lock();
            if network.owners.of_port(socket, target) != Owner::Run {
                refuse(network, endpoint);
            }
        }
        Err(error) => {
            if let Error::Denied(denial) = &error {
                *endpoint.handling.lock() = Handling::Discard;
                requester.tell(denial);
            }
            return Err(error);
        }
    }
    Ok(())
}

/// A copy of the run's socket, wherever that is now, if it is still connected to `endpoint`.
fn client(network: &Network, endpoint: &Endpoint) -> Option<Socket> {
    let socket = copy_from(network, endpoint.client, endpoint.holder).or_else(|| {
        let holder = *holders(&network.processes).get(&endpoint.client)?;
        copy_from(network, endpoint.client, holder)
    })?;
    (socket.peer_address() == Ok(endpoint.address)).then_some(socket)
}

fn copy_from(network: &Network, id: SocketId, holder: Holder) -> Option<Socket> {
    if !network.features.pidfd_getfd {
        return network.copies.get(id, holder);
    }
    let process = process::pidfd_open(holder.thread, 0).ok()?;
    let socket = Socket::new(process::pidfd_getfd(process.as_fd(), holder.fd).ok()?).ok()?;
    (socket.id() == id).then_some(socket)
}

/// If the program has closed its socket or connected it elsewhere, a new one takes its place.
fn client_or_new(network: &Network, endpoint: &Endpoint, peer: SocketAddr) -> Result<Socket> {
    match client(network, endpoint) {
        Some(socket) => Ok(socket),
        None => Ok(Socket::new(udp_for(peer)?.into())?),
    }
}

/// Connects the socket to its real peer, and sends what has waited.
fn forward(network: &Network, endpoint: &Endpoint, flow: Flow) -> Result<()> {
    let peer = flow.actual;
    let socket = &client_or_new(network, endpoint, peer)?;
    ingress::admit(socket, peer.ip(), true)?;
    if flow.is_redirected() {
        // It has loopback for its source address, which only a fresh connect changes.
        let port = socket.own_address()?.port();
        socket.disconnect()?;
        let own = address::with_port(socket.own_address()?, port);
        sys::bind(socket, &socket.encode(own)).or_log();
    }
    network.flows.add(socket, flow)?;
    sys::connect(socket, &socket.encode(peer))?;
    while let Some(datagram) = endpoint.next() {
        sys::send(socket, &[], &datagram.into(), &[], libc::MSG_DONTWAIT).or_log();
    }
    Ok(())
}

/// Drops what was sent, and has the socket report `ECONNREFUSED`, as for a closed port.
fn refuse(network: &Network, endpoint: &Endpoint) {
    let socket = client(network, endpoint);
    let dropped = std::iter::from_fn(|| endpoint.next()).take(1024).count();
    // While the endpoint is connected to itself, the kernel finds no taker for an empty datagram
    // from the socket, and sets the error.
    if let Some(socket) = socket
        && dropped > 0
        && endpoint.socket.connect(endpoint.address).is_ok()
    {
        let address = socket.encode(endpoint.address);
        sys::send(
            &socket,
            &address,
            &Vec::new().into(),
            &[],
            libc::MSG_DONTWAIT,
        )
        .or_log();
        endpoint.socket.connect(endpoint.client_address).or_log();
    }
}
