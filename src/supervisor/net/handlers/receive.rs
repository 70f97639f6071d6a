//! `getpeername`, `recvfrom` and `recvmsg`: a socket on a redirect shows the peer that the program
//! named. Resolvers drop a reply that comes from anywhere else. No verdict rests on these calls.

use std::mem::offset_of;
use std::net::SocketAddr;

use nix::errno::Errno;

use super::message::{Data, Header, Span};
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::{CallerSocket, Kind, LONGEST_DATAGRAM, Socket, address};
use crate::supervisor::serve::{Outcome, Reply, Result};
use crate::sys::socket::{self as sys, Received};

/// More than all control messages of one datagram take.
const MOST_CONTROL: usize = 4096;

/// The caller's socket, if any of its peers is redirected.
fn redirected(call: &SocketCall) -> Option<CallerSocket> {
    let flows = &call.network.flows;
    if flows.is_empty() {
        return None;
    }
    let found = call.socket().ok()?;
    flows.apparent(found.id(), None).and(Some(found))
}

pub fn peer_name(call: &SocketCall) -> Outcome {
    let flows = &call.network.flows;
    let address = match redirected(call) {
        Some(CallerSocket::Copied(socket)) => flows
            .apparent(socket.id(), Some(socket.peer_address()?))
            .map(|peer| socket.encode(peer)),
        Some(CallerSocket::Uncopied(socket)) => flows
            .apparent(socket.id, None)
            .map(|peer| address::encode(peer, socket.family)),
        None => None,
    };
    let Some(address) = address else {
        return Ok(Reply::Continue);
    };
    call.give_address(&address, call.arg(1), call.arg(2))
        .map(|()| Reply::DONE)
}

fn redirected_datagrams(call: &SocketCall) -> Option<Socket> {
    match redirected(call)? {
        CallerSocket::Copied(socket) if socket.kind != Kind::Tcp => Some(socket),
        _ => None,
    }
}

/// Only trapped with room for an address.
pub fn from(call: &SocketCall) -> Outcome {
    let Some(socket) = redirected_datagrams(call) else {
        return Ok(Reply::Continue);
    };
    let data = Data(vec![Span {
        at: call.arg(1),
        length: call.arg(2) as usize,
    }]);
    let received = receive(call, &socket, &data, 0, call.int(3))?;
    call.give_address(&received.source, call.arg(4), call.arg(5))?;
    Ok(Reply::Value(received.length as i64))
}

pub fn message(call: &SocketCall) -> Outcome {
    let Some(socket) = redirected_datagrams(call) else {
        return Ok(Reply::Continue);
    };
    let (header, field) = (Header::read(call, call.arg(1))?, |offset: usize| {
        call.arg(1) + offset as u64
    });
    let received = receive(
        call,
        &socket,
        &header.data(call)?,
        header.control.length.min(MOST_CONTROL),
        call.int(2),
    )?;
    if header.address_at != 0 {
        call.give_address(
            &received.source,
            header.address_at,
            field(offset_of!(libc::msghdr, msg_namelen)),
        )?;
    }
    call.memory.write(header.control.at, &received.control)?;
    call.memory.write(
        field(offset_of!(libc::msghdr, msg_controllen)),
        &received.control.len().to_ne_bytes(),
    )?;
    call.memory.write(
        field(offset_of!(libc::msghdr, msg_flags)),
        &received.flags.to_ne_bytes(),
    )?;
    Ok(Reply::Value(received.length as i64))
}

fn receive(
    call: &SocketCall,
    socket: &Socket,
    data: &Data,
    control_room: usize,
    flags: i32,
) -> Result<Received> {
    let mut buffer = vec![0; data.len().min(LONGEST_DATAGRAM)];
    let mut received = match sys::receive(
        socket,
        &mut buffer,
        control_room,
        flags | libc::MSG_DONTWAIT,
    ) {
        Err(Errno::EAGAIN) => call.act_on(socket, || {
            sys::receive(socket, &mut buffer, control_room, flags)
        }),
        result => Ok(result?),
    }?;
    data.write(call, &buffer[..received.length.min(buffer.len())])?;
    let apparent = |actual: SocketAddr| call.network.flows.apparent(socket.id(), Some(actual));
    if let Some(apparent) = address::decode(&received.source, socket.family)
        .ok()
        .and_then(apparent)
    {
        received.source = socket.encode(apparent);
    }
    Ok(received)
}
