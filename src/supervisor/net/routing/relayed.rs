//! Leads a TCP socket to the relay in `wire`, which goes on to the server or the proxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

use super::judge::SocketJudge;
use super::route::{Route, ServerFailure};
use super::upstream::Upstream;
use super::{monitor, redirect};
use crate::request::Request;
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::socket::check_room;
use crate::supervisor::net::sockets::{Flow, Socket, address};
use crate::supervisor::serve::Result;
use crate::wire::egress::{self, Arrival};

/// The route for `socket`, whose connect ends as `upstream`'s does.
pub fn to_server(
    call: &SocketCall,
    socket: &Socket,
    mut upstream: Upstream,
    request: Request,
) -> Result<Route> {
    redirect::check_namespace(socket)?;
    let apparent = upstream.target;
    let is_ready = upstream.wait(Duration::ZERO).is_ok();
    let (server, admission) = match upstream.into_parts() {
        Ok(parts) => parts,
        // The kernel then refuses it in the usual way, which for a socket that does not block is
        // after `EINPROGRESS`.
        Err(Errno::ECONNREFUSED) => {
            call.door
                .completed(&request, Err(Errno::ECONNREFUSED.desc()));
            return Ok(Route::to(socket.encode(socket.nowhere())));
        }
        Err(errno) => {
            call.door.completed(&request, Err(errno.desc()));
            return Err(errno.into());
        }
    };
    check_room(&server)?;
    // Guard's end takes the address that faces the server, so `getsockname` shows the usual one.
    let (own, facing) = (socket.with_port()?, server.local_addr()?);
    let arrival = Arrival::open(address::with_port(facing, own.port()), is_ready)?;
    let actual = arrival.address;
    let failure = Arc::new(ServerFailure::new(socket, !is_ready));
    let shared = failure.clone();
    let on_failure = Box::new(move |error: &std::io::Error| shared.report(error));
    let (connection, open) = (
        judge(call, socket).into_connection(),
        call.network.relayed.clone(),
    );
    let lease = egress::to_server(connection, arrival, (server, on_failure), admission, open)?;
    call.network
        .flows
        .add(socket, Flow::relayed(apparent, actual, lease))?;
    monitor::wake(call.network)?;
    Ok(Route {
        request: Some(request),
        server_failure: Some(failure),
        ..Route::to(socket.encode(actual))
    })
}

/// Guard judges each request before it connects to the proxy. The client has reached guard by then,
/// so guard tries the proxy's other addresses in its place.
pub fn to_proxy(
    call: &SocketCall,
    socket: &Socket,
    apparent: SocketAddr,
    proxy: SocketAddr,
) -> Result<Flow> {
    redirect::check_namespace(socket)?;
    let network = call.network;
    let arrival = Arrival::open(redirect::source_of(network, socket, apparent)?, true)?;
    check_room(&arrival)?;
    let actual = arrival.address;
    let mut addresses = vec![proxy];
    addresses.extend(network.proxies.alternatives(proxy, &network.names));
    let connection = judge(call, socket).into_connection();
    let logins = network.proxies.logins(proxy, &network.names);
    let lease = egress::to_proxy(
        connection,
        arrival,
        addresses,
        logins,
        network.relayed.clone(),
    )?;
    Ok(Flow::relayed(apparent, actual, lease))
}

fn judge(call: &SocketCall, socket: &Socket) -> SocketJudge {
    SocketJudge {
        network: call.network.clone(),
        pid: call.caller.process(),
        socket: socket.id(),
    }
}
