//! What a path is: its place, a credential, or a file that runs later.

pub mod credentials;
mod guarded;
pub mod own;
pub mod places;
pub mod repositories;
pub mod runs_later;
pub mod startup;
