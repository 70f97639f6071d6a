//! Leads a connection to a container daemon through guard, which judges each request on it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use super::route::Route;
use super::{monitor, redirect};
use crate::container::{Daemon, Failure, locate};
use crate::session::container_handling;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::socket::check_room;
use crate::supervisor::net::sockets::{Flow, Kind, Owner, Socket, SocketId, address};
use crate::supervisor::net::{Network, SocketCall};
use crate::supervisor::serve::{Error, Result};
use crate::sys::ids::Pid;
use crate::sys::{fs, procfs, socket as sys};
use crate::wire::egress::Arrival;
use crate::wire::engine::{self, Handling, Incoming, Judge, Outgoing, Refusal};

/// The process that connected, on whose behalf the requests are judged.
struct Client {
    network: Arc<Network>,
    pid: Pid,
    daemon: Daemon,
    /// The client's socket, over TCP, where the relay cannot tell a close from an end of output.
    socket: Option<SocketId>,
}

impl Client {
    fn of(call: &SocketCall, daemon: Daemon, socket: Option<SocketId>) -> Arc<Self> {
        Arc::new(Self {
            network: call.network.clone(),
            pid: call.caller.process(),
            daemon,
            socket,
        })
    }
}

impl Judge for Client {
    fn handling(&self, request: &Incoming) -> Handling {
        container_handling(request)
    }

    fn judge(
        &self,
        request: &Incoming,
        is_waiting: &dyn Fn() -> bool,
    ) -> std::result::Result<Outgoing, Refusal> {
        let is_waiting = || is_waiting() && self.socket.is_none_or(|it| self.network.flows.has(it));
        Requester::outside_call(&self.network, self.pid, is_waiting, |requester| {
            requester.door.decide_container(&self.daemon, request)
        })
    }

    fn too_large(&self) -> Refusal {
        let limit = crate::text::size(engine::LARGEST_BODY as u64);
        Failure::new(413, &format!("guard: the request is larger than {limit}")).into()
    }
}

/// The route to guard's end, for a caller that means to reach the daemon at `socket_address`.
pub fn through_guard(call: &SocketCall, daemon: Daemon, socket_address: &[u8]) -> Result<Route> {
    // With the caller's rights, so that it gets the error that it would have got.
    let upstream = sys::create(libc::AF_UNIX, libc::SOCK_STREAM, 0)?;
    let connect = || sys::connect(&upstream, socket_address);
    call.pending
        .interruptible(|| call.caller.with_rights(connect))?;
    let (listener, pinned) = listen(call)?;
    check_room(&listener)?;
    engine::serve_unix(listener, upstream.into(), Client::of(call, daemon, None))?;
    let address = address::of_file(procfs::path_to(&pinned).as_bytes());
    Ok(Route {
        _pinned: Some(pinned),
        ..Route::to(address)
    })
}

/// A listener whose file has no name any more, so that only guard can connect to it: by the
/// descriptor that comes with it. Unlike an abstract name, that works from any network namespace.
fn listen(call: &SocketCall) -> io::Result<(UnixListener, OwnedFd)> {
    let directory = tempfile::tempdir_in(call.door.run_directory())?;
    let handle = std::fs::File::open(directory.path())?;
    // The directory's own path may be too long for an address.
    let path = format!("{}/relay", procfs::path_to(&handle).to_string_lossy());
    let listener = UnixListener::bind(&path)?;
    // The caller may be another user by now.
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o666))?;
    Ok((listener, fs::open(&handle, "relay", libc::O_PATH, 0, 0)?))
}

/// Whether `target` is the port of a daemon outside the run, and a connection to it is relayed.
pub fn is_relayed(call: &SocketCall, socket: &Socket, target: SocketAddr) -> Result<bool> {
    let daemon = Daemon::Tcp(target);
    Ok(socket.kind == Kind::Tcp
        && locate::is_relayed(&daemon)
        && call
            .network
            .owners
            .interfaces
            .index_of(target.ip())
            .is_some()
        && call.network.owners.of_port(socket, target) == Owner::Outside
        && call.door.relays(&daemon).map_err(Error::Denied)?)
}

/// The route to guard's end, for a caller that means to reach the daemon at `target`.
pub fn to_port(call: &SocketCall, socket: &Socket, target: SocketAddr) -> Result<Route> {
    let arrival = Arrival::open(redirect::source_of(call.network, socket, target)?, true)?;
    check_room(&arrival)?;
    let actual = arrival.address;
    let flow = Flow::direct(target, actual);
    call.network.flows.add(socket, flow)?;
    monitor::wake(call.network)?;
    let client = Client::of(call, Daemon::Tcp(target), Some(socket.id()));
    engine::serve_tcp(arrival, target, client)?;
    Ok(Route::to(socket.encode(actual)))
}
