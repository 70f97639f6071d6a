//! What guard knows about Docker's and Podman's API, and about the containers of a run.
//!
//! `api` reads a request into actions, and writes the request that is forwarded. The container
//! inspector judges those actions. The `ledger` holds what the run has made.

pub mod api;
pub mod compose;
mod daemon;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
pub mod image;
mod ledger;
pub mod locate;
pub mod mounts;
mod ports;
mod sources;

pub use daemon::{Daemon, Failure};
pub use ledger::Ledger;
pub use sources::HeldSources;
