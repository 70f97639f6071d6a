//! The thread that made a trapped call: its memory, descriptors, ids and rights.

pub mod fd_cache;
mod identity;
mod memory;
mod process;
pub mod stderr;
mod thread;
mod umask;

pub use identity::Identities;
pub use memory::Memory;
pub use process::Process;
pub use thread::{Callers, Thread};
