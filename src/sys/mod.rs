//! Safe wrappers over the kernel. All unsafe code is here.

pub mod keep;
pub mod socket;
pub mod terminal;
pub mod watch;
