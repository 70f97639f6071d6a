//! What a path is: its place, a credential, or a file that runs later.

pub mod credentials;
pub mod moved;
pub mod places;
pub mod probes;
pub mod startup;
