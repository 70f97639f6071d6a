//! Holds a run to its `[limits]`.
//!
//! The tracer counts processes. A cgroup, where guard may make one, has the kernel enforce the
//! limit on memory. Everything else falls to the `monitor`, a thread that only runs that need it have.

mod cgroup;
mod memory;
mod monitor;
mod stderr;

pub use self::cgroup::Cgroup;
pub use self::monitor::Monitor;
