//! Reads a request to a daemon into actions, and writes the request that is forwarded in its place.
//!
//! What is forwarded is built from what was read: each field once, names as ids, and paths with
//! their links resolved. So the daemon cannot understand it otherwise than guard did.

pub mod buildkit;
mod docker;
mod images;
mod json;
mod objects;
mod podman;
mod reader;
mod reading;
mod request;
mod routes;
pub(super) mod settings;
#[cfg(test)]
mod tests;

pub use reader::Reader;
pub use reading::{Outcome, Reading};
pub use request::Content;
pub use routes::{Head, Route};
