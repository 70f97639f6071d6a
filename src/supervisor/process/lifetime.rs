//! The main thread: passes signals on, collects children, and ends what the agent left running.

use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;

use super::membership::Processes;
use crate::approval::Approver;
use crate::debug::OrLog;
use crate::supervisor::serve::{Server, TICK};
use crate::sys::process::{self, Event, kill, kill_group};
use crate::sys::signals::{self, Inbox, Received};

/// How long survivors have between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// How long guard waits for killed processes, which can be stuck in a dead file system.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn catch_signals(approver: &Approver) -> nix::Result<Inbox> {
    use Signal::*;
    let mut caught = vec![
        SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
    ];
    // Without a terminal of its own the agent is part of guard's job, and they stop together.
    if approver.agent_terminal().is_some() {
        caught.extend([SIGTSTP, SIGCONT, SIGWINCH]);
    }
    Inbox::catch(&caught)
}

pub struct Lifetime<'a> {
    pub server: &'a Server,
    pub processes: &'a Processes,
    pub approver: &'a Approver,
    pub inbox: Inbox,
}

struct Collected {
    any_left: bool,
    /// A child is stopped for the tracer, and hides the events behind it for now.
    look_again: bool,
}

impl Lifetime<'_> {
    pub fn wait_for_agent(&self) -> anyhow::Result<ExitStatus> {
        let mut is_young = true;
        loop {
            let collected = self.collect_children();
            if let Some(status) = self.server.tracer.leader_status() {
                return Ok(status);
            }
            anyhow::ensure!(collected.any_left, "the agent's exit status was lost");
            if !is_young {
                self.server.watchdog.enable();
            }
            let patience = std::mem::take(&mut is_young).then_some(TICK.as_millis() as u8);
            self.wait_for_signal(collected.look_again.then_some(1).or(patience));
            while let Some(received) = self.inbox.next() {
                self.pass_on(received).or_log();
            }
        }
    }

    fn pass_on(&self, Received { signal, sender }: Received) -> nix::Result<()> {
        let Processes { agent, leader, .. } = *self.processes;
        let has_own_terminal = agent != leader;
        match (signal, sender) {
            (libc::SIGCHLD, _) => Ok(()),
            // The leader of the agent's session says that the agent has stopped.
            (libc::SIGTSTP, Some(sender)) if sender == leader => {
                self.approver.suspend();
                signals::stop_self().or_log();
                self.approver.resume();
                kill_group(agent, libc::SIGCONT).or_else(|_| kill(agent, libc::SIGCONT))
            }
            (libc::SIGCONT | libc::SIGWINCH, _) => {
                self.approver.refresh();
                Ok(())
            }
            // A terminal signals a whole job.
            (libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP, None)
                if self.approver.pass_signal(signal.try_into()?) =>
            {
                Ok(())
            }
            (libc::SIGTSTP, _) => kill_group(agent, signal),
            (_, None) if has_own_terminal => kill_group(agent, signal),
            (libc::SIGINT | libc::SIGQUIT, None) => Ok(()),
            _ => kill(agent, signal),
        }
    }

    pub fn end_survivors(&self) {
        let start = Instant::now();
        let mut warned = Vec::new();
        while self.collect_children().any_left && start.elapsed() < GRACE + PATIENCE {
            self.server.watchdog.enable();
            let survivors = self.processes.all_in_run();
            // Whatever is left is guard's own, such as a hook.
            if survivors.is_empty() && self.processes.all_in_run().is_empty() {
                return;
            }
            for pid in survivors {
                if start.elapsed() > GRACE {
                    kill(pid, libc::SIGKILL).or_log();
                } else if !warned.contains(&pid) {
                    kill(pid, libc::SIGTERM)
                        .and(kill(pid, libc::SIGCONT))
                        .or_log();
                    warned.push(pid);
                }
            }
            self.wait_for_signal(Some(20));
            while self.inbox.next().is_some() {}
        }
    }

    /// For a wait after the agent has ended. Returns false if a signal asks guard to end too.
    pub fn wait_briefly(&self) -> bool {
        self.wait_for_signal(Some(5));
        let endings = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];
        !std::iter::from_fn(|| self.inbox.next()).any(|received| endings.contains(&received.signal))
    }

    /// Meanwhile it watches the control socket, which most runs never need a thread for.
    fn wait_for_signal(&self, milliseconds: Option<u8>) {
        let watched = [self.inbox.as_fd()]
            .into_iter()
            .chain(self.approver.unattended_socket());
        let mut fds: Vec<_> = watched
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let is_ready = poll(&mut fds, PollTimeout::from(milliseconds)).is_ok();
        if is_ready && fds.get(1).and_then(PollFd::any) == Some(true) {
            self.approver.attend_socket();
        }
    }

    fn collect_children(&self) -> Collected {
        loop {
            match process::peek(false) {
                Ok(Some((tid, Event::Ended(status)))) => self.server.tracer.collect(tid, status),
                event => {
                    return Collected {
                        any_left: event.is_ok(),
                        look_again: matches!(event, Ok(Some(_))),
                    };
                }
            }
        }
    }
}
