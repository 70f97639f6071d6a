//! Requests to a container daemon. `real` has Docker and Podman themselves, and needs root. The
//! others have a stand-in that notes what reaches it, and run for any user.

mod mounts;
mod ownership;
mod protocol;
mod questions;
mod real;
mod rules;
mod settings;
mod stand_in;
