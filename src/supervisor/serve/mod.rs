//! Receives trapped calls from the kernel, and answers them.

pub mod denial;
pub mod pool;
pub mod reply;
pub mod traffic;
pub mod watchdog;
