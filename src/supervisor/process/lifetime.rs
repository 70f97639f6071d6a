//! The main thread: passes signals on, collects children, and ends what the agent left running.

use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;

use crate::session::Session;
use crate::supervisor::Supervisor;
use crate::supervisor::serve::watchdog::TICK;
use crate::sys::process::{self, Event};
use crate::sys::signals::{self, Inbox, Received};

/// How long survivors have between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// How long guard waits for killed processes, which can be stuck in a dead file system.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn catch_signals(session: &Session) -> nix::Result<Inbox> {
    use Signal::*;
    let mut caught = vec![
        SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
    ];
    // Without a terminal of its own the agent is part of guard's job, and they stop together.
    if session.approver.agent_terminal().is_some() {
        caught.extend([SIGTSTP, SIGCONT, SIGWINCH]);
    }
    Inbox::catch(&caught)
}

pub fn wait_for_agent(supervisor: &Arc<Supervisor>, inbox: &Inbox) -> anyhow::Result<ExitStatus> {
    let mut is_young = true;
    loop {
        let collected = collect_children(supervisor.processes.leader);
        if let Some(status) = collected.leader {
            return Ok(status);
        }
        anyhow::ensure!(collected.any_left, "the agent's exit status was lost");
        if !is_young {
            supervisor.watchdog.begin_duty(supervisor);
        }
        let patience = std::mem::take(&mut is_young).then_some(TICK.as_millis() as u8);
        wait_for_signal(
            supervisor,
            inbox,
            collected.look_again.then_some(1).or(patience),
        );
        while let Some(received) = inbox.next() {
            pass_on(supervisor, received);
        }
    }
}

fn pass_on(supervisor: &Supervisor, Received { signal, sender }: Received) {
    let (processes, approver) = (&supervisor.processes, &supervisor.session.approver);
    let (agent, has_own_terminal) = (processes.agent as i32, processes.agent != processes.leader);
    let _ = match (signal, sender) {
        (libc::SIGCHLD, _) => Ok(()),
        (libc::SIGTSTP, Some(sender)) if sender == processes.leader => {
            approver.suspend();
            let _ = signals::stop_self();
            approver.resume();
            process::kill(-agent, libc::SIGCONT).or_else(|_| process::kill(agent, libc::SIGCONT))
        }
        (libc::SIGCONT | libc::SIGWINCH, _) => {
            approver.refresh();
            Ok(())
        }
        // A terminal signals a whole job.
        (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP, None)
            if signal.try_into().is_ok_and(|key| approver.pass_signal(key)) =>
        {
            Ok(())
        }
        (libc::SIGTSTP, _) => process::kill(-agent, signal),
        (_, None) if has_own_terminal => process::kill(-agent, signal),
        (libc::SIGINT | libc::SIGQUIT, None) => Ok(()),
        _ => process::kill(agent, signal),
    };
}

pub fn end_survivors(supervisor: &Arc<Supervisor>, inbox: &Inbox) {
    let start = Instant::now();
    let mut warned = Vec::new();
    while collect_children(supervisor.processes.leader).any_left
        && start.elapsed() < GRACE + PATIENCE
    {
        supervisor.watchdog.begin_duty(supervisor);
        let survivors = supervisor.processes.all_in_run();
        // Whatever is left is guard's own, such as a hook.
        if survivors.is_empty() && supervisor.processes.all_in_run().is_empty() {
            return;
        }
        for pid in survivors {
            if start.elapsed() > GRACE {
                let _ = process::kill(pid as i32, libc::SIGKILL);
            } else if !warned.contains(&pid) {
                let _ = process::kill(pid as i32, libc::SIGTERM)
                    .and(process::kill(pid as i32, libc::SIGCONT));
                warned.push(pid);
            }
        }
        wait_for_signal(supervisor, inbox, Some(20));
        while inbox.next().is_some() {}
    }
}

/// Meanwhile it watches the control socket, which most runs never need a thread for.
fn wait_for_signal(supervisor: &Supervisor, inbox: &Inbox, milliseconds: Option<u8>) {
    let approver = &supervisor.session.approver;
    let watched = [inbox.as_fd()]
        .into_iter()
        .chain(approver.unattended_socket());
    let mut fds: Vec<_> = watched
        .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
        .collect();
    let _ = poll(&mut fds, PollTimeout::from(milliseconds));
    if fds.get(1).and_then(PollFd::any) == Some(true) {
        approver.attend_socket();
    }
}

struct Collected {
    leader: Option<ExitStatus>,
    any_left: bool,
    /// A child is stopped for another of guard's threads, and hides the events behind it for now.
    look_again: bool,
}

fn collect_children(leader: u32) -> Collected {
    let mut collected = Collected {
        leader: None,
        any_left: true,
        look_again: false,
    };
    loop {
        match process::peek(false) {
            Ok(Some((pid, Event::Ended(status)))) => {
                process::collect(pid);
                collected.leader = collected.leader.or((pid == leader).then_some(status));
            }
            Ok(event) => {
                return Collected {
                    look_again: event.is_some(),
                    ..collected
                };
            }
            Err(_) => {
                return Collected {
                    any_left: false,
                    ..collected
                };
            }
        }
    }
}
