//! The run's processes: starting the first, telling them from others, and ending the last.

pub mod launch;
pub mod lifetime;
pub mod membership;
