//! What this kernel and this container let guard do.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, ensure};
use nix::errno::Errno;
use nix::unistd::{geteuid, getuid};

use crate::sys::credentials::Capabilities;
use crate::sys::ids::Pid;
use crate::sys::landlock::Landlock;
use crate::sys::{fs, process, procfs, spawn};

pub const ALREADY_SUPERVISED: &str = "another seccomp supervisor already watches this process, and the kernel \
    allows only one: guard cannot run inside guard, or under WSL2 with mirrored networking";

const OLDEST_KERNEL: (u32, u32) = (5, 14);
/// The first kernel that is sure to have commit cce436aafc2a. Stable kernels got it in October 2025.
const KEEPS_ANSWERS: (u32, u32) = (6, 18);

/// What a signal does to a call that guard has received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// Nothing, unless it kills.
    Killable,
    /// The same once the caller has woken and seen that guard has its call. Until then a signal can
    /// make the kernel drop the answer, and restart the call.
    KillableAfterWaking,
    /// It ends the call, whatever guard has done for it. Before Linux 5.19.
    Interruptible,
}

impl Waiting {
    fn probe() -> anyhow::Result<Self> {
        Ok(
            match spawn::probe_listener(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
                Errno::EINVAL => Self::Interruptible,
                _ if kernel()?.1 < KEEPS_ANSWERS => Self::KillableAfterWaking,
                _ => Self::Killable,
            },
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub landlock: Landlock,
    pub waiting: Waiting,
    /// Guard can copy a caller's descriptors.
    pub pidfd_getfd: bool,
    /// A pidfd can name any thread, not only a process.
    pub thread_pidfd: bool,
    /// A pidfd tells its process's parent.
    pub pidfd_info: bool,
    /// The kernel can be told to open nothing but a regular file.
    pub opens_regular: bool,
    pub capabilities: Capabilities,
    /// The agent starts with rights that it can drop.
    pub privileged: bool,
    pub watch_reads: bool,
}

impl Features {
    pub fn probe(watch_reads: bool) -> anyhow::Result<Self> {
        let own = Pid::own();
        let thread = process::pidfd_open(own, process::PIDFD_THREAD);
        let thread_pidfd = thread.is_ok();
        let pidfd = thread
            .or_else(|_| process::pidfd_open(own, 0))
            .context("pidfd_open is refused here")?;
        let capabilities = Capabilities::current().context("capget is refused here")?;
        Ok(Self {
            landlock: Landlock::probe(),
            waiting: Waiting::probe()?,
            pidfd_getfd: process::pidfd_getfd(pidfd.as_fd(), pidfd.as_raw_fd()).is_ok(),
            thread_pidfd,
            pidfd_info: thread_pidfd && process::parent(pidfd.as_fd()).is_ok(),
            opens_regular: fs::open_inert(procfs::root()?, b".", libc::O_RDONLY, 0)
                .is_err_and(|errno| errno != Errno::EINVAL),
            capabilities,
            privileged: capabilities.permitted != 0 || getuid() != geteuid(),
            watch_reads,
        })
    }

    /// Guard can copy the descriptors of any thread, even one that has a table of its own.
    pub fn copies_descriptors(&self) -> bool {
        self.pidfd_getfd && self.thread_pidfd
    }
}

/// The kernel's release, and its first two numbers.
pub fn kernel() -> anyhow::Result<(String, (u32, u32))> {
    let release = nix::sys::utsname::uname()?
        .release()
        .to_string_lossy()
        .into_owned();
    let mut numbers = release
        .split(|c: char| !c.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    Ok((release, version))
}

/// Why guard may not trace or read the run's processes, where it finds that it may not.
pub fn why_untraceable() -> &'static str {
    match procfs::setting("kernel/yama/ptrace_scope") {
        2 => {
            "Yama keeps guard from reading this process: kernel.yama.ptrace_scope is 2, and guard needs 0 or 1, or the capability CAP_SYS_PTRACE"
        }
        3 => {
            "Yama keeps guard from reading this process: kernel.yama.ptrace_scope is 3, and guard needs 0 or 1"
        }
        _ => "guard cannot read this process without the capability CAP_SYS_PTRACE",
    }
}

/// Fails, naming the cause, where guard cannot work at all.
pub fn check_support() -> anyhow::Result<()> {
    let ((release, version), (major, minor)) = (kernel()?, OLDEST_KERNEL);
    ensure!(
        version >= OLDEST_KERNEL,
        "this kernel is Linux {release}, and guard needs {major}.{minor} or later"
    );
    ensure!(
        procfs::is_usable(),
        "guard needs /proc, mounted for its own PID namespace"
    );
    // Asked before anything is written, since another guard would deny that with a stranger message.
    ensure!(spawn::probe_listener(0) != Errno::EBUSY, ALREADY_SUPERVISED);
    Ok(())
}
