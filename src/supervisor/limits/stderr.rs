//! A last line on the stderr of a process that guard is about to kill, where the model will read it.

use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{MsgFlags, send};
use nix::unistd::write;

use crate::sys::ids::Pid;
use crate::sys::{fs, process, procfs};

/// Never waits, since the process decides whether its stderr has room.
pub fn tell(pid: Pid, line: &[u8]) -> nix::Result<usize> {
    let handle = process::pidfd_open(pid, 0)?;
    let stderr = process::pidfd_getfd(handle.as_fd(), libc::STDERR_FILENO)?;
    let found = fs::stat(&stderr)?;
    if fcntl(&stderr, FcntlArg::F_GETFL)? & libc::O_ACCMODE == libc::O_RDONLY {
        Err(Errno::EBADF)
    } else if found.is(libc::S_IFSOCK) {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        send(stderr.as_raw_fd(), line, flags)
    } else if found.is(libc::S_IFREG) {
        write(&stderr, line)
    } else {
        let flags = libc::O_WRONLY | libc::O_NONBLOCK | libc::O_NOCTTY;
        write(procfs::reopen(&stderr, flags, 0)?, line)
    }
}
