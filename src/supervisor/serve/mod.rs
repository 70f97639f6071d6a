//! Receives trapped calls from the kernel, and answers them. Nothing here knows what a call means.

mod outcome;
mod path_locks;
mod pending;
mod pool;
mod server;
mod traffic;
mod watchdog;

pub use outcome::{Error, Outcome, Reply, Result, retrying};
pub use path_locks::{Access, PathLock, PathLocks};
pub use pending::Pending;
pub use pool::{FirstThread, Service};
pub use server::Server;
pub use watchdog::TICK;
