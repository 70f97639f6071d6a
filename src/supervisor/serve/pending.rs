//! One trapped call, from its receipt to its answer.

use std::cell::{Cell, OnceCell, RefCell};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;

use super::outcome::{Error, Result};
use super::path_locks::{Access, PathLock};
use super::server::Server;
use super::watchdog::{Ending, Watch};
use crate::debug::OrLog;
use crate::supervisor::features::Waiting;
use crate::supervisor::trace::{Original, Received, Stopped, Surrogate, Unanswered};
use crate::sys::ids::Tid;
use crate::sys::notify::{CallId, Notification, Wake};
use crate::sys::process;
use crate::sys::registers::ERESTARTSYS;

const NO_THREAD: &str =
    "too many calls of this run are blocked, and guard can start no thread to wait for another";

pub struct Pending<'a> {
    pub server: &'a Server,
    pub notification: Notification,
    /// It changes if the caller has to repeat the call.
    id: Cell<CallId>,
    /// Where a signal can end a call that guard has received, this keeps the caller stopped from
    /// then on, so that it does not make the call a second time.
    hold: RefCell<Option<Unanswered>>,
    /// Whether the caller has woken since guard received its call.
    has_woken: Cell<bool>,
    /// What the descriptor in the answer is to pass for.
    original: Cell<Option<Box<Original>>>,
    lock: RefCell<Option<PathLock>>,
    /// The serving thread has told the pool that it waits, and no longer counts as working.
    is_blocked: Cell<bool>,
    /// It waited for something that takes long enough for anything to change: a person, a hook, a
    /// model or a peer.
    wait: OnceCell<Watch>,
}

impl<'a> Pending<'a> {
    /// Waits for the next call. `None` once this thread is no longer needed.
    pub fn receive(server: &'a Server) -> nix::Result<Option<Self>> {
        while let Some((notification, was_last_receiver)) = server.pool.receive()? {
            if was_last_receiver {
                // Any call can block unannounced, as on a file system that the run itself serves.
                server.watchdog.wake();
            }
            let pending = Self {
                server,
                notification,
                id: notification.id.into(),
                hold: RefCell::default(),
                original: Cell::new(None),
                has_woken: false.into(),
                lock: RefCell::default(),
                is_blocked: false.into(),
                wait: OnceCell::new(),
            };
            server.tracer.take_back(notification.tid);
            if server.waiting != Waiting::Interruptible || pending.hold_caller() {
                return Ok(Some(pending));
            }
            drop(pending);
            server.pool.rejoin();
        }
        Ok(None)
    }

    /// Returns false if there is no call to serve.
    fn hold_caller(&self) -> bool {
        let Notification { id, tid, call } = self.notification;
        match Unanswered::receive(&self.server.tracer, tid, id, call) {
            Received::Again => return false,
            Received::Untraced => return true,
            Received::New(hold) => self.hold.replace(Some(hold)),
        };
        // If the call still waits once the hold is in place, the thread's next stop is on its way out
        // of this very call. Otherwise it has been restarted, and may be another call by now.
        if self.server.pool.listener.is_waiting(id) {
            return true;
        }
        if self.hold.take().and_then(Unanswered::give_up) != Some(id) {
            // A newer call was taken for a repetition of this one. An interruption has it made afresh.
            self.server
                .tracer
                .hold(tid)
                .inspect(|hold| hold.interrupt());
        }
        false
    }

    /// Lets the caller go, for an answer that the kernel may drop. The call is then made again.
    fn give_up_hold(&self) {
        self.hold
            .take()
            .and_then(Unanswered::give_up)
            .inspect(|&id| self.id.set(id));
    }

    /// Whether the call still waits for its answer.
    pub fn is_waiting(&self) -> bool {
        self.server.pool.listener.is_waiting(self.id.get())
            || self
                .hold
                .borrow()
                .as_ref()
                .is_some_and(Unanswered::is_waiting)
    }

    /// Fails if the caller has died. Its id may then be another thread's, and so may whatever was
    /// read by that id.
    pub fn check_alive(&self) -> Result<()> {
        if self.is_waiting() {
            Ok(())
        } else {
            Err(Error::CallerGone)
        }
    }

