//! Who may use the control socket. The supervisor already keeps every run from connecting; this is
//! the second lock.

use std::os::unix::net::UnixStream;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;

use crate::sys::ids::Pid;
use crate::sys::procfs::{self, Fields, Summary};

/// The name of the threads that serve an agent's calls. It marks a process as a supervisor,
/// whatever its binary is called.
pub const SUPERVISOR_THREAD: &str = "guard-calls";
const MAX_ANCESTORS: usize = 4096;

/// The client's process id, or why it is refused. The id is 0 for a client outside guard's PID
/// namespace.
pub fn admit(stream: &UnixStream) -> Result<u32, &'static str> {
    let peer = getsockopt(stream, PeerCredentials).map_err(|_| "cannot tell who is calling")?;
    if peer.uid() != 0 && peer.uid() != geteuid().as_raw() {
        return Err("this run belongs to another user");
    }
    let client = peer.pid() as u32;
    // A supervisor connects in its agent's stead, and adopts its orphans, so a run cannot shed this
    // ancestry.
    let mut pid = Pid(client);
    for _ in 0..MAX_ANCESTORS {
        if pid == Pid::own() || is_supervisor(pid) {
            break;
        }
        match Summary::of(pid) {
            Ok(process) => pid = process.parent,
            // Above the first process, or hidden by `hidepid` and so not this user's.
            Err(_) if pid == Pid(0) || pid != Pid(client) || peer.uid() != geteuid().as_raw() => {
                return Ok(client);
            }
            Err(_) => return Err("the caller has ended"),
        }
    }
    Err("the control socket cannot be used from inside a run")
}

fn is_supervisor(pid: Pid) -> bool {
    procfs::threads(pid).any(|thread| {
        let name = procfs::read(pid, format_args!("task/{thread}/comm"));
        name.is_ok_and(|name| name.trim_ascii_end() == SUPERVISOR_THREAD.as_bytes())
    })
}

/// Whether this process is under the filter of a guard. A hook descends from one too, but has no
/// more filters than that guard has.
pub fn is_inside_a_run() -> bool {
    let filters = |pid| Fields::status(pid).and_then(|it| it.number("Seccomp_filters", 10));
    let Ok(own @ 1..) = filters(Pid::own()) else {
        return false;
    };
    let parent = |pid: &Pid| Some(Summary::of(*pid).ok()?.parent);
    std::iter::successors(Some(Pid::own()), parent)
        .take(MAX_ANCESTORS)
        .any(|pid| is_supervisor(pid) && filters(pid).is_ok_and(|its| its < own))
}
