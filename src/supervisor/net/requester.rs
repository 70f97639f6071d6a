//! Who is of_placeholder a request that reaches guard over a socket, when no call of theirs is waiting.

use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::request::Caller;
use crate::session::Denial;
use crate::session::Door;
use crate::supervisor::caller::Process;
use crate::supervisor::net::Network;
use crate::supervisor::net::call::SocketCall;
use crate::supervisor::net::sockets::holders::{Holder, holders};
use crate::supervisor::net::sockets::socket::{Socket, SocketId};
use crate::supervisor::process::Membership;
use crate::sys::ids::Pid;
use crate::sys::procfs::{self};
use crate::sys::{fs, process};

/// A process that wants something, in a call or not.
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

    /// Writes the denial's line to the process's stderr, if that can be done without waiting or losing an offset.
    pub fn tell(self, denial: &Denial) {
        let pid = Pid(self.caller.pid());
        let duplicate =
            || process::pidfd_getfd(process::pidfd_open(pid, 0)?.as_fd(), libc::STDERR_FILENO);
        let reopen = || {
            let path = procfs::open(pid, "fd/2", libc::O_PATH).ok()?;
            let is_stream =
                fs::stat(&path).is_ok_and(|stat| stat.is(libc::S_IFIFO) || stat.is(libc::S_IFCHR));
            let flags = procfs::Fields::of_descriptor(pid, libc::STDERR_FILENO)
                .and_then(|info| info.number("flags", 8));
            let is_written = flags.is_ok_and(|flags| {
                [libc::O_WRONLY, libc::O_RDWR].contains(&(flags as i32 & libc::O_ACCMODE))
            });
            (is_stream && is_written).then(|| {
                procfs::reopen(path, libc::O_WRONLY | libc::O_NONBLOCK | libc::O_NOCTTY, 0).ok()
            })?
        };
        if let (Some(line), Some(stderr)) = (&denial.line, duplicate().ok().or_else(reopen))
            && self.network.processes.membership(pid) == Ok(Membership::InRun)
            && poll(
                &mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)],
                PollTimeout::ZERO,
            ) == Ok(1)
        {
            let _ = nix::unistd::write(stderr, line.as_bytes());
        }
    }
}

/// The socket that was led to guard, and the process that had it.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub socket: SocketId,
    holder: Holder,
}

impl Origin {
    /// For a call whose first argument is `socket`.
    pub fn of(call: &SocketCall, socket: &Socket) -> Self {
        Self {
            socket: socket.id(),
            holder: Holder {
                thread: call.caller.process().into(),
                fd: call.int(0),
            },
        }
    }

    pub fn pid(&self) -> Pid {
        Pid(self.holder.thread.0)
    }

    /// The process as a caller, which waits for a verdict while `waits` says so.
    pub fn caller<'a>(&self, network: &'a Network, waits: &'a dyn Fn() -> bool) -> Process<'a> {
        Process {
            processes: &network.processes,
            pid: self.pid(),
            is_waiting: waits,
        }
    }

    /// Takes hold of the socket again, wherever in the run it is now.
    pub fn take(&self, network: &Network) -> Option<Socket> {
        let take = |holder: Holder| {
            let fd = match network.features.pidfd_getfd {
                true => process::pidfd_getfd(
                    process::pidfd_open(holder.thread, 0).ok()?.as_fd(),
                    holder.fd,
                )
                .ok()?
                .into(),
                false => network.copies.get(self.socket, holder.thread, holder.fd)?,
            };
            Socket::new(fd)
                .ok()
                .filter(|socket| socket.id() == self.socket)
        };
        take(self.holder).or_else(|| take(*holders(&network.processes).get(&self.socket)?))
    }
}
