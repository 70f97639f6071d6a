//! Descriptors that reach a calling thread, kept for its next call, since opening them costs as much as using them.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;

use crate::supervisor::serve::Result;
use crate::sys::ids::Tid;

/// How many callers each serving thread remembers.
const CALLERS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handle {
    Pidfd,
    Status,
}

thread_local! {
    /// The latest comes last.
    static KEPT: RefCell<Vec<(Tid, Handle, OwnedFd)>> = const { RefCell::new(Vec::new()) };
}

/// Uses the handle of thread `id`. One that outlived its thread fails with `ESRCH`, and never reaches a later thread
/// with the same id.
pub fn with<T>(
    id: Tid,
    handle: Handle,
    open: impl FnOnce() -> Result<OwnedFd>,
    act: impl Fn(BorrowedFd) -> nix::Result<T>,
) -> Result<T> {
    let kept = KEPT.with_borrow_mut(|kept| {
        kept.iter()
            .rposition(|entry| (entry.0, entry.1) == (id, handle))
            .map(|index| kept.remove(index).2)
    });
    let (result, fd) = match kept.map(|fd| (act(fd.as_fd()), fd)) {
        None | Some((Err(Errno::ESRCH), _)) => open().map(|fd| (act(fd.as_fd()), fd))?,
        Some(used) => used,
    };
    KEPT.with_borrow_mut(|kept| {
        if kept.len() == 2 * CALLERS {
            kept.remove(0);
        }
        kept.push((id, handle, fd));
    });
    Ok(result?)
}

/// For a thread that is about to wait: hundreds may, and descriptors are limited.
pub fn release() {
    KEPT.take();
}
