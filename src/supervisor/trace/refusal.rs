//! Takes back a fork that is over the limit.
//!
//! Trapping each fork would slow all of them, so guard learns of one only when the new thread
//! exists. That thread has run nothing yet. Guard has it exit, and then has its maker collect it
//! and return `EAGAIN`, as if the kernel had refused.

use std::sync::Arc;

use super::quota::{Admission, Notice};
use super::stopped::Stopped;
use super::traced::Traced;
use super::tracer::Tracer;
use crate::debug::OrLog;
use crate::request::Programs;
use crate::sys::ids::{Pid, Tid};
use crate::sys::process;
use crate::sys::procfs::{Fields, Summary};
use crate::sys::registers::Syscall;

impl Tracer {
    /// Counts the thread `new`, or arranges that it never runs.
    pub(super) fn admit(self: &Arc<Self>, maker: Tid, new: Tid) {
        let is_running = |tid| self.traces(tid) || self.births.lock().knows(tid);
        let (admission, limit) = {
            let mut quota = self.quota.lock();
            (quota.admit(maker, new, is_running), quota.limit)
        };
        let is_told = match admission {
            Admission::Granted => return,
            Admission::Refused { is_first } => is_first,
            Admission::Storm { makers, is_new } => {
                is_new.then(|| (self.notify)(Notice::Storm));
                makers.into_iter().for_each(|it| self.kill_unless_agent(it));
                true
            }
        };
        let line = is_told.then(|| {
            (self.notify)(Notice::Refused(maker));
            format!("guard: denied: a new process: the run is at its limit of {limit} processes and threads\n")
        });
        // A new thread uses a stack that its maker frees after a failure, so the maker waits.
        let hold = self.hold(maker);
        let finish = move || {
            if let Some(hold) = hold {
                hold.then(|thread| fail_fork(thread, line));
            }
        };
        self.refused.lock().insert(new, Box::new(finish));
    }

    /// Has the new thread `tid` exit before it runs, if it was refused. Says whether it was.
    pub(super) fn end_if_refused(&self, tid: Tid, thread: &mut Traced) -> bool {
        let is_refused = self.refused.lock().contains_key(&tid);
        if is_refused {
            thread.actions.push(Box::new(exit));
        }
        is_refused
    }

    /// Lets the maker of `tid` go on, if that was refused and has now ended.
    pub(super) fn release_maker(&self, tid: Tid) {
        let finish = self.refused.lock().remove(&tid);
        finish.into_iter().for_each(|finish| finish());
    }

    /// The run may have processes from now on that the tracer does not count.
    pub fn note_untraced(&self) {
        (self.notify)(Notice::Untraced);
    }

    fn kill_unless_agent(self: &Arc<Self>, tid: Tid) {
        // A copy that the agent has forked shares its program, and is not spared.
        let is_agent_itself = || {
            let parent = Summary::of(Fields::status(tid).ok()?.pid().ok()?)
                .ok()?
                .parent;
            let [own, parents] = [tid.0, parent.0].map(|id| Programs::of_run().program_of(id));
            Some(own.is_agent() && !Arc::ptr_eq(&own, &parents))
        };
        if is_agent_itself() != Some(true) {
            self.hold(tid).into_iter().for_each(|hold| hold.kill());
        }
    }
}

fn exit(thread: &mut Stopped) {
    // It returns only if a filter of the program's own refuses it.
    thread.call(Syscall::new(libc::SYS_exit, &[0]), |thread, _| {
        process::kill(Pid(thread.tid.0), libc::SIGKILL).or_log();
    });
}

fn fail_fork(maker: &mut Stopped, line: Option<String>) {
    // The fork's result is the new thread's id as the maker's own namespace numbers it.
    let new = maker.registers.result() as u64;
    maker.set_result(-i64::from(libc::EAGAIN));
    let flags = (libc::WNOHANG | libc::__WALL) as u64;
    let collect = Syscall::new(libc::SYS_wait4, &[new, 0, flags]);
    maker.call(collect, move |maker, _| {
        if let Some(line) = line {
            maker.write_to_stderr(line, |_| {});
        }
    });
}
