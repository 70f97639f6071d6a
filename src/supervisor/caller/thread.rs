//! The thread that waits in a trapped call. What `/proc` says of it is read at most once a call.

use std::cell::{Cell, OnceCell};
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::Resource;

use super::fd_cache::{self, Handle};
use super::identity::Identities;
use super::memory::Memory;
use super::process::{cwd_of, variables};
use super::umask::{self, Umasks};
use crate::debug::OrLog;
use crate::request::{self, Caller};
use crate::supervisor::features::Features;
use crate::supervisor::process::{Membership, Processes};
use crate::supervisor::serve::{Error, Pending, Result};
use crate::sys::credentials::{CAP_FOWNER, Identity};
use crate::sys::fs::Stat;
use crate::sys::ids::{Pid, Tid};
use crate::sys::namespaces::Namespaces;
use crate::sys::process;
use crate::sys::procfs::{self, Fields};

/// What guard knows about all callers of a run.
pub struct Callers {
    pub features: Features,
    pub processes: Arc<Processes>,
    pub identities: Identities,
    pub umasks: Umasks,
}

pub struct Thread<'a> {
    pub tid: Tid,
    pub callers: &'a Callers,
    pub(super) pending: &'a Pending<'a>,
    status: OnceCell<Result<Fields>>,
    pid: OnceCell<Pid>,
    parent: OnceCell<u32>,
    is_in_user_namespace: OnceCell<nix::Result<bool>>,
    /// For an exec, the address of the new program's environment.
    pub new_environment: Cell<Option<u64>>,
}

thread_local! {
    /// The last caller whose process was looked for, and that process. A pidfd from before that
    /// look which still reaches the caller shows that its id has not passed to another.
    static LAST_CALLER: Cell<(Option<Tid>, Pid)> = const { Cell::new((None, Pid(0))) };
}

impl<'a> Thread<'a> {
    pub fn new(callers: &'a Callers, pending: &'a Pending<'a>) -> Self {
        Self {
            tid: pending.notification.tid,
            callers,
            pending,
            status: OnceCell::new(),
            pid: OnceCell::new(),
            parent: OnceCell::new(),
            is_in_user_namespace: OnceCell::new(),
            new_environment: Cell::new(None),
        }
    }

    /// The process that the thread belongs to.
    pub fn process(&self) -> Pid {
        *self.pid.get_or_init(|| {
            // Signal 0 tests a guess for a fraction of what reading /proc costs.
            let is_right = |&pid: &Pid| {
                matches!(
                    process::kill_thread(pid, self.tid, 0),
                    Ok(()) | Err(Errno::EPERM)
                )
            };
            let guesses = [Pid(self.tid.0), LAST_CALLER.get().1];
            let guessed = guesses
                .into_iter()
                .filter(|_| self.status.get().is_none())
                .find(is_right);
            let pid = guessed
                .or_else(|| self.status().ok()?.pid().ok())
                .unwrap_or(guesses[0]);
            LAST_CALLER.set((Some(self.tid), pid));
            pid
        })
    }

    /// Its `/proc/TID/status`.
    pub fn status(&self) -> Result<&Fields> {
        let status = self.status.get_or_init(|| self.read_status());
        status.as_ref().map_err(Error::clone)
    }

    fn read_status(&self) -> Result<Fields> {
        let open = || Ok(procfs::open(self.tid, "status", libc::O_RDONLY)?);
        fd_cache::with(self.tid, Handle::Status, open, Fields::read)
    }

    /// Whether `id` is a thread of the same process.
    pub fn is_sibling(&self, id: Tid) -> bool {
        id == self.tid || process::kill_thread(self.process(), id, 0).is_ok()
    }

    pub fn membership_of(&self, id: impl Into<Tid> + Copy) -> nix::Result<Membership> {
        if self.is_sibling(id.into()) {
            Ok(Membership::InRun)
        } else {
            self.callers.processes.membership(id)
        }
    }

    /// How many PID namespaces of the run's own it is in.
    pub fn pid_namespace_depth(&self) -> Result<usize> {
        if !self.callers.identities.has_namespaces() {
            return Ok(0);
        }
        Ok(self
            .status()?
            .list("NSpid")
            .map_or(0, |ids| ids.len().saturating_sub(1)))
    }

