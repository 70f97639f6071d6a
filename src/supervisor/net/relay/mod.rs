//! Carries the bytes of allowed connections to the proxy. One thread serves them all, so a
//! connection that stalls costs no thread.

mod connection;
mod pipe;
mod thread;

pub use connection::Connection;
pub use thread::Relay;
