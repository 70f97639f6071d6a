//! Where a connect or a send goes: to the peer that the program named, to guard, or nowhere.

mod engine;
mod find;
mod first_datagram;
mod internet;
mod judge;
pub mod monitor;
pub mod netlink;
mod peer;
mod redirect;
mod relayed;
mod route;
mod unix;
mod upstream;

pub use find::find;
pub use route::{Purpose, Route};
