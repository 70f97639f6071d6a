//! The most frequent call by far: opening a regular file or a directory only to read it. That has no effect on anything,
//! so guard can open it in one step, and then judge the very file that it holds.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use crate::request::{File, Request};
use crate::supervisor::call::Call;
use crate::supervisor::path::proc_access;
use crate::supervisor::path::resolve::{Links, climbs, descend, in_one_step};
use crate::supervisor::path::resolved::{found, path_of};
use crate::sys::fs;

/// `None` leaves the call to the general way, which knows about devices, `/proc` and other users.
pub fn open(call: &Call, base: RawFd, path: &[u8], flags: i32) -> Option<nix::Result<OwnedFd>> {
    let supervisor = call.supervisor;
    if supervisor.identities.have_diverged()
        || !(supervisor.features.opens_regular || flags & libc::O_DIRECTORY != 0)
    {
        return None;
    }
    let start = if path.starts_with(b"/") {
        None
    } else {
        Some(call.descriptor(base).ok()?)
    };
    let (fd, named) = match reach(start.as_ref().map(AsFd::as_fd), path, flags) {
        Err(Errno::ENOENT) => return Some(Err(Errno::ENOENT)),
        reached => reached.ok()?,
    };
    let stat = fs::stat(&fd)
        .ok()
        .filter(|stat| !proc_access::holds(fd.as_fd(), stat))?;
    let path = named.or_else(|| path_of(fd.as_fd()).ok())?;
    let request = Request::Read(File {
        path,
        found: Some(found(&stat)),
    });
    Some(
        call.decide(&request)
            .and_then(|()| call.completed(&request, Ok(fd))),
    )
}

/// The open file, and its path if that is evident.
fn reach(
    start: Option<BorrowedFd>,
    path: &[u8],
    flags: i32,
) -> nix::Result<(OwnedFd, Option<PathBuf>)> {
    let open = |resolve| fs::open_inert(start.unwrap_or(AT_FDCWD), path, flags, resolve);
    let (fd, links) = in_one_step(start.is_none(), open)?;
    let named = (matches!(links, Links::None) && start.is_none() && !climbs(path)).then(|| {
        let mut named = PathBuf::with_capacity(path.len());
        named.push("/");
        descend(&mut named, path);
        named
    });
    Ok((fd, named))
}
