//! Where the address of a Unix socket leads, and whether the run may go there.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;

use super::engine;
use super::route::{Purpose, Route};
use crate::request::{Destination, Request};
use crate::session::{Operation, SocketFile};
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::address::UnixName;
use crate::supervisor::net::sockets::{Kind, Owner, Socket, address};
use crate::supervisor::path::{Last, Resolved};
use crate::supervisor::serve::{Access, Error, Result, retrying};
use crate::sys::socket::diag;
use crate::sys::{procfs, socket as sys};

pub fn route(
    call: &SocketCall,
    socket: &Socket,
    address: &[u8],
    purpose: Purpose,
) -> Result<Route> {
    match UnixName::decode(address)? {
        UnixName::None => Err(Errno::EINVAL.into()),
        UnixName::File(path) => {
            let is_stream = socket.kind == Kind::UnixStream && purpose == Purpose::Connect;
            to_file(call, path, is_stream)
        }
        UnixName::Abstract(_) if call.is_isolated(socket)? => Ok(Route {
            is_own: true,
            ..Route::to(address.to_vec())
        }),
        UnixName::Abstract(name) => match call.network.owners.of_name(socket, name) {
            Owner::Run => Ok(Route {
                is_own: true,
                ..Route::to(address.to_vec())
            }),
            Owner::Nobody => Err(Errno::ECONNREFUSED.into()),
            Owner::Outside => {
                let request = Request::Egress(Destination::Unix(
                    OsStr::from_bytes(&[b"@", name].concat()).into(),
                ));
                call.decide(&request)?;
                Ok(Route {
                    request: Some(request),
                    ..Route::to(address.to_vec())
                })
            }
        },
    }
}

fn to_file(call: &SocketCall, path: &[u8], is_stream: bool) -> Result<Route> {
    // A socket counts as the run's only a moment after it appears, and until a moment before it goes.
    // The lock waits for such a change to end.
    let (file, pinned) = retrying(|| {
        let resolve = || pin(call, path);
        (call.pending).resolve_and_lock(Access::Exclusive, resolve, |(file, _)| vec![&file.path])
    })?;
    let is_own = call.door.is_own_socket(&file.file());
    call.pending.unlock();
    // By way of the descriptor, so that no other file can take its place.
    let address = address::of_file(procfs::path_to(&pinned).as_bytes());
    let route = Route {
        _pinned: Some(pinned),
        ..Route::to(address)
    };
    if !file.is(libc::S_IFSOCK) {
        // The kernel refuses it with the right errno.
        return Ok(route);
    }
    let server = Server {
        call,
        inode: file.existing()?.inode,
        address: &route.address,
    };
    if is_stream
        && let Some(daemon) =
            (call.door.relays_socket(&file.file(), &server)).map_err(Error::Denied)?
    {
        return engine::through_guard(call, daemon, &route.address);
    }
    let decide = || call.door.decide_socket_file(&file.file(), &server);
    let request = (!is_own).then(decide).transpose().map_err(Error::Denied)?;
    if call.pending.has_waited() {
        call.pending.check_alive()?;
    }
    Ok(Route {
        is_own,
        request,
        ..route
    })
}

/// Whatever serves a socket file.
struct Server<'a> {
    call: &'a SocketCall<'a>,
    inode: u64,
    address: &'a [u8],
}

impl Operation for Server<'_> {
    fn natural_result(&self) -> Option<Errno> {
        self.call
            .natural_result(check_is_served(self.call, self.address))
    }
}

impl SocketFile for Server<'_> {
    fn bound_paths(&self) -> Vec<PathBuf> {
        diag::names_of_file(self.inode).unwrap_or_default()
    }

    fn has_loaded(&self, library: &str) -> bool {
        // Line by line, since a process can make its list hundreds of megabytes long.
        let Ok(maps) = File::open(format!("/proc/{}/maps", self.call.caller.tid)) else {
            return false;
        };
        let mut lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
        lines.any(|line| memchr::memmem::find(&line, library.as_bytes()).is_some())
    }
}

fn pin(call: &SocketCall, path: &[u8]) -> Result<(Resolved, OwnedFd)> {
    let file = call.resolve.path(libc::AT_FDCWD, path, Last::Follow)?;
    let pinned = call.caller.with_rights(|| file.pin())?;
    Ok((file, pinned))
}

/// Fails as a connect would to a stale or forbidden socket file. No server notices a datagram
/// socket that connects.
fn check_is_served(call: &SocketCall, address: &[u8]) -> Result<()> {
    let probe = sys::create(libc::AF_UNIX, libc::SOCK_DGRAM, 0)?;
    match call.caller.with_rights(|| sys::connect(&probe, address)) {
        Err(error @ Error::Errno(Errno::ECONNREFUSED | Errno::EACCES)) => Err(error),
        _ => Ok(()),
    }
}
