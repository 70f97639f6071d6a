//! One trapped call: its arguments, its caller, its verdict and its answer.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno;
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

use super::Supervisor;
use super::caller::fd_cache::{self, Handle};
use super::caller::status::Inquiry;
use super::serve::pool;
use crate::gateway::{Decision, Verdict};
use crate::request::{Caller, Process, Request};
use crate::session::Denial;
use crate::sys::notify::Notification;
use crate::sys::procfs::{self, Fields};
use crate::sys::ptrace::Tracee;
use crate::sys::{memory, process};

pub type Outcome = nix::Result<Reply>;

pub enum Reply {
    /// Guard did the call, and this is its result.
    Value(i64),
    /// Guard did the call, and its result is a copy of this descriptor.
    Descriptor { fd: OwnedFd, close_on_exec: bool },
    /// The kernel does the call. Never for a verdict that rests on something that the caller can still change.
    Continue,
    /// The handler has answered by itself.
    Sent,
}

impl Reply {
    pub const DONE: Self = Self::Value(0);
}

/// A hold on [`Supervisor::tree`].
enum TreeLock<'a> {
    Shared { _held: RwLockReadGuard<'a, ()> },
    Alone { _held: RwLockWriteGuard<'a, ()> },
}

pub struct Call<'a> {
    pub supervisor: &'a Arc<Supervisor>,
    notification: Notification,
    status: OnceCell<nix::Result<Fields>>,
    pub inquiry: Inquiry,
    pid: OnceCell<u32>,
    parent: OnceCell<u32>,
    /// For an exec, the address of the new program's environment.
    pub new_environment: Cell<Option<u64>>,
    tree: RefCell<Option<TreeLock<'a>>>,
    stepped_aside: Cell<bool>,
    pub restart: Cell<bool>,
    pub denial_line: Cell<Option<String>>,
}

impl<'a> Call<'a> {
    pub fn new(supervisor: &'a Arc<Supervisor>, notification: Notification) -> Self {
        Self {
            supervisor,
            notification,
            status: OnceCell::new(),
            inquiry: Inquiry::default(),
            pid: OnceCell::new(),
            parent: OnceCell::new(),
            new_environment: Cell::new(None),
            tree: RefCell::new(None),
            stepped_aside: Cell::new(false),
            restart: Cell::new(false),
            denial_line: Cell::new(None),
        }
    }

    /// Lets go of everything, so that the handler can run again.
    pub fn start_over(&mut self) {
        self.unlock_tree();
        self.status.take();
        self.inquiry = Inquiry::default();
        fd_cache::release();
    }

    pub fn id(&self) -> u64 {
        self.notification.id
    }

    pub fn tid(&self) -> u32 {
        self.notification.tid
    }

