//! Which processes of the run hold which sockets.

use std::os::fd::RawFd;

use rustc_hash::FxHashMap;

use super::SocketId;
use crate::supervisor::process::Processes;
use crate::sys::ids::{Pid, Tid};
use crate::sys::procfs;

/// A descriptor of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub thread: Tid,
    pub fd: RawFd,
}

impl Holder {
    /// Only for a holder that names the first thread of its process.
    pub fn process(self) -> Pid {
        Pid(self.thread.0)
    }

    /// The socket that is behind it now.
    pub fn socket(self) -> Option<SocketId> {
        let link = procfs::read_link(self.thread, format_args!("fd/{}", self.fd)).ok()?;
        link.to_str()?
            .strip_prefix("socket:[")?
            .strip_suffix(']')?
            .parse()
            .ok()
            .map(SocketId)
    }
}

/// One holder for each socket of the run.
pub fn holders(processes: &Processes) -> FxHashMap<SocketId, Holder> {
    // A first thread that has ended shows no descriptors, although its process goes on.
    let with_descriptors =
        |pid| procfs::threads(pid).find(|&thread| procfs::descriptors(thread).next().is_some());
    let threads = processes
        .all_in_run()
        .into_iter()
        .filter_map(with_descriptors);
    let descriptors =
        threads.flat_map(|thread| procfs::descriptors(thread).map(move |fd| Holder { thread, fd }));
    descriptors
        .filter_map(|holder| Some((holder.socket()?, holder)))
        .collect()
}
