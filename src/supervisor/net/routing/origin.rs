//! Who is behind a request that reaches guard over a socket, when no call of theirs is waiting.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::gateway::Verdict;
use crate::request::{Caller, Process, Request};
use crate::session::Denial;
use crate::supervisor::Supervisor;
use crate::supervisor::call::{Call, variables};
use crate::supervisor::handlers::exec;
use crate::supervisor::net::Network;
use crate::supervisor::net::sockets::holders::{Holder, holders};
use crate::supervisor::net::sockets::socket::{Id, Socket};
use crate::supervisor::process::membership::Membership;
use crate::sys::procfs::{self, Summary};
use crate::sys::{fs, process};

/// A process that wants something, in a call or not.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub supervisor: &'a Supervisor,
    pub caller: &'a dyn Caller,
}

impl<'a> Asker<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self {
            supervisor: call.supervisor,
            caller: call,
        }
    }

    pub fn network(self) -> &'a Network {
        &self.supervisor.network
    }

    pub fn judge(self, request: &Request) -> Verdict {
        self.supervisor.session.judge(request, self.caller)
    }

    pub fn settle(self, request: &Request, verdict: Verdict) -> Result<(), Denial> {
        self.supervisor
            .session
            .settle(request, verdict, self.caller)
    }

    /// The same where no call could fail with the denial's line.
    pub fn settle_aloud(self, request: &Request, verdict: Verdict) -> Result<(), Denial> {
        self.settle(request, verdict)
            .inspect_err(|denial| self.tell(denial))
    }

    /// Writes the denial's line to the process's stderr, if that can be done without waiting or losing an offset.
    pub fn tell(self, denial: &Denial) {
        let pid = self.caller.pid();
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
            && self.supervisor.processes.membership(pid) == Ok(Membership::InRun)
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
    pub socket: Id,
    holder: Holder,
}

impl Origin {
    /// For a call whose first argument is `socket`.
    pub fn of(call: &Call, socket: &Socket) -> Self {
        Self {
            socket: socket.id(),
            holder: Holder {
                thread: call.pid(),
                fd: call.int(0),
            },
        }
    }

    pub fn pid(&self) -> u32 {
        self.holder.thread
    }

    /// The process as a caller, which waits for a verdict while `waits` says so.
    pub fn caller<'a>(
        &self,
        supervisor: &'a Supervisor,
        waits: &'a dyn Fn() -> bool,
    ) -> Absent<'a> {
        Absent {
            supervisor,
            pid: self.pid(),
            waits,
        }
    }

    /// Takes hold of the socket again, wherever in the run it is now.
    pub fn take(&self, supervisor: &Supervisor) -> Option<Socket> {
        let take = |holder: Holder| {
            let fd = match supervisor.features.pidfd_getfd {
                true => process::pidfd_getfd(
                    process::pidfd_open(holder.thread, 0).ok()?.as_fd(),
                    holder.fd,
                )
                .ok()?
                .into(),
                false => supervisor
                    .network
                    .copies
                    .get(self.socket, holder.thread, holder.fd)?,
            };
            Socket::new(fd)
                .ok()
                .filter(|socket| socket.id() == self.socket)
        };
        take(self.holder).or_else(|| take(*holders(&supervisor.processes).get(&self.socket)?))
    }
}

pub struct Absent<'a> {
    supervisor: &'a Supervisor,
    pid: u32,
    waits: &'a dyn Fn() -> bool,
}

impl Caller for Absent<'_> {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn parent(&self) -> u32 {
        Summary::of(self.pid).map_or(0, |summary| summary.parent)
    }

    fn lineage(&self) -> Vec<Process> {
        self.supervisor.processes.lineage(self.pid)
    }

    fn cwd(&self) -> PathBuf {
        procfs::read_link(self.pid, "cwd")
            .unwrap_or_default()
            .into()
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        variables(&exec::split_strings(
            &procfs::read(self.pid, "environ").unwrap_or_default(),
        ))
    }

    fn is_waiting(&self) -> bool {
        !self.supervisor.network.attendant.is_stopped() && (self.waits)()
    }

    fn will_wait(&self) {}
}
