//! Safe wrappers over the kernel. All unsafe code is here.

pub mod backoff;
pub mod backup;
pub mod bpf;
pub mod credentials;
pub mod dispositions;
pub mod fs;
pub mod hook_runner;
pub mod ids;
pub mod inherited;
pub mod landlock;
pub mod memory;
pub mod namespaces;
pub mod notify;
pub mod nss;
pub mod process;
pub mod procfs;
pub mod ptrace;
pub mod registers;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod terminal;
pub mod watch;

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;

/// Takes the result of a call that makes a descriptor.
///
/// # Safety
/// `result` is negative, or a new descriptor that nothing else owns.
unsafe fn new_descriptor(result: libc::c_long) -> nix::Result<OwnedFd> {
    // SAFETY: the caller vouches for the descriptor.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