    pub fn name(&self) -> &'static str {
        syscalls::Sysno::new(self.notification.number as usize)
            .map_or("an unknown call", |call| call.name())
    }

    /// A pointer or a 64-bit argument.
    pub fn arg(&self, index: usize) -> u64 {
        self.notification.args[index]
    }

    /// An `int` argument, whose upper bits the kernel ignores.
    pub fn int(&self, index: usize) -> i32 {
        self.arg(index) as i32
    }

    pub fn unsigned(&self, index: usize) -> u32 {
        self.arg(index) as u32
    }

    /// Copies from the caller's memory.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> nix::Result<()> {
        self.checked(memory::read(self.tid(), address, buffer))
    }

    pub fn read_array<const LENGTH: usize>(&self, address: u64) -> nix::Result<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Reads a struct that later kernels may lengthen. What guard does not know of it must be zero.
    pub fn read_extensible<const KNOWN: usize>(
        &self,
        address: u64,
        size: u64,
    ) -> nix::Result<[u8; KNOWN]> {
        let mut bytes = match size {
            4097.. => return Err(Errno::E2BIG),
            size => vec![0; size as usize],
        };
        bytes.get(..KNOWN).ok_or(Errno::EINVAL)?;
        self.read(address, &mut bytes)?;
        bytes
            .split_first_chunk()
            .filter(|(_, rest)| rest.iter().all(|&byte| byte == 0))
            .map(|(known, _)| *known)
            .ok_or(Errno::E2BIG)
    }

    pub fn read_string(&self, address: u64, limit: usize) -> nix::Result<Vec<u8>> {
        self.checked(memory::read_string(self.tid(), address, limit))
    }

    /// The path that argument `index` points to.
    pub fn path(&self, index: usize) -> nix::Result<Vec<u8>> {
        self.read_string(self.arg(index), libc::PATH_MAX as usize)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        self.checked(Ok(()))?;
        memory::write(self.tid(), address, bytes)
    }

    /// Passes on what was read by thread id, unless the caller has died and that id may be another's.
    pub fn checked<T>(&self, result: nix::Result<T>) -> nix::Result<T> {
        match result {
            _ if !self.is_waiting() => Err(Errno::ESRCH),
            Err(Errno::EPERM) => {
                let reason = "guard cannot read this process without the capability CAP_SYS_PTRACE";
                Err(self.refuse_route(self.name(), reason, Errno::EACCES))
            }
            result => result,
        }
    }

    /// The caller's `/proc/TID/status`.
    pub fn status(&self) -> nix::Result<&Fields> {
        self.status
            .get_or_init(|| fd_cache::status(self.tid()))
            .as_ref()
            .map_err(|errno| *errno)
    }

    /// Whether the caller is the only thread of its process.
    pub fn is_alone(&self) -> bool {
        self.inquiry.known().map_or_else(
            || !self.can_swap_descriptors(),
            |maker| !maker.has_other_threads,
        )
    }

    /// A copy of one of the caller's descriptors. `ENOSYS` where `pidfd_getfd` is refused.
    pub fn duplicate(&self, fd: RawFd) -> nix::Result<OwnedFd> {
        if !self.supervisor.features.pidfd_getfd {
            return Err(Errno::ENOSYS);
        }
        let copy = self.with_pidfd(|pidfd| process::pidfd_getfd(pidfd, fd));
        let (copy, (last_tid, last_pid)) = (
            copy.or_else(|errno| self.checked(Err(errno)))?,
            LAST_CALLER.get(),
        );
        if last_tid == self.tid() {
            let _ = self.pid.set(last_pid);
        }
        Ok(copy)
    }

    /// Uses a pidfd of the calling thread, or on an older kernel of its process.
    fn with_pidfd<T>(&self, action: impl Fn(BorrowedFd) -> nix::Result<T>) -> nix::Result<T> {
        let (id, flags) = if self.supervisor.features.thread_pidfd {
            (self.tid(), process::PIDFD_THREAD)
        } else {
            (self.pid(), 0)
        };
        // A handle from an earlier call cannot be another thread's, so only a new one needs the check.
        let open = || {
            LAST_CALLER.set((0, LAST_CALLER.get().1));
            self.checked(process::pidfd_open(id, flags))
        };
        fd_cache::with(id, Handle::Pidfd, open, action)
    }

    /// Whether another thread could put another file behind one of the caller's descriptors while it waits.
    pub fn can_swap_descriptors(&self) -> bool {
        self.supervisor.processes.can_swap_descriptors(self.tid())
    }

    /// Judges, asks if need be, and records. The error is the errno for a denial.
    pub fn decide(&self, request: &Request) -> nix::Result<()> {
        self.settle(request, self.judge(request))
    }

    /// The verdict alone, for a handler that first checks whether the call would fail anyway.
    pub fn judge(&self, request: &Request) -> Verdict {
        self.supervisor.session.judge(request, self)
    }

    pub fn settle(&self, request: &Request, verdict: Verdict) -> nix::Result<()> {
        if verdict.decision != Decision::Allow && self.died_while_judged() {
            return Err(Errno::ESRCH);
        }
        self.supervisor
            .session
            .settle(request, verdict, self)
            .map_err(|denial| self.deny(denial, errno_for(request)))?;
        // An answer that comes after the caller's death applies to nothing.
        if self.stepped_aside.get() {
            self.checked(Ok(()))
        } else {
            Ok(())
        }
    }

    /// What `/proc` says of a dying process is no ground for a refusal. One by a hook or a model stands.
    fn died_while_judged(&self) -> bool {
        !self.stepped_aside.get() && !self.is_waiting()
    }

    /// Denies a request in every mode, and returns the errno for that.
    pub fn refuse(&self, request: &Request, id: &'static str, reason: &str) -> Errno {
        if self.died_while_judged() {
            return Errno::ESRCH;
        }
        self.deny(
            self.supervisor.session.refuse(request, id, reason, self),
            errno_for(request),
        )
    }

    /// Denies a call that is no tool request, and returns `errno`.
    pub fn refuse_route(&self, what: &str, reason: &str, errno: Errno) -> Errno {
        if self.died_while_judged() {
            return Errno::ESRCH;
        }
        self.deny(
            self.supervisor.session.refuse_route(what, reason, self),
            errno,
        )
    }

    /// Has the denial's line written as the call ends, and returns `errno`.
    pub fn deny(&self, denial: Denial, errno: Errno) -> Errno {
        self.denial_line.set(denial.line);
        errno
    }

    /// Tells the hooks how an allowed request went, and passes the result on.
    pub fn completed<T>(&self, request: &Request, result: nix::Result<T>) -> nix::Result<T> {
        if !matches!(result, Err(super::path::resolved::CHANGED)) {
            self.supervisor.session.completed(
                request,
                self,
                result.as_ref().map(drop).map_err(|errno| errno.desc()),
            );
        }
        result
    }

    pub fn lock_tree(&self, alone: bool) {
        self.unlock_tree();
        let tree = &self.supervisor.tree;
        let lock = if alone {
            TreeLock::Alone {
                _held: tree.write(),
            }
        } else {
            TreeLock::Shared { _held: tree.read() }
        };
        self.tree.replace(Some(lock));
    }

    pub fn unlock_tree(&self) {
        self.tree.take();
    }

    pub fn holds_tree(&self) -> bool {
        self.tree.borrow().is_some()
    }

    /// Lets the rest of the run go on while this thread waits.
    pub fn step_aside(&self) {
        self.unlock_tree();
        if !self.stepped_aside.replace(true) {
            pool::step_aside(self.supervisor);
        }
    }

    pub fn has_stepped_aside(&self) -> bool {
        self.stepped_aside.get()
    }

    /// Whether an `EINTR` should restart the call if the signal's handler asks for that.
    pub fn restart_if_interrupted(&self, restart: bool) {
        self.restart.set(restart);
    }

    /// Holds the caller as it leaves this call.
    pub fn seize(&self) -> nix::Result<Tracee> {
        self.checked(Ok(()))?;
        Tracee::seize(self.tid(), self.supervisor.processes.leader)
    }
}

