//! TLS: verifying servers, the run's own authority, and how the run comes to trust it.

mod authority;
pub mod roots;
pub mod trust;
pub mod verify;
