//! Which syscalls are trapped, refused or harmless, and the seccomp program for that.
//!
//! To trap a syscall, write its handler in `handlers/` and give it a row in `table` or `sockets`.

mod compile;
mod row;
mod sockets;
mod table;

pub use compile::{Handlers, compile};
pub use row::Trap;
pub use table::rows;
