//! Starts the agent under its filter.
//!
//! The child shares guard's descriptor table until the filter is in place, so the listener needs neither
//! `pidfd_getfd` nor a `sendmsg` that the filter would already trap. Between the clone and the exec nothing
//! allocates or locks, because another thread may have held the lock.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd;
use seccompiler::sock_filter;

use super::credentials::{AGENT_CAPABILITIES, Capabilities};
use super::ids::Pid;
use super::{landlock, new_descriptor, process, signals};

pub struct Plan<'a> {
    pub program: &'a CStr,
    pub argv: &'a [CString],
    pub environment: &'a [CString],
    pub filter: &'a [sock_filter],
    /// A signal is not to interrupt a call that guard has received. Linux 5.19.
    pub wait_killable: bool,
    pub ruleset: Option<BorrowedFd<'a>>,
    /// The agent's own terminal, and the descriptors that it replaces.
    pub terminal: Option<(BorrowedFd<'a>, &'a [i32])>,
}

/// A step that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Fork,
    Terminal,
    Privileges,
    Landlock,
    Filter,
    Descriptors,
    Exec,
}

impl Step {
    const ALL: [Self; 7] = [
        Self::Fork,
        Self::Terminal,
        Self::Privileges,
        Self::Landlock,
        Self::Filter,
        Self::Descriptors,
        Self::Exec,
    ];
}

pub type Failure = (Step, Errno);

/// The agent's process, waiting in its first exec.
pub struct Child {
    pub agent: Pid,
    /// Guard's own child: the agent, or the leader of the agent's session, which ends as the agent does.
    pub leader: Pid,
    /// A pidfd of the leader.
    pub handle: OwnedFd,
    reports: OwnedFd,
}

/// What the child tells guard: its pid and listener, or a step (negated, from -1) and an errno.
type Report = [i32; 2];

impl Child {
    /// Why the program did not start. Known once the child has ended.
    pub fn failure(&self) -> Option<Failure> {
        read_report(&self.reports)?.err()
    }
}

fn read_report(reports: &OwnedFd) -> Option<Result<Report, Failure>> {
    let mut bytes = [[0; 4]; 2];
    unistd::read(reports, bytes.as_flattened_mut())
        .ok()
        .filter(|&length| length == 8)?;
    Some(match bytes.map(i32::from_ne_bytes) {
        [step @ ..0, errno] => Err((*Step::ALL.get(!step as usize)?, Errno::from_raw(errno))),
        report => Ok(report),
    })
}

/// Returns the child and its filter's listener. `meanwhile` runs while the kernel compiles the filter for the child.
pub fn spawn<T>(
    plan: &Plan,
    meanwhile: impl FnOnce() -> T,
) -> Result<(Child, OwnedFd, T), Failure> {
    let failed = |errno| (Step::Fork, errno);
    let pointers = |strings: &[CString]| -> Vec<*const c_char> {
        strings
            .iter()
            .map(|string| string.as_ptr())
            .chain([std::ptr::null()])
            .collect()
    };
    let (argv, environment) = (pointers(plan.argv), pointers(plan.environment));
    let (reports, reporter) =
        unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).map_err(failed)?;
    let Some(leader) = fork_sharing_descriptors().map_err(failed)? else {
        let Err((step, errno)) = become_agent(plan, &argv, &environment, reporter.as_fd());
        report(reporter.as_fd(), [!(step as i32), errno as i32]);
        exit(126);
    };

    let child = process::pidfd_open(leader, 0).map_err(failed)?;
    let prepared = meanwhile();
    let mut fds = [reports.as_fd(), child.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    while poll(&mut fds, PollTimeout::NONE) == Err(Errno::EINTR) {}
    let [agent, listener] = read_report(&reports).unwrap_or(Err(failed(Errno::ECHILD)))?;
    // SAFETY: the child made this descriptor in the shared table, and has a table of its own by now.
    let listener = unsafe { new_descriptor(listener.into()) }.map_err(failed)?;
    Ok((
        Child {
            agent: Pid(agent as u32),
            leader,
            handle: child,
            reports,
        },
        listener,
        prepared,
    ))
}

/// Returns `None` in the child, which dies with its parent.
fn fork_sharing_descriptors() -> nix::Result<Option<Pid>> {
    let parent = unistd::getpid();
    // SAFETY: without `CLONE_VM` and a stack, this is a fork. The child makes only calls that are safe after one.
    match Errno::result(unsafe {
        libc::syscall(
            libc::SYS_clone,
            libc::CLONE_FILES | libc::SIGCHLD,
            0,
            0,
            0,
            0,
        )
    })? {
        0 if prctl::set_pdeathsig(Signal::SIGKILL).is_err() || unistd::getppid() != parent => {
            exit(125)
        }
        0 => Ok(None),
        child => Ok(Some(Pid(child as u32))),
    }
}

