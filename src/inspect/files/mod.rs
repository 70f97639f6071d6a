//! What a path is: its place, a credential, a file that runs later, or a tool's own state.

pub mod credentials;
mod guarded;
pub mod own;
pub mod places;
pub mod repositories;
pub mod runs_later;
pub mod startup;
pub mod state;
