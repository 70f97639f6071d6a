//! Where a connect or a send to an Internet address goes: there, to guard, or nowhere.

use std::net::SocketAddr;

use nix::errno::Errno;

use super::peer::{Attempt, PeerOutcome};
use super::route::{Purpose, Route};
use super::{engine, monitor, redirect, relayed};
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::{Flow, Handling, Kind, Owner, Socket, address, ingress};
use crate::supervisor::serve::Result;

pub fn route(
    call: &SocketCall,
    socket: &Socket,
    named: SocketAddr,
    purpose: Purpose,
) -> Result<Route> {
    let network = &call.network;
    let (is_tcp, connects) = (socket.kind == Kind::Tcp, purpose == Purpose::Connect);
    // A peer is judged once for each socket, as it is for a connection.
    if !connects && let Some(actual) = network.flows.actual(socket.id(), named) {
        return Ok(Route::to(socket.encode(actual)));
    }
    if socket.kind == Kind::Udp && !connects && named.port() == 0 {
        return Err(Errno::EINVAL.into());
    }
    let mut target = named;
    if named.ip().is_unspecified() {
        let own = socket.own_address()?.ip();
        target.set_ip(address::specified(if own.is_ipv4() == named.is_ipv4() {
            own
        } else {
            named.ip()
        }));
    }
    if socket.kind == Kind::Udp && socket.own_address()?.port() == 0 {
        network
            .owners
            .claim_port(socket, socket.with_port()?.port());
    }

    if engine::is_relayed(call, socket, target)? {
        return engine::to_port(call, socket, target);
    }
    let mut request = None;
    let mut handling = handling_without_verdict(call, socket, target);
    if handling.is_none() {
        let may_defer = connects && socket.kind == Kind::Udp;
        let attempt = Attempt {
            requester: Requester::of(call),
            socket,
            may_defer,
        };
        // The C library connects to port 0 to sort a name's addresses.
        let outcome = if may_defer && target.port() == 0 {
            Ok(PeerOutcome::Deferred)
        } else {
            attempt.decide(target)
        };
        match outcome? {
            PeerOutcome::InRun(own) => target = own,
            PeerOutcome::Allowed(allowed, asked) => {
                // An answer that comes after the caller's death applies to nothing.
                call.pending.check_alive()?;
                target = allowed;
                request = Some(*asked);
                handling = network.handling_of(socket, target);
            }
            PeerOutcome::Relayed(upstream, asked) => {
                call.pending.check_alive()?;
                return relayed::to_server(call, socket, *upstream, *asked);
            }
            PeerOutcome::Deferred => handling = Some(Handling::AwaitVerdict(target)),
            PeerOutcome::NoListener if is_tcp => {
                return Ok(Route::to(socket.encode(socket.nowhere())));
            }
            PeerOutcome::NoListener => {
                return Ok(Route::to(socket.encode(network.owners.sink_for(target)?)));
            }
        }
    }

    let flow = match handling {
        Some(Handling::Proxy(proxy)) => relayed::to_proxy(call, socket, named, proxy)?,
        Some(handling) => redirect::open(call, socket, named, handling)?,
        // The kernel too shows this machine's real address for an unspecified one.
        None if is_tcp || named.ip().is_unspecified() => Flow::direct(target, target),
        None => Flow::direct(named, target),
    };
    let actual = flow.actual;
    if socket.kind == Kind::Udp {
        ingress::admit(socket, actual.ip(), connects)?;
    }
    if flow.is_redirected() || request.is_some() && !connects {
        network.flows.add(socket, flow)?;
        monitor::wake(network)?;
    }
    Ok(Route {
        request,
        ..Route::to(socket.encode(actual))
    })
}

/// This machine's resolver and proxy need no rule, since guard judges what they are asked for.
fn handling_without_verdict(
    call: &SocketCall,
    socket: &Socket,
    target: SocketAddr,
) -> Option<Handling> {
    let network = &call.network;
    let handling = network.handling_of(socket, target)?;
    if matches!(handling, Handling::Resolve(_)) && !network.names.is_resolver(target) {
        return None;
    }
    match network.owners.of_port(socket, target) {
        Owner::Run => None,
        // Docker's resolver has no listener of its own: the firewall takes it to another port.
        Owner::Nobody if matches!(handling, Handling::Proxy(_)) => None,
        _ => Some(handling),
    }
}
