//! The run's sockets: how guard gets hold of one, and what it knows about each.

pub mod address;
pub mod copies;
pub mod flows;
pub mod holders;
pub mod ingress;
pub mod liveness;
pub mod owners;
pub mod pass_through;
pub mod socket;
pub mod threads;
