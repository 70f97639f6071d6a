//! The run's sockets: how guard gets hold of one, and what it knows about each.

pub mod address;
pub mod copies;
pub mod fence;
pub mod flows;
pub mod gate;
pub mod holders;
pub mod liveness;
pub mod local;
pub mod socket;
pub mod threads;