    /// The threads that it may mean by `id`. In a PID namespace, those of the run that have this id in
    /// any namespace as deep.
    pub fn threads_named(&self, id: u32) -> Result<Vec<Tid>> {
        let depth @ 1.. = self.pid_namespace_depth()? else {
            return Ok(vec![Tid(id)]);
        };
        let has_id = |&tid: &Tid| {
            Fields::status(tid)
                .and_then(|status| status.list("NSpid"))
                .is_ok_and(|ids| ids.get(depth) == Some(&id))
        };
        Ok(self
            .callers
            .processes
            .all_in_run()
            .into_iter()
            .flat_map(procfs::threads)
            .filter(has_id)
            .collect())
    }

    /// Whether another thread could put another file behind one of its descriptors while it waits.
    pub fn can_swap_descriptors(&self) -> bool {
        self.callers.processes.can_swap_descriptors(self.tid)
    }

    /// A copy of one of its descriptors. Only for where [`Features::pidfd_getfd`] holds.
    pub fn duplicate(&self, fd: RawFd) -> Result<OwnedFd> {
        let copy = self.with_pidfd(|pidfd| process::pidfd_getfd(pidfd, fd));
        let copy = copy.or_else(|error| Memory(self.pending).checked(Err(error.errno())))?;
        if let (Some(tid), pid) = LAST_CALLER.get()
            && tid == self.tid
        {
            self.pid.get_or_init(|| pid);
        }
        Ok(copy)
    }

    /// A descriptor that leads where one of its own does, or to its working directory.
    pub fn descriptor(&self, fd: RawFd) -> Result<OwnedFd> {
        Ok(match fd {
            libc::AT_FDCWD => procfs::open(self.tid, "cwd", libc::O_PATH),
            ..0 => Err(Errno::EBADF),
            _ if self.callers.features.copies_descriptors() => return self.duplicate(fd),
            _ => procfs::open(self.tid, format_args!("fd/{fd}"), libc::O_PATH)
                .map_err(procfs::closed_is_bad),
        }?)
    }

    /// Uses a pidfd of the thread, or on an older kernel of its process.
    fn with_pidfd<T>(&self, action: impl Fn(BorrowedFd) -> nix::Result<T>) -> Result<T> {
        let (id, flags) = match self.callers.features.thread_pidfd {
            true => (self.tid, process::PIDFD_THREAD),
            false => (self.process().into(), 0),
        };
        // A pidfd from an earlier call cannot be another thread's, so only a new one is checked.
        let open = || {
            LAST_CALLER.set((None, LAST_CALLER.get().1));
            Memory(self.pending).checked(process::pidfd_open(id, flags))
        };
        fd_cache::with(id, Handle::Pidfd, open, action)
    }

    pub fn has_room_for_descriptor(&self) -> bool {
        let limit = process::soft_limit(self.tid, Resource::RLIMIT_NOFILE);
        let highest = RawFd::try_from(limit).unwrap_or(RawFd::MAX) - 1;
        if highest >= 0 && matches!(self.descriptor(highest), Err(Error::Errno(Errno::EBADF))) {
            return true;
        }
        // This takes no descriptor of guard's, which may have none left either.
        let is_free = |fd| procfs::stat_entry(self.tid, format_args!("fd/{fd}")).is_err();
        (0..=highest).rev().any(is_free)
    }

    /// The kernel picks a descriptor's number before it opens the file, so a caller at its
    /// `RLIMIT_NOFILE` must get `EMFILE`, and make or empty nothing.
    pub fn check_room_for_descriptor(&self) -> Result<()> {
        if self.has_room_for_descriptor() {
            Ok(())
        } else {
            Err(Errno::EMFILE.into())
        }
    }

    /// Runs `action` with the thread's ids, groups and capabilities.
    pub fn with_rights<T, E: Into<Error>>(
        &self,
        mut action: impl FnMut() -> Result<T, E>,
    ) -> Result<T> {
        let identities = &self.callers.identities;
        let mut action = || action().map_err(Into::into);
        if !identities.have_diverged() {
            return action();
        }
        let own = Identity::from_status(self.status()?)?;
        if !self.is_in_user_namespace()? {
            return identities.with(&own, action)?;
        }
        // Its capabilities count only inside its namespace. Going there is slow, and seldom needed.
        match identities.with(
            &Identity {
                capabilities: 0,
                ..own
            },
            &mut action,
        )? {
            Err(Error::Errno(Errno::EACCES | Errno::EPERM)) => self.enter_namespaces(&mut action),
            result => result,
        }
    }

