//! Where a connect or a send goes: to the peer that the program named, to guard, or nowhere.

pub mod first_datagram;
pub mod internet;
pub mod monitor;
pub mod peer;
pub mod redirect;

pub mod proxy;
pub mod route;
pub mod unix;
