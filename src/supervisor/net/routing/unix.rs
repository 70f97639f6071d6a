//! Where the address of a Unix socket leads, and whether the run may go there.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::route::Route;
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::{Level, Lookups};
use crate::request::{Destination, Request};
use crate::supervisor::call::Call;
use crate::supervisor::net::sockets::address::{self, UnixName};
use crate::supervisor::net::sockets::local::Listener;
use crate::supervisor::net::sockets::socket::Socket;
use crate::supervisor::path::resolve::Last;
use crate::supervisor::path::resolved::{self, Resolved, retrying};
use crate::sys::socket::diag;
use crate::sys::{procfs, socket as sys};
use crate::workspace::{self, CONTROL_SOCKET};

pub fn route(call: &Call, socket: &Socket, address: &[u8]) -> nix::Result<Route> {
    match UnixName::decode(address)? {
        UnixName::None => Err(Errno::EINVAL),
        UnixName::File(path) => to_file(call, path),
        UnixName::Abstract(name) => match call.supervisor.network.local.owner_of_name(socket, name)
        {
            Listener::Own => Ok(Route {
                is_own: true,
                ..Route::to(address.to_vec())
            }),
            Listener::Nobody => Err(Errno::ECONNREFUSED),
            Listener::Stranger => {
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

fn to_file(call: &Call, path: &[u8]) -> nix::Result<Route> {
    let (file, pinned) = retrying(|| pin(call, path))?;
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
    let is_created = call
        .supervisor
        .session
        .context
        .workspace
        .created
        .contains(resolved::found(file.existing()?).id);
    if is_created && !file.path.ends_with(CONTROL_SOCKET) {
        return Ok(Route {
            is_own: true,
            ..route
        });
    }
    if Lookups::known().hides(&file.path) {
        return Err(Errno::ECONNREFUSED);
    }
    let module = Lookups::known().module_for(&file.path);
    let (request, verdict) = judge_file(call, file)?;
    if verdict.decision != Decision::Allow {
        let is_loaded = |module: &str| {
            // Line by line, since a process can make its list hundreds of megabytes long.
            let maps = File::open(format!("/proc/{}/maps", call.tid())).map(BufReader::new);
            let mut lines = maps
                .into_iter()
                .flat_map(|maps| maps.split(b'\n'))
                .map_while(Result::ok);
            lines.any(|line| memchr::memmem::find(&line, module.as_bytes()).is_some())
        };
        if module.is_some_and(is_loaded) {
            return Err(Errno::ECONNREFUSED);
        }
        check_is_served(call, &route.address)?;
    }
    call.settle(&request, verdict)?;
    Ok(Route {
        request: Some(request),
        ..route
    })
}

/// A rename or a link does not make a Docker socket an ordinary one: the name that its server gave it counts too.
fn judge_file(call: &Call, file: Resolved) -> nix::Result<(Request, Verdict)> {
    let judge = |path| {
        let request = Request::Egress(Destination::Unix(path));
        let verdict = call.judge(&request);
        (request, verdict)
    };
    let is_grave = |(_, verdict): &(Request, Verdict)| {
        verdict.decision == Decision::Deny && !verdict.asked && verdict.by == By::Rule
            || verdict
                .findings
                .iter()
                .any(|finding| finding.level >= Level::Confirm)
    };
    let (inode, by_path) = (file.existing()?.inode, judge(file.path.clone()));
    if is_grave(&by_path) {
        return Ok(by_path);
    }
    let names = diag::names_of_file(inode)
        .unwrap_or_default()
        .into_iter()
        .filter(|name| name.is_absolute());
    let others = names
        .map(|name| workspace::resolve(&name))
        .filter(|name| *name != file.path);
    Ok(others.map(judge).find(is_grave).unwrap_or(by_path))
}

fn pin(call: &Call, path: &[u8]) -> nix::Result<(Resolved, OwnedFd)> {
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