fn become_agent(
    plan: &Plan,
    argv: &[*const c_char],
    environment: &[*const c_char],
    reporter: BorrowedFd,
) -> Result<Infallible, Failure> {
    let at = |step| move |errno| (step, errno);
    if let Some((terminal, _)) = plan.terminal {
        start_session(terminal).map_err(at(Step::Terminal))?;
    }
    signals::restore_inherited();
    // With `no_new_privs`, no exec brings the dropped capabilities back.
    let capabilities = Capabilities::current().map_err(at(Step::Privileges))?;
    if capabilities.permitted != 0 {
        capabilities
            .limited_to(AGENT_CAPABILITIES)
            .apply()
            .map_err(at(Step::Privileges))?;
    }
    prctl::set_no_new_privs().map_err(at(Step::Privileges))?;
    if let Some(ruleset) = plan.ruleset {
        landlock::restrict_self(ruleset).map_err(at(Step::Landlock))?;
    }
    let listener = install_filter(plan.filter, plan.wait_killable).map_err(at(Step::Filter))?;
    // This closes nothing. Unlike `unshare`, containers allow it.
    // SAFETY: no pointers.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_close_range,
            u32::MAX,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        )
    })
    .map_err(at(Step::Descriptors))?;
    // The listener must not outlive guard, or calls would wait for ever where they should fail.
    // SAFETY: this is the child's own copy, and nothing uses it.
    unsafe { libc::close(listener) };
    if let Some((terminal, streams)) = plan.terminal {
        for &stream in streams {
            // SAFETY: the program is about to be replaced, so nothing here relies on the old stream.
            Errno::result(unsafe { libc::dup2(terminal.as_raw_fd(), stream) })
                .map_err(at(Step::Descriptors))?;
        }
    }
    report(reporter, [unistd::getpid().as_raw(), listener]);
    // SAFETY: the program and all strings end in NUL, and both lists in a null pointer.
    unsafe { libc::execvpe(plan.program.as_ptr(), argv.as_ptr(), environment.as_ptr()) };
    Err((Step::Exec, Errno::last()))
}

fn install_filter(filter: &[sock_filter], wait_killable: bool) -> nix::Result<i32> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    // `SPEC_ALLOW`: the filter is no reason to slow the agent down with speculation barriers.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | if wait_killable {
            libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        } else {
            0
        }
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` describes `filter`, whose elements are laid out as the kernel's.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    })
    .map(|fd| fd as i32)
}

/// Returns in a new process that is the foreground job of a new session. The session needs a leader of its own,
/// because the kernel would not let Ctrl-Z stop a job whose parent is in another session.
fn start_session(terminal: BorrowedFd) -> nix::Result<()> {
    let guard = Pid(unistd::getppid().as_raw() as u32);
    unistd::setsid()?;
    // SAFETY: the request takes its argument by value.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) })?;
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // An inherited "ignore" would throw the agent's status away.
    // SAFETY: no handler is installed.
    let on_child = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    if let Some(agent) = fork_sharing_descriptors()? {
        lead_session(guard, agent);
    }
    // SAFETY: this puts back what was there.
    unsafe { libc::signal(libc::SIGCHLD, on_child) };
    unistd::setpgid(unistd::getpid(), unistd::getpid())?;
    unistd::tcsetpgrp(terminal, unistd::getpid())?;
    mask.thread_set_mask()
}

/// Tells guard when the agent stops, passes a hang-up on as a shell does, and ends as the agent ends.
fn lead_session(guard: Pid, agent: Pid) -> ! {
    let _ = prctl::set_dumpable(false);
    let awaited = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGHUP]);
    loop {
        if awaited.wait() == Ok(Signal::SIGHUP) {
            let _ = process::kill_group(agent, libc::SIGHUP)
                .and(process::kill_group(agent, libc::SIGCONT));
        }
        let mut status = 0;
        // SAFETY: `status` is writable.
        while unsafe { libc::waitpid(agent.0 as i32, &mut status, libc::WUNTRACED | libc::WNOHANG) }
            > 0
        {
            if libc::WIFEXITED(status) {
                exit(libc::WEXITSTATUS(status));
            } else if libc::WIFSIGNALED(status) {
                signals::die_by(libc::WTERMSIG(status));
                exit(125);
            }
            let _ = process::kill(guard, libc::SIGTSTP);
        }
    }
}

fn report(reporter: BorrowedFd, report: Report) {
    let _ = unistd::write(reporter, report.map(i32::to_ne_bytes).as_flattened());
}

fn exit(status: i32) -> ! {
    // SAFETY: nothing of guard's may be flushed or dropped twice, which is what `_exit` is for.
    unsafe { libc::_exit(status) }
}

/// Asks for a listener with no program. The kernel says `EFAULT`, or `EINVAL` if it does not know
/// a flag. Another guard's filter says `EBUSY`.
pub fn probe_listener(flags: libc::c_ulong) -> Errno {
    let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: the kernel refuses the null program, so nothing is installed.
    unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            0usize,
        )
    };
    Errno::last()
}
