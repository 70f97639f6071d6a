//! One trapped call, from its receipt to its answer.

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::Path;

use nix::errno::Errno;

use super::outcome::{Error, Result};
use super::path_locks::{Access, PathLock};
use super::server::Server;
use super::watchdog::Ending;
use crate::sys::notify::{Notification, Wake};
use crate::sys::process;

/// The kernel's own result for an interrupted call. It becomes `EINTR` or a restart, as the signal
/// handler's flags say.
const ERESTARTSYS: i64 = 512;

pub struct Pending<'a> {
    pub server: &'a Server,
    pub notification: Notification,
    lock: RefCell<Option<PathLock>>,
    /// The serving thread has told the pool that it waits, and no longer counts as working.
    is_blocked: Cell<bool>,
    /// It waited for something that takes long enough for anything to change: a person, a hook, a
    /// model or a peer.
    has_waited: Cell<bool>,
}

impl<'a> Pending<'a> {
    /// Waits for the next call. `None` once this thread is no longer needed.
    pub fn receive(server: &'a Server) -> nix::Result<Option<Self>> {
        let Some((notification, was_last_receiver)) = server.pool.receive()? else {
            return Ok(None);
        };
        if was_last_receiver {
            // Any call can block unannounced, as on a file system that a process of the run serves.
            server.watchdog.wake();
        }
        Ok(Some(Self {
            server,
            notification,
            lock: RefCell::new(None),
            is_blocked: Cell::new(false),
            has_waited: Cell::new(false),
        }))
    }

    /// Whether the call still waits for its answer.
    pub fn is_waiting(&self) -> bool {
        self.server.pool.listener.is_waiting(self.notification.id)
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
    pub fn try_lock_also(&self, path: &Path) -> Result<PathLock> {
        let lock = self.server.path_locks.enqueue(&[path], Access::Exclusive);
        if lock.is_granted() {
            Ok(lock)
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
        self.has_waited.set(true);
        self.will_block();
    }

    pub fn has_waited(&self) -> bool {
        self.has_waited.get()
    }

    /// Runs a syscall that may block. If it does, it is interrupted when the caller dies or gets a
    /// signal, as the caller's own call would be. Other calls may wait for a tick of the watchdog,
    /// unless [`Self::will_wait`] came first.
    pub fn interruptible<T>(&self, mut action: impl FnMut() -> Result<T>) -> Result<T> {
        let watch = self.server.watchdog.watch(&self.notification);
        loop {
            match (action(), watch.ending()) {
                // The signal was for guard.
                (Err(Error::Errno(Errno::EINTR)), None) => {}
                (Err(Error::Errno(Errno::EINTR)), Some(Ending::OwnSignal)) => {
                    return Err(Error::Interrupted);
                }
                (result, _) => return result,
            }
        }
    }

    /// Ends the call with a value. Like each way to answer, it fails only if the caller has died.
    pub fn answer(&self, value: i64) -> nix::Result<()> {
        self.server
            .pool
            .listener
            .answer(self.notification.id, value, self.wake())
    }

    pub fn fail(&self, error: &Error) -> nix::Result<()> {
        self.answer(if *error == Error::Interrupted {
            -ERESTARTSYS
        } else {
            -(error.errno() as i64)
        })
    }

    /// Lets the kernel carry the call out.
    pub fn resume(&self) -> nix::Result<()> {
        self.resume_on(self.wake())
    }

    pub fn resume_on(&self, wake: Wake) -> nix::Result<()> {
        self.server.pool.listener.resume(self.notification.id, wake)
    }

    /// Puts a copy of `fd` into the caller's table, and returns its number there. The call goes on
    /// waiting.
    pub fn install(&self, fd: impl AsFd, close_on_exec: bool) -> nix::Result<RawFd> {
        self.server
            .pool
            .listener
            .install(self.notification.id, fd.as_fd(), close_on_exec)
    }

    /// Answers with a copy of `fd`, and returns the number that the caller has it under.
    /// `is_only_thread` says whether no other thread of the caller's could see its affinity change.
    pub fn answer_with(
        &self,
        fd: OwnedFd,
        close_on_exec: bool,
        is_only_thread: impl FnOnce() -> bool,
    ) -> nix::Result<RawFd> {
        // 1. Only a thread itself can add to its table, so the kernel wakes the caller to take the
        //    descriptor, and guard sleeps until it has. If a CPU is idle the kernel wakes it there,
        //    which takes longer than the whole call. Pinning the caller to this CPU prevents that.
        let should_pin = self.server.pool.would_move_caller() && is_only_thread();
        let installed = match should_pin.then(|| self.server.may_pin.read()) {
            Some(may_pin) if *may_pin => process::while_on_this_cpu(self.notification.tid, || {
                self.install(&fd, close_on_exec)
            }),
            _ => self.install(&fd, close_on_exec),
        };
        // 2. Guard closes its copy before the caller goes on. Otherwise it could keep a lock or a
        //    FIFO open, or a program "busy", after the caller has closed the file.
        drop(fd);
        // 3. The answer is a step of its own. The kernel can join it to the first, but the call then
        //    returns 0 if guard is stopped in between. A full table fails the call with `EMFILE`.
        self.answer(installed.map_or_else(|errno| -(errno as i64), i64::from))?;
        installed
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
