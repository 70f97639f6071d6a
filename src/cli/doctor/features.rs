//! What the kernel and the container offer, and what it costs to do without.

use super::check::Check;
use crate::policy::{Limits, Options, Policy};
use crate::supervisor::{self, Cgroup, Features, Waiting};
use crate::sys::credentials::CAP_SYS_PTRACE;
use crate::sys::landlock::Landlock;
use crate::workspace::Workspace;

pub fn kernel() -> Check {
    match supervisor::check_support().and_then(|()| supervisor::kernel()) {
        Ok((release, _)) => Check::ok(
            "kernel",
            format_args!("Linux {release} on {}", std::env::consts::ARCH),
        ),
        Err(error) => Check::failed(
            "kernel",
            format_args!("{error:#}"),
            "guard run cannot start",
            "run guard on Linux 5.14 or later, with /proc mounted, and outside any other seccomp supervisor",
        ),
    }
}

pub fn optional() -> anyhow::Result<Vec<Check>> {
    let features = Features::probe(true)?;
    let mut checks = vec![
        landlock(features.landlock),
        descriptors(&features),
        wake_up()?,
        signals(features.waiting),
        limits(),
    ];
    checks.extend(features.privileged.then(|| capabilities(&features)));
    Ok(checks)
}

fn landlock(landlock: Landlock) -> Check {
    const NAME: &str = "Landlock";
    let version = format!("version {}", landlock.0);
    if !landlock.is_present() {
        let cost = "the kernel does not back the filter up, so a crashing program can leave a core file unjudged";
        Check::limited(
            NAME,
            "not available",
            cost,
            "add landlock to the kernel's lsm= list, or allow it in the container",
        )
    } else if landlock.stops_udp() {
        Check::ok(NAME, version)
    } else {
        let cost = "the kernel backs the filter up for files, but not for every kind of socket";
        Check::limited(NAME, version, cost, "use a kernel with Landlock version 10")
    }
}

fn descriptors(features: &Features) -> Check {
    const NAME: &str = "pidfd_getfd";
    if features.pidfd_getfd {
        return Check::ok(NAME, "guard can act on the agent's own sockets");
    }
    let cost = "guard has to make each socket for the agent, which is slower; the threat model names what it cannot see";
    Check::limited(NAME, "refused", cost, "docker run --cap-add SYS_PTRACE")
}

fn wake_up() -> anyhow::Result<Check> {
    const NAME: &str = "wake-ups";
    Ok(if supervisor::kernel()?.1 >= (6, 6) {
        Check::ok(NAME, "caller and guard take turns on one CPU")
    } else {
        Check::limited(
            NAME,
            "not synchronous",
            "each trapped call takes several times as long",
            "use Linux 6.6 or later",
        )
    })
}

fn signals(waiting: Waiting) -> Check {
    const NAME: &str = "signals";
    match waiting {
        Waiting::Killable => Check::ok(NAME, "none can interrupt a call that guard has received"),
        Waiting::KillableAfterWaking => Check::ok(
            NAME,
            "this kernel may restart an answered call, so guard wakes each caller before it answers",
        ),
        Waiting::Interruptible => Check::limited(
            NAME,
            "the kernel lacks WAIT_KILLABLE_RECV, so guard answers through ptrace",
            "trapped calls take longer, and a signal can repeat a call of a process that is being debugged",
            "use Linux 5.19 or later",
        ),
    }
}

fn limits() -> Check {
    const NAME: &str = "limits";
    match Cgroup::create(&Limits::default()) {
        Ok(_) => Check::ok(NAME, "the kernel enforces [limits] through a cgroup"),
        Err(why) => Check::limited(
            NAME,
            format_args!("{why}, so guard counts processes and samples memory itself"),
            "memory, and processes under a debugger, can pass their limits for a moment; files in a tmpfs are not counted",
            "systemd-run --user --scope -p Delegate=yes guard run ...",
        ),
    }
}

fn capabilities(features: &Features) -> Check {
    const NAME: &str = "other users";
    if features.capabilities.permitted & CAP_SYS_PTRACE != 0 {
        return Check::ok(NAME, "guard can serve a program that drops its privileges");
    }
    let cost = "a program that changes its user, as apt-get does for downloads, is refused";
    Check::limited(
        NAME,
        "guard lacks CAP_SYS_PTRACE",
        cost,
        "docker run --cap-add SYS_PTRACE",
    )
}

pub fn policy() -> Check {
    match describe_policy() {
        Ok(detail) => Check::ok("policy", detail),
        Err(error) => Check::failed(
            "policy",
            format!("{error:#}").lines().next().unwrap_or_default(),
            "guard run will not start in this directory",
            "guard policy show names the file and the line",
        ),
    }
}

fn describe_policy() -> anyhow::Result<String> {
    let workspace = Workspace::find(None)?;
    let mode = Policy::load(&Options::default(), &workspace, None)?.mode;
    Ok(format!(
        "mode {mode}; records go to {}",
        workspace.state_dir.display()
    ))
}
