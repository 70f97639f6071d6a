//! The supervisor's end of a seccomp filter.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use std::sync::OnceLock;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::{ioctl_readwrite, ioctl_write_int_bad, ioctl_write_ptr, request_code_write};
use parking_lot::Mutex;

use super::ids::Tid;
use super::registers::Syscall;
use crate::debug::OrLog;

const SYNC_WAKE_UP: libc::c_int = 1;

ioctl_readwrite!(receive, b'!', 0, libc::seccomp_notif);
ioctl_readwrite!(send, b'!', 1, libc::seccomp_notif_resp);
ioctl_write_ptr!(id_valid, b'!', 2, u64);
ioctl_write_ptr!(add_fd, b'!', 3, libc::seccomp_notif_addfd);
ioctl_write_int_bad!(set_flags, request_code_write!(b'!', 4, size_of::<u64>()));

/// Names a trapped call. The kernel never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallId(u64);

impl CallId {
    /// The kernel counts up from a random number.
    pub fn later(self, other: Self) -> Self {
        if other.0.wrapping_sub(self.0) as i64 > 0 {
            other
        } else {
            self
        }
    }
}

/// A trapped call, waiting for its answer.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    pub id: CallId,
    /// The calling thread.
    pub tid: Tid,
    pub call: Syscall,
}

/// Where a caller wakes when its call is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// On this CPU, which is quickest.
    Here,
    /// Where the scheduler likes, which is its own CPU if that is idle.
    Anywhere,
}

#[derive(Debug)]
pub struct Listener {
    fd: OwnedFd,
    /// How many answers with [`Wake::Anywhere`] are under way, since the kernel has one switch for all. `None` before
    /// Linux 6.6, where every wake-up is of that kind.
    scattering: Option<Mutex<u32>>,
}

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        let listener = Self {
            fd,
            scattering: None,
        };
        Self {
            scattering: listener.set_wake(Wake::Here).ok().map(|()| Mutex::new(0)),
            ..listener
        }
    }

    fn set_wake(&self, wake: Wake) -> nix::Result<()> {
        let flags = if wake == Wake::Here { SYNC_WAKE_UP } else { 0 };
        // SAFETY: the request takes its flags by value.
        uninterrupted(|| unsafe { set_flags(self.fd.as_raw_fd(), flags) }).map(drop)
    }

    /// Waits for the next call. `ENOENT` means that it was withdrawn, or that no process is left.
    pub fn receive(&self) -> nix::Result<Notification> {
        let data = libc::seccomp_data {
            nr: 0,
            arch: 0,
            instruction_pointer: 0,
            args: [0; 6],
        };
        let mut raw = libc::seccomp_notif {
            id: 0,
            pid: 0,
            flags: 0,
            data,
        };
        // SAFETY: `raw` is zeroed, as the kernel demands, and has the size that the request names.
        unsafe { receive(self.fd.as_raw_fd(), &mut raw) }?;
        Ok(Notification {
            id: CallId(raw.id),
            tid: Tid(raw.pid),
            call: Syscall {
                number: raw.data.nr.into(),
                args: raw.data.args,
            },
        })
    }

    /// Whether every process under the filter has ended.
    pub fn is_deserted(&self) -> bool {
        let mut fds = [PollFd::new(self.fd.as_fd(), PollFlags::empty())];
        poll(&mut fds, PollTimeout::ZERO) == Ok(1)
            && fds[0]
                .revents()
                .is_some_and(|e| e.contains(PollFlags::POLLHUP))
    }

    /// Whether the call still waits, so that its thread id still names its thread.
    pub fn is_waiting(&self, CallId(id): CallId) -> bool {
        // SAFETY: the kernel only reads the id.
        uninterrupted(|| unsafe { id_valid(self.fd.as_raw_fd(), &id) }).is_ok()
    }

    /// Ends the call with a value, or with a negated errno.
    pub fn answer(&self, CallId(id): CallId, result: i64, wake: Wake) -> nix::Result<()> {
        let (val, error) = if result < 0 {
            (0, result as i32)
        } else {
            (result, 0)
        };
        self.send(
            libc::seccomp_notif_resp {
                id,
                val,
                error,
                flags: 0,
            },
            wake,
        )
    }

    /// Lets the kernel carry the call out.
    pub fn resume(&self, CallId(id): CallId, wake: Wake) -> nix::Result<()> {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(
            libc::seccomp_notif_resp {
                id,
                val: 0,
                error: 0,
                flags,
            },
            wake,
        )
    }

    fn send(&self, mut response: libc::seccomp_notif_resp, wake: Wake) -> nix::Result<()> {
        let count = |step: i32| {
            let Some(mut count) = self
                .scattering
                .as_ref()
                .filter(|_| wake == Wake::Anywhere)
                .map(Mutex::lock)
            else {
                return;
            };
            let before = *count;
            *count = before.wrapping_add_signed(step);
            if before == 0 || *count == 0 {
                self.set_wake(if before == 0 {
                    Wake::Anywhere
                } else {
                    Wake::Here
                })
                .or_log();
            }
        };
        count(1);
        // SAFETY: `response` has the size that the request names.
        let sent = uninterrupted(|| unsafe { send(self.fd.as_raw_fd(), &mut response) });
        count(-1);
        sent.map(drop)
    }

    /// Has the caller wake and wait again, by offering it a descriptor under a number that no table
    /// has. The kernel returns only once the caller has turned that down.
    pub fn wake_once(&self, CallId(id): CallId) -> nix::Result<()> {
        static ANY: OnceLock<nix::Result<EventFd>> = OnceLock::new();
        let any = ANY
            .get_or_init(|| EventFd::from_flags(EfdFlags::EFD_CLOEXEC))
            .as_ref()
            .map_err(|errno| *errno)?;
        let request = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: any.as_raw_fd() as u32,
            newfd: i32::MAX as u32,
            newfd_flags: 0,
        };
        // SAFETY: the kernel only reads `request`.
        match uninterrupted(|| unsafe { add_fd(self.fd.as_raw_fd(), &request) }) {
            Err(Errno::EBADF) => Ok(()),
            result => result.map(drop),
        }
    }

    /// Gives the caller a copy of `fd`, under the lowest free number. The call goes on waiting.
    pub fn install(
        &self,
        CallId(id): CallId,
        fd: BorrowedFd,

        close_on_exec: bool,
    ) -> nix::Result<RawFd> {
        let request = libc::seccomp_notif_addfd {
            id,
            flags: 0,
            srcfd: fd.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: the kernel only reads `request`.
        uninterrupted(|| unsafe { add_fd(self.fd.as_raw_fd(), &request) })
    }
}

fn uninterrupted<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}
