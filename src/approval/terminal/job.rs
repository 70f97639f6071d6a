//! The other processes of the shell job that guard is part of.

use std::ffi::OsString;

use nix::sys::signal::Signal;
use nix::unistd::{getpgrp, getppid};

use crate::debug::OrLog;
use crate::sys::ids::Pid;
use crate::sys::process::kill;
use crate::sys::procfs::{self, Summary};

/// Those in guard's process group, guard and its own helpers aside.
fn others() -> impl Iterator<Item = Pid> {
    let (guard, group) = (Pid::own(), Pid(getpgrp().as_raw() as u32));
    let is_other = move |process: Summary| process.group == group && process.parent != guard;
    procfs::processes().filter(move |&pid| pid != guard && Summary::of(pid).is_ok_and(is_other))
}

/// Does what a terminal that is not raw does for Ctrl-C, so that a script that runs guard in a loop
/// ends too.
pub fn signal_others(signal: Signal) {
    for pid in others() {
        kill(pid, signal as i32).or_log();
    }
}

/// The rest of guard's pipeline, stopped for as long as this lives. A pager would take the user's
/// keys, and `tee` would carry the agent's output over the question.
pub struct Paused(Vec<Pid>);

impl Paused {
    pub fn pipeline() -> Self {
        let parent = Pid(getppid().as_raw() as u32);
        let mut candidates: Vec<_> = others()
            .filter(|&pid| pid != parent)
            .map(|pid| (pid, pipes_of(pid)))
            .collect();
        let (mut pipes, mut paused) = (pipes_of(Pid::own()), Vec::new());
        // One that merely shares guard's output, such as another recipe of `make -j`, is no part of
        // the pipeline.
        let joins = |(input, outputs): &Pipes, (inputs, known): &Pipes| {
            input.iter().any(|pipe| known.contains(pipe))
                || outputs.iter().any(|pipe| inputs.contains(pipe))
        };
        while let Some(position) = candidates
            .iter()
            .position(|(_, theirs)| joins(theirs, &pipes))
        {
            let (pid, (input, outputs)) = candidates.swap_remove(position);
            pipes.0.extend(input);
            pipes.1.extend(outputs);
            paused.extend(kill(pid, libc::SIGSTOP).is_ok().then_some(pid));
        }
        Self(paused)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        // Looked up again, in case one was killed meanwhile and its id is somebody else's.
        for pid in others().filter(|pid| self.0.contains(pid)) {
            // A pager takes the first as a reason to draw its screen again.
            kill(pid, libc::SIGWINCH)
                .and(kill(pid, libc::SIGCONT))
                .or_log();
        }
    }
}

/// The pipes that a process reads from, and those that it writes to.
type Pipes = (Vec<OsString>, Vec<OsString>);

fn pipes_of(pid: Pid) -> Pipes {
    let pipes = |fds: &[u32]| {
        let names = fds
            .iter()
            .flat_map(|fd| procfs::read_link(pid, format_args!("fd/{fd}")));
        names
            .filter(|name| name.as_encoded_bytes().starts_with(b"pipe:"))
            .collect()
    };
    (pipes(&[0]), pipes(&[1, 2]))
}
