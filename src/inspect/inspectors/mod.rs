//! The inspectors.

pub mod adversary;
pub mod edit;
pub mod egress;
pub mod resolvers;
pub mod shell;
pub mod signal;
