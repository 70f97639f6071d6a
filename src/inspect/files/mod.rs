//! What a path is: its place, a credential, or a file that runs later.

pub mod credentials;

pub mod places;

pub mod startup;
