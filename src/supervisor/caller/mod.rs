//! The thread that made a trapped call.

pub mod fd_cache;
pub mod identity;
pub mod status;
