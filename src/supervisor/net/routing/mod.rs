//! Where a connect or a send goes: to the peer that the program named, to guard, or nowhere.

mod find;
mod first_datagram;
mod internet;
pub mod monitor;
pub mod netlink;
mod peer;
mod proxy;
mod redirect;
mod route;
mod unix;

pub use find::find;
pub use route::{Purpose, Route};
