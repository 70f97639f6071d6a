//! The process on whose behalf guard has a request decided, in a trapped call or outside one.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;

use super::{Network, SocketCall};
use crate::debug::OrLog;
use crate::request::Caller;
use crate::session::{Denial, Door};
use crate::supervisor::caller::Process;
use crate::supervisor::process::Membership;
use crate::sys::ids::Pid;
use crate::sys::procfs::{self, Fields};
use crate::sys::{fs, process, socket as sys};

#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub network: &'a Network,
    pub caller: &'a dyn Caller,
    pub door: &'a Door<'a>,
}

impl<'a> Requester<'a> {
    pub fn of(call: &'a SocketCall) -> Self {
        Self {
            network: call.network,
            caller: call.caller,
            door: &call.door,
        }
    }

    /// Runs `work` for a process that is in no call. Its questions stand while `is_waiting` holds.
    pub fn outside_call<T>(
        network: &Network,
        pid: Pid,
        is_waiting: impl Fn() -> bool,
        work: impl FnOnce(Requester) -> T,
    ) -> T {
        let caller = &Process {
            processes: &network.processes,
            pid,
            is_waiting: &|| !network.is_stopped() && is_waiting(),
        };
        let door = &Door::new(&network.session, caller);
        work(Requester {
            network,
            caller,
            door,
        })
    }

    /// Writes the denial's line to the process's stderr, if that takes no waiting.
    pub fn tell(self, denial: &Denial) {
        if let Some(line) = &denial.line
            && let Some(stderr) = self.stderr()
        {
            write_line(stderr, line);
        }
    }

    pub fn stderr(self) -> Option<OwnedFd> {
        let pid = Pid(self.caller.pid());
        let stderr = stderr_of(pid).or_log()?;
        (self.network.processes.membership(pid) == Ok(Membership::InRun)).then_some(stderr)
    }
}

/// Unless that takes waiting.
pub fn write_line(stderr: OwnedFd, line: &str) {
    if sys::is_ready(&stderr, PollFlags::POLLOUT, Duration::ZERO) {
        nix::unistd::write(stderr, line.as_bytes()).or_log();
    }
}

fn stderr_of(pid: Pid) -> nix::Result<OwnedFd> {
    if let Ok(copy) = process::pidfd_getfd(process::pidfd_open(pid, 0)?.as_fd(), 2) {
        return Ok(copy);
    }
    // A file that is opened again has an offset of its own, so only pipes and terminals qualify.
    let path = procfs::open(pid, "fd/2", libc::O_PATH)?;
    let stat = fs::stat(&path)?;
    let access = Fields::of_descriptor(pid, 2)?.number("flags", 8)? as i32 & libc::O_ACCMODE;
    if !(stat.is(libc::S_IFIFO) || stat.is(libc::S_IFCHR))
        || ![libc::O_WRONLY, libc::O_RDWR].contains(&access)
    {
        return Err(Errno::EBADF);
    }
    procfs::reopen(path, libc::O_WRONLY | libc::O_NONBLOCK | libc::O_NOCTTY, 0)
}
