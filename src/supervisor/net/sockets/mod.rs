//! The run's sockets, and what guard knows about each.

pub mod address;
mod copies;
mod endpoint;
mod flows;
pub mod holders;
pub mod ingress;
mod interfaces;
mod liveness;
mod owners;
mod pass_through;
pub mod socket;
mod threads;

pub use copies::Copies;
pub use endpoint::{Endpoint, Handling, LONGEST_DATAGRAM};
pub use flows::{Flow, Flows};
pub use holders::Holder;
pub use interfaces::Interfaces;
pub use liveness::Liveness;
pub use owners::{Owner, Owners};
pub use pass_through::PassThrough;
pub use socket::{CallerSocket, Kind, Socket, SocketId, Uncopied};
