//! Reads and writes the protocols that pass through guard. Nothing here judges or opens a socket.

pub mod http;
pub mod proxy;
