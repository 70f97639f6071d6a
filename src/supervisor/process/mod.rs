//! The run's processes: starting the first, telling them from others, and ending the last.

pub mod launch;
mod lifetime;
mod membership;
pub mod terminals;

pub use lifetime::{Lifetime, catch_signals};
pub use membership::{Membership, Processes};