/// The names and values in an environment.
pub fn variables(entries: &[OsString]) -> Vec<(OsString, OsString)> {
    let split = |entry: &OsString| {
        let (name, value) = entry
            .as_bytes()
            .split_at(memchr::memchr(b'=', entry.as_bytes())?);
        Some((
            OsStr::from_bytes(name).to_owned(),
            OsStr::from_bytes(&value[1..]).to_owned(),
        ))
    };
    entries.iter().filter_map(split).collect()
}

fn errno_for(request: &Request) -> Errno {
    if matches!(request, Request::Shell(_)) {
        Errno::EPERM
    } else {
        Errno::EACCES
    }
}

thread_local! {
    /// The last caller whose process was looked for, and that process. A handle from before that look which still
    /// reaches the caller shows that its id has not passed to another.
    static LAST_CALLER: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
}

impl Caller for Call<'_> {
    fn pid(&self) -> u32 {
        *self.pid.get_or_init(|| {
            // Signal 0 tests a guess for a fraction of what reading /proc costs.
            let is_right = |&pid: &u32| {
                matches!(
                    process::kill_thread(pid, self.tid(), 0),
                    Ok(()) | Err(Errno::EPERM)
                )
            };
            let guess = || [self.tid(), LAST_CALLER.get().1].into_iter().find(is_right);
            let guessed = self.inquiry.known().map(|maker| maker.pid).or_else(guess);
            let looked_up = || {
                self.status()
                    .and_then(|status| status.number("Tgid", 10))
                    .ok()
                    .map(|pid| pid as u32)
            };
            let pid = guessed.or_else(looked_up).unwrap_or(self.tid());
            LAST_CALLER.set((self.tid(), pid));
            pid
        })
    }

    fn parent(&self) -> u32 {
        *self.parent.get_or_init(|| {
            let told = self
                .supervisor
                .features
                .pidfd_info
                .then(|| self.with_pidfd(process::parent).ok())
                .flatten();
            told.or_else(|| Some(self.status().ok()?.number("PPid", 10).ok()? as u32))
                .unwrap_or(0)
        })
    }

    fn lineage(&self) -> Vec<Process> {
        self.supervisor.processes.lineage(self.pid())
    }

    fn cwd(&self) -> PathBuf {
        procfs::read_link(self.tid(), "cwd")
            .unwrap_or_default()
            .into()
    }

    fn arguments(&self) -> Vec<OsString> {
        super::handlers::exec::split_strings(
            &procfs::read(self.tid(), "cmdline").unwrap_or_default(),
        )
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        variables(&match self.new_environment.get() {
            Some(address) => super::handlers::exec::read_strings(self, address).unwrap_or_default(),
            None => super::handlers::exec::split_strings(
                &procfs::read(self.tid(), "environ").unwrap_or_default(),
            ),
        })
    }

    fn is_waiting(&self) -> bool {
        self.supervisor.listener.is_waiting(self.id())
    }

    fn will_wait(&self) {
        fd_cache::release();
        self.step_aside();
    }
}
