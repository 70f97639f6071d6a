//! The end of a thread.
//!
//! A process's pidfd becomes readable as it ends, but its parent can wait for it only once its
//! tracer has. Programs such as those built on tokio take the first for the second. So guard lets go
//! of a thread just before it ends.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::tracer::Tracer;
use crate::debug::OrLog;
use crate::request::Programs;
use crate::sys::ids::{Pid, Tid};
use crate::sys::process;
use crate::sys::ptrace;

impl Tracer {
    pub(super) fn on_exit(&self, tid: Tid) {
        let is_refused = self.refused.lock().contains_key(&tid);
        if !self.traces(tid) || is_refused || self.leaves_its_process_behind(tid) {
            ptrace::resume(tid, 0).or_log();
        } else {
            self.forget(tid);
            ptrace::detach(tid, 0).or_log();
        }
    }

    /// Whether `tid` is the first thread of a process that goes on without it. That process keeps
    /// its id, so guard must hear of its real end.
    fn leaves_its_process_behind(&self, tid: Tid) -> bool {
        let is_in_process = |thread: &Tid| process::kill_thread(Pid(tid.0), *thread, 0).is_ok();
        if self.is_only_thread(tid) || !is_in_process(&tid) {
            return false;
        }
        let exits_alone = ptrace::registers(tid).is_ok_and(|it| it.number() == libc::SYS_exit);
        // A filter of the program's own can kill a single thread.
        let is_filtered =
            ptrace::exit_status(tid).is_ok_and(|it| it.signal() == Some(libc::SIGSYS));
        exits_alone || is_filtered || self.execs.lock().keys().any(is_in_process)
    }

    /// Takes the status of a child or tracee that has ended, which passes it on to its own parent.
    pub fn collect(&self, tid: Tid, status: ExitStatus) {
        if tid == self.leader.into() {
            self.leader_status.get_or_init(|| status);
        }
        if !self.forget(tid) {
            self.births.lock().end(tid);
        }
        process::collect(tid);
        self.release_maker(tid);
    }

    /// Must come before its id can be another thread's. Returns whether it was running.
    fn forget(&self, tid: Tid) -> bool {
        let was_running = self.threads.lock().remove(&tid).is_some();
        Programs::of_run().forget(tid.0);
        self.changed.notify_all();
        let failed = self.execs.lock().remove(&tid);
        failed.into_iter().for_each(|check| check(None));
        was_running
    }

    /// How guard's own child has ended, once it has been collected.
    pub fn leader_status(&self) -> Option<ExitStatus> {
        self.leader_status.get().copied()
    }
}
