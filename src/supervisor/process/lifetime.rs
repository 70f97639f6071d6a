//! The main thread: passes signals on, collects children, and ends what the agent left running.

use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};

use super::membership::Processes;
use crate::approval::Approver;
use crate::debug::OrLog;
use crate::supervisor::serve::{Server, TICK};
use crate::sys::process::{self, Event, kill, kill_group};
use crate::sys::procfs::Summary;
use crate::sys::signals::{self, Inbox, Received};

/// How long survivors have between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// How long an orphan that has ended may wait to be collected.
const ORPHANS: Duration = Duration::from_millis(50);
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
    let inbox = Inbox::catch(&caught)?;
    // The kernel sends one for every traced thread that ends. Guard's threads inherit this mask, so
    // only the main thread is woken by that, and only when it asks to be.
    SigSet::from(SIGCHLD).thread_block()?;
    Ok(inbox)
}

pub struct Lifetime<'a> {
    pub server: &'a Server,
    pub processes: &'a Processes,
    pub approver: &'a Approver,
    pub inbox: Inbox,
    /// A pidfd of guard's own child.
    pub leader: BorrowedFd<'a>,
}

struct Collected {
    any_left: bool,
    /// A child is stopped for the tracer, and hides the events behind it for now.
    look_again: bool,
}

impl Lifetime<'_> {
    pub fn wait_for_agent(&self) -> anyhow::Result<ExitStatus> {
        let start = Instant::now();
        // Ends of children are looked for at once after a quiet time, and otherwise at intervals.
        let mut pause = Some(TICK);
        loop {
            self.wait(pause, Some(self.leader));
            pause = None;
            while let Some(received) = self.inbox.next() {
                pause = pause.or((received.signal == libc::SIGCHLD).then_some(ORPHANS));
                self.pass_on(received).or_log();
            }
            let collected = self.collect_children();
            if let Some(status) = self.server.tracer.leader_status() {
                return Ok(status);
            }
            anyhow::ensure!(collected.any_left, "the agent's exit status was lost");
            if collected.look_again || start.elapsed() < TICK {
                pause = Some(TICK);
            }
            if start.elapsed() >= TICK {
                self.server.watchdog.enable();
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

    /// Returns the names of those that guard has had to end.
    pub fn end_survivors(&self) -> Vec<String> {
        let start = Instant::now();
        let (mut warned, mut names) = (Vec::new(), Vec::new());
        while self.collect_children().any_left && start.elapsed() < GRACE + PATIENCE {
            self.server.watchdog.enable();
            let survivors = self.processes.all_in_run();
            // Whatever is left is guard's own, such as a hook.
            if survivors.is_empty() && self.processes.all_in_run().is_empty() {
                break;
            }
            for pid in survivors {
                if start.elapsed() > GRACE {
                    kill(pid, libc::SIGKILL).or_log();
                } else if !warned.contains(&pid) {
                    names.extend(Summary::of(pid).map(|process| process.name));
                    kill(pid, libc::SIGTERM)
                        .and(kill(pid, libc::SIGCONT))
                        .or_log();
                    warned.push(pid);
                }
            }
            self.wait(Some(TICK), None);
            while self.inbox.next().is_some() {}
        }
        names
    }

    /// For a wait after the agent has ended. Returns false if a signal asks guard to end too.
    pub fn wait_briefly(&self) -> bool {
        self.wait(Some(Duration::from_millis(5)), None);
        let endings = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];
        !std::iter::from_fn(|| self.inbox.next()).any(|received| endings.contains(&received.signal))
    }

    /// Waits for a signal or for `also`. With a `pause` it waits no longer than that, and the end of a
    /// child does not count. Meanwhile it watches the control socket, which most runs never need a
    /// thread for.
    fn wait(&self, pause: Option<Duration>, also: Option<BorrowedFd>) {
        let socket = self.approver.unattended_socket();
        let watched = socket.into_iter().chain([self.inbox.as_fd()]).chain(also);
        let mut fds: Vec<_> = watched
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let mut blocked = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
        if pause.is_none() {
            blocked.remove(Signal::SIGCHLD);
        }
        let is_ready = ppoll(&mut fds, pause.map(Into::into), Some(blocked)).is_ok();
        if is_ready && socket.is_some() && fds[0].any() == Some(true) {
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