    /// Runs `resolve`, and locks the paths that `paths` finds in its result. They stay locked until
    /// the call ends or [waits](Self::will_wait).
    pub fn resolve_and_lock<T>(
        &self,
        access: Access,
        resolve: impl FnOnce() -> Result<T>,
        paths: impl FnOnce(&T) -> Vec<&Path>,
    ) -> Result<T> {
        let locks = &self.server.path_locks;
        let names = locks.names.read();
        let resolved = resolve()?;
        let paths = paths(&resolved);
        let earlier = self.lock.take().filter(|lock| lock.is_for(&paths));
        let lock = earlier.unwrap_or_else(|| locks.enqueue(&paths, access));
        // Asked while nothing can move, since a lock that is granted later may follow a move.
        let is_granted = lock.is_granted();
        drop(names);
        if !is_granted {
            self.will_block();
            lock.wait();
        }
        self.lock.replace(Some(lock));
        if is_granted {
            Ok(resolved)
        } else {
            Err(Error::Stale)
        }
    }

    /// Locks one more path, for guard's own use. It never waits, since it holds a lock already.
    pub fn try_lock_also(&self, path: &Path) -> Result<Option<PathLock>> {
        if self
            .lock
            .borrow()
            .as_ref()
            .is_some_and(|lock| lock.excludes_all_from(path))
        {
            return Ok(None);
        }
        let lock = self.server.path_locks.enqueue(&[path], Access::Exclusive);
        if lock.is_granted() {
            Ok(Some(lock))
        } else {
            Err(Error::Stale)
        }
    }

    /// Runs a syscall that moves a file, while no path is being resolved for a change.
    pub fn moving<T>(&self, action: impl FnOnce() -> T) -> T {
        let _names = self.server.path_locks.names.write();
        action()
    }

    pub fn holds_lock(&self) -> bool {
        self.lock.borrow().is_some()
    }

    pub fn unlock(&self) {
        self.lock.take();
    }

    /// Has another thread receive calls while this one is busy.
    pub fn will_block(&self) {
        if !self.is_blocked.replace(true) {
            self.server.pool.note_blocked();
        }
    }

    /// Lets the rest of the run go on while this thread waits for something that may never come.
    pub fn will_wait(&self) {
        self.unlock();
        self.wait
            .get_or_init(|| self.server.watchdog.watch_wait(&self.notification));
        self.will_block();
    }

    pub fn has_waited(&self) -> bool {
        self.wait.get().is_some()
    }

    /// Runs a syscall that may block. If it does, it is interrupted when the caller dies or gets a
    /// signal, as the caller's own call would be. Other calls may wait for a tick of the watchdog,
    /// unless [`Self::will_wait`] came first.
    pub fn interruptible<T>(&self, mut action: impl FnMut() -> Result<T>) -> Result<T> {
        let watch = self.server.watchdog.watch_syscall(&self.notification);
        loop {
            match (action(), watch.ending()) {
                // The signal was for guard.
                (Err(Error::Errno(Errno::EINTR)), None) => {}
                (Err(Error::Errno(Errno::EINTR)), Some(Ending::Signal)) => {
                    return Err(Error::Interrupted);
                }
                (Err(Error::Errno(Errno::EINTR)), Some(Ending::NoThread)) => {
                    return Err(Error::unsupported(NO_THREAD, Errno::EAGAIN));
                }
                (result, _) => return result,
            }
        }
    }

    /// Ends the call with a value. Like each way to answer, it fails only if the caller has died.
    pub fn answer(&self, value: i64) -> nix::Result<()> {
        // A file that does not exist may be looked for twice.
        if value == -(Errno::ENOENT as i64) {
            self.give_up_hold();
        } else if let Some(hold) = self.hold.take() {
            hold.finish(move |thread| thread.set_result(value));
            return Ok(());
        } else {
            self.make_killable();
        }
        self.server
            .pool
            .listener
            .answer(self.id.get(), value, self.wake())
    }

    /// Ends the call with `value`, and has `action` run before the caller goes on. A caller that a
    /// debugger traces gets only the value.
    pub fn answer_then(
        &self,
        value: i64,
        action: impl FnOnce(&mut Stopped) + Send + 'static,
    ) -> nix::Result<()> {
        if let Some(hold) = self.hold.take() {
            hold.finish(move |thread| {
                if value != ERESTARTSYS {
                    thread.set_result(value);
                }
                action(thread);
            });
            return Ok(());
        }
        // The interruption takes effect when the call ends, since a received call waits for kills only.
        if self.server.waiting != Waiting::Interruptible
            && let Some(hold) = self.server.tracer.hold(self.notification.tid)
            && self.is_waiting()
        {
            self.make_killable();
            hold.then(action);
        }
        self.answer(value)
    }

    /// See [`Waiting::KillableAfterWaking`].
    fn make_killable(&self) {
        if self.server.waiting == Waiting::KillableAfterWaking && !self.has_woken.replace(true) {
            self.server.pool.listener.wake_once(self.id.get()).or_log();
        }
    }

