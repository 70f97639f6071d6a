//! Where an Internet address leads, and whether the run may go there.

use std::net::SocketAddr;

use super::address;
use super::local::Listener;
use super::route::{Purpose, Route};
use super::socket::{Kind, Socket};
use crate::gateway::Decision;
use crate::request::{Destination, Peer, Protocol, Request};
use crate::supervisor::call::Call;

pub fn route(call: &Call, socket: &Socket, mut target: SocketAddr, _purpose: Purpose) -> nix::Result<Route> {
    let local = &call.supervisor.network.local;
    if target.ip().is_unspecified() {
        target.set_ip(address::loopback(target.ip()));
    }
    if socket.kind == Kind::Udp {
        local.claim_port(socket, socket.with_port()?.port());
    }
    if local.has_used(socket.transport(), target.port()) && local.listener(socket, target) == Listener::Own {
        return Ok(Route::to(socket.encode(target)));
    }
    let protocol = if socket.kind == Kind::Tcp { Protocol::Tcp } else { Protocol::Udp };
    let peer = Peer { address: Some(target.ip()), port: Some(target.port()), protocol, ..Peer::default() };
    let request = Request::Egress(Destination::Internet(peer));
    let verdict = call.judge(&request);
    if verdict.decision != Decision::Allow && local.listener(socket, target) == Listener::Nobody {
        return Ok(Route::to(socket.encode(socket.nowhere())));
    }
    call.settle(&request, verdict)?;
    Ok(Route { request: Some(request), ..Route::to(socket.encode(target)) })
}
