//! Judges one request. Each file builds on those before it: `state`, the seven `steps` for one
//! part, the parts of `moves` and of an `exec`, and the whole `request`.

mod container;
mod exec;
mod moves;
pub mod outside;
mod request;
mod stand_ins;
pub(super) mod state;
pub mod steps;
