//! Which processes of the run hold which sockets.

use std::os::fd::RawFd;

use rustc_hash::FxHashMap;

use super::socket::Id;
use crate::supervisor::process::membership::Processes;
use crate::sys::procfs::{self, numbered};

/// A descriptor of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub thread: u32,
    pub fd: RawFd,
}

impl Holder {
    /// The socket that is behind it now.
    pub fn socket(self) -> Option<Id> {
        let link = procfs::read_link(self.thread, format_args!("fd/{}", self.fd)).ok()?;
        link.to_str()?
            .strip_prefix("socket:[")?
            .strip_suffix(']')?
            .parse()
            .ok()
    }
}

/// One holder for each socket of the run.
pub fn holders(processes: &Processes) -> FxHashMap<Id, Holder> {
    // A first thread that has ended shows no descriptors, although its process goes on.
    let with_descriptors =
        |pid| numbered(pid, "task").find(|&thread| numbered(thread, "fd").next().is_some());
    let threads = processes
        .all_in_run()
        .into_iter()
        .filter_map(with_descriptors);
    let descriptors = threads.flat_map(|thread| {
        numbered(thread, "fd").map(move |fd| Holder {
            thread,
            fd: fd as RawFd,
        })
    });
    descriptors
        .filter_map(|holder| Some((holder.socket()?, holder)))
        .collect()
}
