//! Where the address of a Unix socket leads, and whether the run may go there.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::address::{self, UnixName};
use super::local::Listener;
use super::route::Route;
use super::socket::Socket;
use crate::gateway::Decision;
use crate::inspect::is_name_service;
use crate::request::{Destination, Request};
use crate::scene::CONTROL_SOCKET;
use crate::supervisor::call::Call;
use crate::supervisor::located::{self, Located, retrying};
use crate::supervisor::resolve::Last;
use crate::sys::{procfs, socket as sys};

pub fn route(call: &Call, socket: &Socket, address: &[u8]) -> nix::Result<Route> {
    match UnixName::decode(address)? {
        UnixName::None => Err(Errno::EINVAL),
        UnixName::File(path) => to_file(call, path),
        UnixName::Abstract(name) => match call.supervisor.network.local.owner_of_name(socket, name) {
            Listener::Own => Ok(Route { is_own: true, ..Route::to(address.to_vec()) }),
            Listener::Nobody => Err(Errno::ECONNREFUSED),
            Listener::Stranger => {
                let request = Request::Egress(Destination::Unix(OsStr::from_bytes(&[b"@", name].concat()).into()));
                call.decide(&request)?;
                Ok(Route { request: Some(request), ..Route::to(address.to_vec()) })
            }
        },
    }
}

fn to_file(call: &Call, path: &[u8]) -> nix::Result<Route> {
    let (file, pinned) = retrying(|| pin(call, path))?;
    // By way of the descriptor, so that no other file can take its place.
    let address = address::of_file(procfs::path_to(&pinned).as_bytes());
    let route = Route { _pinned: Some(pinned), ..Route::to(address) };
    if !file.is(libc::S_IFSOCK) {
        // The kernel refuses it with the right errno.
        return Ok(route);
    }
    let is_created = call.supervisor.session.context.scene.created.contains(located::found(file.existing()?).id);
    if is_created && !file.path.ends_with(CONTROL_SOCKET) {
        return Ok(Route { is_own: true, ..route });
    }
    if is_name_service(&file.path) {
        return Err(Errno::ECONNREFUSED);
    }
    let request = Request::Egress(Destination::Unix(file.path));
    let verdict = call.judge(&request);
    if verdict.decision != Decision::Allow {
        check_is_served(call, &route.address)?;
    }
    call.settle(&request, verdict)?;
    Ok(Route { request: Some(request), ..route })
}

fn pin(call: &Call, path: &[u8]) -> nix::Result<(Located, OwnedFd)> {
    let file = call.locate(libc::AT_FDCWD, path, Last::Follow)?;
    let pinned = call.as_caller(|| file.pin())?;
    Ok((file, pinned))
}

/// Fails as a connect would to a stale or forbidden socket file. No server notices a datagram socket that connects.
fn check_is_served(call: &Call, address: &[u8]) -> nix::Result<()> {
    let probe = sys::create(libc::AF_UNIX, libc::SOCK_DGRAM, 0)?;
    match call.as_caller(|| sys::connect(&probe, address)) {
        Err(errno @ (Errno::ECONNREFUSED | Errno::EACCES)) => Err(errno),
        _ => Ok(()),
    }
}
