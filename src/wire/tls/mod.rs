//! TLS: reading a client's hello, verifying servers, and the run's own authority.

pub mod roots;
pub mod verify;
