//! The backstop: a Landlock ruleset that takes from the agent every right that guard exercises for it.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use super::{fs, new_descriptor};

const WRITE_FILE: u64 = 1 << 1;
/// `REMOVE_DIR` to `MAKE_SYM`.
const MAKE_AND_REMOVE: u64 = 0x1ff << 4;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const RESOLVE_UNIX: u64 = 1 << 16;
const BIND_AND_CONNECT_TCP: u64 = 0b11;
/// Not `BIND_UDP`, which would also stop a send on a connected socket from picking its port.
const CONNECT_AND_SEND_UDP: u64 = 1 << 3;
const SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;

/// The kernel's Landlock, by the version of its interface. 0 means none.
#[derive(Clone, Copy, Debug)]
pub struct Landlock(pub u32);

impl Landlock {
    pub fn probe() -> Self {
        const VERSION: u32 = 1;
        // SAFETY: with this flag the call reads no memory.
        Self(
            unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) }
                .max(0) as u32,
        )
    }

    pub fn is_present(self) -> bool {
        self.0 > 0
    }

    /// The agent itself cannot bind or connect a TCP socket.
    pub fn stops_tcp(self) -> bool {
        self.0 >= 4
    }

    /// The agent itself cannot signal a process outside the run, or reach an abstract socket made outside it.
    pub fn has_scopes(self) -> bool {
        self.0 >= 6
    }

    /// The agent itself cannot reach a socket file that a process outside the run listens on.
    pub fn stops_socket_files(self) -> bool {
        self.0 >= 9
    }

    /// The agent itself cannot connect a UDP socket, or send to an address.
    pub fn stops_udp(self) -> bool {
        self.0 >= 10
    }

    pub fn ruleset(self) -> nix::Result<Option<OwnedFd>> {
        if !self.is_present() {
            return Ok(None);
        }
        let when = |known: bool, rights: u64| if known { rights } else { 0 };
        let files =
            WRITE_FILE | MAKE_AND_REMOVE | when(self.0 >= 2, REFER) | when(self.0 >= 3, TRUNCATE);
        let handled = [
            files | when(self.stops_socket_files(), RESOLVE_UNIX),
            when(self.stops_tcp(), BIND_AND_CONNECT_TCP)
                | when(self.stops_udp(), CONNECT_AND_SEND_UDP),
            when(self.has_scopes(), SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS),
        ];
        // SAFETY: `handled` is laid out as `struct landlock_ruleset_attr`, and the descriptor is new.
        let ruleset = unsafe {
            new_descriptor(libc::syscall(
                libc::SYS_landlock_create_ruleset,
                &handled,
                size_of_val(&handled),
                0,
            ))
        }?;
        // `openpty` gets its slave by an ioctl on the master, which Landlock counts as an open.
        if let Ok(terminals) = fs::open(AT_FDCWD, "/dev/pts", libc::O_PATH, 0, 0) {
            const PATH_BENEATH: u32 = 1;
            let rule = [WRITE_FILE, terminals.as_raw_fd() as u64];
            // SAFETY: on a little-endian machine `rule` starts with a `struct landlock_path_beneath_attr`.
            Errno::result(unsafe {
                libc::syscall(
                    libc::SYS_landlock_add_rule,
                    ruleset.as_raw_fd(),
                    PATH_BENEATH,
                    &rule,
                    0,
                )
            })?;
        }
        Ok(Some(ruleset))
    }
}

pub(super) fn restrict_self(ruleset: BorrowedFd) -> nix::Result<()> {
    // SAFETY: no pointers.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
    })
    .map(drop)
}
