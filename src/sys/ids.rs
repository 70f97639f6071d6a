//! The ids of processes and threads, which the kernel numbers alike.

use std::fmt::{self, Display, Formatter};

/// A process, or the process group or session that it leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pid(pub u32);

/// A thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tid(pub u32);

impl Pid {
    /// Guard's own.
    pub fn own() -> Self {
        Self(std::process::id())
    }
}

impl Tid {
    /// That of the thread that asks.
    pub fn own() -> Self {
        Self(nix::unistd::gettid().as_raw() as u32)
    }
}

/// A process's first thread has the process's id.
impl From<Pid> for Tid {
    fn from(pid: Pid) -> Self {
        Self(pid.0)
    }
}

impl From<Tid> for nix::unistd::Pid {
    fn from(tid: Tid) -> Self {
        Self::from_raw(tid.0 as i32)
    }
}

impl Display for Tid {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