    pub fn fail(&self, error: &Error) -> nix::Result<()> {
        match error {
            Error::Interrupted => self.answer_then(ERESTARTSYS, Stopped::leave_interrupted),
            error => self.answer(-(error.errno() as i64)),
        }
    }

    /// Lets the kernel carry the call out.
    pub fn resume(&self) -> nix::Result<()> {
        self.resume_on(self.wake())
    }

    pub fn resume_on(&self, wake: Wake) -> nix::Result<()> {
        // If a signal has ended the call meanwhile, the caller makes it again. Nothing was done yet.
        self.give_up_hold();
        self.server
            .tracer
            .note_resumed(self.notification.tid, &self.notification.call);
        self.server.pool.listener.resume(self.id.get(), wake)
    }

    /// Puts a copy of `fd` into the caller's table, and returns its number there. The call goes on
    /// waiting.
    pub fn install(&self, fd: impl AsFd, close_on_exec: bool) -> nix::Result<RawFd> {
        let install = || {
            self.server
                .pool
                .listener
                .install(self.id.get(), fd.as_fd(), close_on_exec)
        };
        let mut installed = install();
        // Only a call that waits can take a descriptor. If a signal has ended this one, the caller
        // makes it again before the signal's handler runs, and gets the file that is open already.
        while matches!(installed, Err(Errno::ENOENT | Errno::ESRCH))
            && let Some(hold) = &*self.hold.borrow()
        {
            self.server.pool.ensure_receiver();
            self.id.set(hold.repeat(self.id.get()).ok_or(Errno::ESRCH)?);
            installed = install();
        }
        self.has_woken.set(installed.is_ok());
        installed
    }

    /// The descriptor that will answer the call is not of the file that the caller has named.
    pub fn note_surrogate(&self, original: Original) {
        self.original.set(Some(Box::new(original)));
    }

    /// Ends the call with the descriptor `fd`, which is `surrogate`'s.
    fn answer_and_follow(&self, fd: RawFd, surrogate: Arc<Surrogate>) -> nix::Result<()> {
        let caller = self.notification.tid;
        let all = surrogate.original.is_for_all_threads;
        let threads = all.then(|| std::fs::read_dir(format!("/proc/{caller}/task")).ok());
        for entry in threads.flatten().into_iter().flatten().flatten() {
            let tid = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok());
            let other = tid.map(Tid).filter(|tid| *tid != caller);
            if let Some(hold) = other.and_then(|tid| self.server.tracer.hold(tid)) {
                let surrogate = surrogate.clone();
                hold.then(move |thread| thread.follow(surrogate));
            }
        }
        self.answer_then(fd.into(), move |thread| thread.follow(surrogate))
    }

    /// Answers with a copy of `fd`.
    pub fn answer_with(&self, fd: OwnedFd, close_on_exec: bool) -> nix::Result<()> {
        // 1. Only a thread itself can add to its table, so the kernel wakes the caller to take the
        //    descriptor, and guard sleeps until it has. If a CPU is idle the kernel wakes it there,
        //    which takes longer than the whole call. Pinning the caller to this CPU prevents that.
        //    Another thread of the caller's could see that.
        let should_pin = self.server.pool.would_move_caller()
            && self.server.tracer.is_only_thread(self.notification.tid);
        let installed = match should_pin.then(|| self.server.may_pin.read()) {
            Some(may_pin) if *may_pin => process::while_on_this_cpu(self.notification.tid, || {
                self.install(&fd, close_on_exec)
            }),
            _ => self.install(&fd, close_on_exec),
        };
        let surrogate = self.original.take().and_then(|original| {
            let passes_traps = self.server.waiting != Waiting::Interruptible;
            Surrogate::new(*original, &fd, installed.ok()?, passes_traps).or_log()
        });
        // 2. Guard closes its copy before the caller goes on. Otherwise it could keep a lock or a
        //    FIFO open, or a program "busy", after the caller has closed the file.
        drop(fd);
        // 3. The answer is a step of its own. The kernel can join it to the first, but the call then
        //    returns 0 if guard is stopped in between. A full table fails the call with `EMFILE`.
        if let (Ok(number), Some(surrogate)) = (installed, surrogate) {
            return self.answer_and_follow(number, Arc::new(surrogate));
        }
        self.answer(installed.map_or_else(|errno| -(errno as i64), i64::from))
    }

    /// Waking an idle CPU costs more than a call, so a caller wakes on this one. But callers that
    /// run side by side would all end up here, while the other CPUs idle.
    fn wake(&self) -> Wake {
        if self.server.pool.traffic.is_parallel() {
            Wake::Anywhere
        } else {
            Wake::Here
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.server.pool.note_served(self.is_blocked.get());
    }
}
