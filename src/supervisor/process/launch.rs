//! Finds the program and starts it, and says why if it did not start.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, anyhow};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{AccessFlags, access};
use seccompiler::sock_filter;

use crate::debug::OrLog;
use crate::session::Session;
use crate::supervisor::features::{ALREADY_SUPERVISED, Features, Waiting};
use crate::sys::memory;
use crate::sys::notify::Listener;
use crate::sys::spawn::{self, Child, Failure, Plan, Step};
use crate::text;

const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

/// `meanwhile` runs after the fork, while the kernel compiles the filter.
pub fn start<T>(
    session: &Session,
    program: &Path,
    argv: &[OsString],
    filter: &[sock_filter],
    features: &Features,
    meanwhile: impl FnOnce() -> T,
) -> anyhow::Result<(Child, Listener, T)> {
    let c_string =
        |text: &OsStr| CString::new(text.as_bytes()).context("an argument holds a NUL byte");
    let environment = session
        .launch_environment()
        .into_iter()
        .filter(|(name, _)| !session.trust.variables().any(|(own, _)| name == own))
        .chain((session.trust.variables()).map(|(name, path)| (name.into(), path.into())))
        .map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))));
    let ruleset = features
        .landlock
        .ruleset()
        .context("cannot make the Landlock ruleset")?;

    // So that daemons stay descendants: guard can then read them under Yama, and end them with the run.
    prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
    let plan = Plan {
        program: &c_string(program.as_os_str())?,
        argv: &argv
            .iter()
            .map(|word| c_string(word))
            .collect::<Result<Vec<_>, _>>()?,
        environment: &environment.collect::<Result<Vec<_>, _>>()?,
        filter,
        wait_killable: features.waiting != Waiting::Interruptible,
        ruleset: ruleset.as_ref().map(AsFd::as_fd),
        terminal: session
            .approver
            .agent_terminal()
            .map(|terminal| (terminal.device, terminal.streams)),
    };
    let (child, listener, prepared) = spawn::spawn(&plan, meanwhile).map_err(describe)?;

    // Only now, so that the agent inherits neither. It is still waiting in its first exec.
    prctl::set_dumpable(false).context("cannot protect guard's memory")?;
    memory::limit_heaps();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).or_log();

    Ok((child, Listener::new(listener), prepared))
}

/// As a shell would: the first executable file of that name on `PATH`, or failing that the first file.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let files = || {
        let directories =
            std::env::split_paths(&path).map(|entry| if entry == *"" { ".".into() } else { entry });
        directories
            .map(|directory| directory.join(name))
            .filter(|file| file.is_file())
    };
    files()
        .find(|file| access(file, AccessFlags::X_OK).is_ok())
        .or_else(|| files().next())
}

fn describe((step, errno): Failure) -> anyhow::Error {
    let what = match (step, errno) {
        (Step::Filter, Errno::EBUSY) => return anyhow!(ALREADY_SUPERVISED),
        (Step::Filter, _) => "this kernel or container does not allow seccomp user notification",
        (Step::Fork, _) => "cannot start a process",
        (Step::Terminal, _) => "cannot give the agent its terminal",
        (Step::Privileges, _) => "cannot limit the agent's privileges",
        (Step::Landlock, _) => "cannot apply the Landlock ruleset",
        (Step::Descriptors, _) => "cannot set up the agent's descriptors",
        (Step::Exec, _) => "cannot run the program",
    };
    anyhow!("{what}: {}", errno.desc())
}

/// The status for a program that does not exist, after saying so.
pub fn explain_absence(name: &OsStr) -> ExitStatus {
    text::tell(format_args!("{}: command not found", name.display()));
    exited(NOT_FOUND)
}

/// The status for a program that never started, after saying why.
pub fn explain_failure(child: &Child, argv: &[OsString]) -> Option<ExitStatus> {
    let (_, errno) = child.failure()?;
    // A refusal has already had its line.
    if errno != Errno::EPERM {
        text::tell(format_args!("{}: {}", argv[0].display(), errno.desc()));
    }
    Some(exited(if errno == Errno::ENOENT {
        NOT_FOUND
    } else {
        CANNOT_RUN
    }))
}

fn exited(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}
