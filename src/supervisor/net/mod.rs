//! Sockets: connects, binds, sends and name lookups.
//!
//! A handler takes a copy of the caller's socket and of the address. `routing` has that address
//! judged, and the handler then makes the call itself. `sockets` and `dns` hold what guard knows.

mod call;
mod dns;
pub mod handlers;
mod isolation;
mod network;
mod proxies;
mod requester;
mod routing;
mod sockets;
mod workers;

pub use call::SocketCall;
pub use network::Network;
