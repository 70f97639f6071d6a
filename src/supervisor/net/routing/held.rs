//! The first datagram of a UDP socket that was connected to a peer that is not allowed yet.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use super::clearance::{Attempt, Clearance};
use super::detour::{Errand, Mailbox, socket_for};
use super::origin::Asker;
use crate::session::Door;
use crate::supervisor::net::Network;
use crate::supervisor::net::dns::DNS_PORT;
use crate::supervisor::net::sockets::flows::Flow;
use crate::supervisor::net::sockets::gate;
use crate::supervisor::net::sockets::local::Listener;
use crate::supervisor::net::sockets::socket::Socket;
use crate::supervisor::serve::Error;
use crate::sys::socket as sys;

/// Judges the peer. If it is allowed, the socket is connected to it after all, and what it has sent goes there.
pub fn settle(network: &Network, mailbox: &Mailbox, errand: Errand) {
    let is_still_held =
        |socket: &Socket| socket.peer_address().ok() == mailbox.socket.local_addr().ok();
    let held = || mailbox.origin.take(network).filter(is_still_held);
    let target = match errand {
        Errand::Hold(target) if mailbox.has_mail() => target,
        _ => return refuse(mailbox, held()),
    };
    // A sender need not stay for its datagram to arrive, so a question does not depend on it.
    let waits = || !network.attendant.is_stopped();
    let caller = &mailbox.origin.caller(network, &waits);
    let door = &Door::new(&network.session, caller);
    let asker = Asker {
        network,
        caller,
        door,
    };
    let Some(socket) = held().or_else(|| stand_in(target)) else {
        return refuse(mailbox, None);
    };
    match (Attempt {
        asker,
        socket: &socket,
        may_refuse: true,
    })
    .clear(target)
    {
        Ok(Clearance::Allowed(server, _)) if server.port() == DNS_PORT => {
            *mailbox.errand.lock() = Errand::Resolve(server)
        }
        Ok(Clearance::Own(peer) | Clearance::Allowed(peer, _)) => {
            *mailbox.errand.lock() = Errand::Discard;
            let socket = Some(socket)
                .filter(is_still_held)
                .or_else(|| stand_in(peer));
            socket.map(|socket| release(network, mailbox, &socket, target, peer));
        }
        // A datagram that is sent once the run listens there must not be dropped with the earlier ones.
        Ok(Clearance::Nobody) => {
            let local = &network.local;
            let _stays_closed = local.binding.lock();
            if local.listener(&socket, target) != Listener::Own {
                refuse(mailbox, held());
            }
        }

        Err(Error::Denied(denial)) => {
            *mailbox.errand.lock() = Errand::Discard;
            asker.tell(&denial);
            refuse(mailbox, held());
        }
        Ok(Clearance::Undecided) | Err(_) => refuse(mailbox, held()),
    }
}

/// A socket in place of one that the program has closed or connected elsewhere.
fn stand_in(peer: SocketAddr) -> Option<Socket> {
    Socket::new(OwnedFd::from(socket_for(peer).ok()?).into()).ok()
}

fn release(
    network: &Network,
    mailbox: &Mailbox,
    socket: &Socket,
    apparent: SocketAddr,
    peer: SocketAddr,
) -> nix::Result<()> {
    gate::admit(socket, peer.ip(), true)?;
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
    while let Some(datagram) = mailbox.next() {
        let _ = sys::send(socket, &[], &datagram, &[], libc::MSG_DONTWAIT);
    }
    Ok(())
}

/// Drops what was sent, and has the socket report `ECONNREFUSED`, as for a closed port.
fn refuse(mailbox: &Mailbox, socket: Option<Socket>) {
    let dropped = std::iter::from_fn(|| mailbox.next()).take(1024).count();
    let Some((socket, own)) = socket
        .zip(mailbox.socket.local_addr().ok())
        .filter(|_| dropped > 0)
    else {
        return;
    };
    // While the mailbox listens to another peer, the kernel itself finds no taker for the socket's datagram.
    if let Ok(client) = mailbox.socket.peer_addr()
        && mailbox.socket.connect(own).is_ok()
    {
        let _ = sys::send(&socket, &socket.encode(own), &[], &[], libc::MSG_DONTWAIT);
        let _ = mailbox.socket.connect(client);
    }
}