    /// The same for an action that must not block, and whose meaning depends on the thread's user or
    /// network namespace: one that names user ids, opens a file in `/proc`, or makes a socket.
    pub fn in_namespaces<T, E: Into<Error>>(
        &self,
        mut action: impl FnMut() -> Result<T, E>,
    ) -> Result<T> {
        match self.is_in_user_namespace()? {
            true => self.enter_namespaces(&mut || action().map_err(Into::into)),
            false => self.with_rights(action),
        }
    }

    fn enter_namespaces<T>(&self, action: &mut dyn FnMut() -> Result<T>) -> Result<T> {
        let identities = &self.callers.identities;
        let own = Identity::from_status(self.status()?)?;
        let open = |kind| procfs::open(self.tid, format_args!("ns/{kind}"), libc::O_RDONLY);
        let namespaces = Namespaces {
            user: open("user")?,
            network: open("net")?,
        };
        self.pending.check_alive()?;
        // Guard needs its own capabilities to enter another user's namespace, and loses them there.
        let entering = Identity {
            capabilities: identities.held.permitted,
            ..own.clone()
        };
        identities.with(&entering, || namespaces.run(own.capabilities, action))??
    }

    /// Whether it is in a user namespace that the run has made.
    pub fn is_in_user_namespace(&self) -> Result<bool> {
        if !self.callers.identities.has_namespaces() {
            return Ok(false);
        }
        Ok((*self.is_in_user_namespace.get_or_init(|| {
            Ok(
                procfs::read_link(self.tid, "ns/user")?
                    != procfs::read_link(Pid::own(), "ns/user")?,
            )
        }))?)
    }

    /// Runs `action`, which makes a file and must not block, with the thread's rights and umask.
    /// The kernel applies the mask itself, because a directory's default ACL overrides it.
    pub fn creating<T>(&self, action: impl FnMut() -> nix::Result<T>) -> Result<T> {
        let read = || Ok(umask::in_status(&self.read_status()?)?);
        let tracer = &self.pending.server.tracer;
        let umask = self.callers.umasks.of(self.tid, tracer, read)?;
        self.callers
            .identities
            .with_umask(umask, || self.with_rights(action))
    }

    /// Fails as a call would that only the file's owner may make.
    pub fn must_own(&self, file: &Stat) -> Result<()> {
        let Identity {
            user: [.., user],
            capabilities,
            ..
        } = Identity::from_status(self.status()?)?;
        if user == file.owner || capabilities & CAP_FOWNER != 0 && !self.is_in_user_namespace()? {
            Ok(())
        } else {
            Err(Errno::EPERM.into())
        }
    }

    /// Runs a syscall that can block for ever, with the thread's rights. Nothing else stalls.
    pub fn blocking<T, E: Into<Error>>(
        &self,
        mut action: impl FnMut() -> Result<T, E>,
    ) -> Result<T> {
        self.will_wait();
        self.pending.interruptible(|| self.with_rights(&mut action))
    }
}

/// Writes to the stderr of `thread`, unless that is full or has no reader.
pub(super) fn write_for(thread: &Thread, line: &[u8]) -> Result<()> {
    let stderr = thread.duplicate(libc::STDERR_FILENO)?;
    if poll(
        &mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)],
        PollTimeout::ZERO,
    )? == 1
    {
        thread.blocking(|| nix::unistd::write(&stderr, line))?;
    }
    Ok(())
}

impl Caller for Thread<'_> {
    fn pid(&self) -> u32 {
        self.process().0
    }

    fn parent(&self) -> u32 {
        *self
            .parent
            .get_or_init(|| match self.callers.features.pidfd_info {
                true => self
                    .with_pidfd(process::parent)
                    .map_or(0, |parent| parent.0),
                false => procfs::Summary::of(self.tid).map_or(0, |summary| summary.parent.0),
            })
    }

    fn lineage(&self) -> Vec<request::Process> {
        self.callers.processes.lineage(self.process())
    }

    fn cwd(&self) -> PathBuf {
        cwd_of(self.tid)
    }

    fn arguments(&self) -> Vec<OsString> {
        procfs::strings(self.tid, "cmdline")
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        variables(&match self.new_environment.get() {
            Some(address) => Memory(self.pending)
                .read_strings(address)
                .unwrap_or_default(),
            None => procfs::strings(self.tid, "environ"),
        })
    }

    fn is_waiting(&self) -> bool {
        self.pending.is_waiting()
    }

    fn tell(&self, line: &str) {
        if self.callers.features.pidfd_getfd {
            write_for(self, line.as_bytes()).or_log();
        }
    }

    fn will_wait(&self) {
        fd_cache::release();
        self.pending.will_wait();
    }
}
