//! What a Compose command will go on to ask of the daemon, read from its files, so that its first
//! question can show it all.
//!
//! This only informs the question. Each request is judged as it is sent, whatever the files say.

mod project;
mod services;
mod variables;
mod yaml;

pub use services::{Foreseen, foresee};
#[cfg(any(test, feature = "fuzzing"))]
pub(super) use yaml::read as read_yaml;
