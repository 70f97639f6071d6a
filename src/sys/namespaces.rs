//! Runs a step inside another process's user and network namespaces.
//!
//! A process with several threads cannot enter a user namespace. So the step runs in a process of
//! its own that shares guard's memory and descriptors, while the thread that started it sleeps, as
//! with `vfork`. That memory is not dumpable and belongs to guard's namespace, so no capability in
//! the other one gives a way into it.

use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sched::{CloneFlags, clone, setns};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::{WaitPidFlag, waitpid};

use super::credentials::Capabilities;
use super::procfs::IS_OTHER_PROCESS;

const STACK: usize = 512 << 10;

pub struct Namespaces {
    pub user: OwnedFd,
    pub network: OwnedFd,
}

impl Namespaces {
    /// Runs `step`, which must not block, with these capabilities in the user namespace and with
    /// none outside it.
    pub fn run<T>(&self, capabilities: u64, mut step: impl FnMut() -> T) -> nix::Result<T> {
        let mut result = Err(Errno::EACCES);
        let body = Box::new(|| {
            let entered = self.enter(capabilities);
            result = entered.and_then(|()| {
                catch_unwind(AssertUnwindSafe(&mut step)).map_err(|_| Errno::EACCES)
            });
            0
        });
        let mut stack = vec![0; STACK];
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_FILES | CloneFlags::CLONE_VFORK;
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        IS_OTHER_PROCESS.set(true);
        // SAFETY: this thread sleeps until the child has ended, so the child alone uses its
        // thread-local data and what `body` borrows. It has a stack of its own, and runs no handler.
        let child = unsafe { clone(body, &mut stack, flags, None) };
        IS_OTHER_PROCESS.set(false);
        let ended = child.and_then(|child| waitpid(child, Some(WaitPidFlag::__WALL)));
        mask.thread_set_mask()?;
        ended.and(result)
    }

    fn enter(&self, capabilities: u64) -> nix::Result<()> {
        setns(&self.user, CloneFlags::CLONE_NEWUSER)?;
        match setns(&self.network, CloneFlags::CLONE_NEWNET) {
            // It belongs to an outer user namespace, as guard's own does.
            Ok(()) | Err(Errno::EPERM) => {}
            Err(errno) => return Err(errno),
        }
        Capabilities {
            effective: capabilities,
            permitted: capabilities,
            inheritable: 0,
        }
        .apply()
    }
}
