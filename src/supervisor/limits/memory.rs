//! The memory that processes use, as `/proc` shows it. Files that they map are left out, since the
//! kernel can drop those pages.

use std::os::fd::AsFd;

use crate::sys::ids::{Pid, Tid};
use crate::sys::procfs::{self, Fields};

/// At least what `pid` uses, in bytes. This is cheap, but counts a shared page for each sharer.
pub fn at_most(pid: Pid) -> u64 {
    bytes(pid, "status", ["RssAnon", "RssShmem", "VmSwap"])
}

/// What `pid` uses, with its share of shared pages. The kernel walks all its pages for this.
pub fn share(pid: Pid) -> u64 {
    match bytes(pid, "smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"]) {
        // Guard may not be allowed to read that file.
        0 => at_most(pid),
        share => share,
    }
}

fn bytes(pid: Pid, entry: &str, keys: [&str; 3]) -> u64 {
    let of_thread = |tid: Tid| -> Option<u64> {
        let file = procfs::open(tid, entry, libc::O_RDONLY).ok()?;
        let fields = Fields::read(file.as_fd()).ok()?;
        let kilobytes = |key| {
            fields
                .text(key)
                .ok()?
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()
        };
        keys.into_iter().map(kilobytes).sum()
    };
    // The first thread may have ended while others go on.
    let kilobytes = of_thread(pid.into()).or_else(|| procfs::threads(pid).find_map(of_thread));
    kilobytes.unwrap_or(0) << 10
}
