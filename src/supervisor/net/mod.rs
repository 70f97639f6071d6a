//! Sockets: connects, binds, sends and name lookups.
//!
//! Guard takes hold of the caller's socket (`socket`, `copies`), copies the address, finds the `route` that may be
//! used, and makes the call itself.

mod call;
mod dns;
pub mod handlers;
mod requester;
pub mod routing;
pub mod sockets;

use std::os::fd::{AsFd, AsRawFd};

use nix::sys::resource::{Resource, getrlimit};
use std::sync::Arc;

pub use self::call::SocketCall;
use super::features::Features;
use super::process::Processes;
use crate::session::Session;

/// What guard knows about the run's sockets. Nothing in it is opened, read or started before a socket needs it.
pub struct Network {
    session: Arc<Session>,
    processes: Arc<Processes>,
    features: Features,
    monitor: routing::monitor::Monitor,
    copies: sockets::copies::Copies,
    pass_through: sockets::pass_through::PassThrough,
    flows: sockets::flows::Flows,
    owners: sockets::owners::Owners,
    names: dns::HostNames,
    proxies: routing::proxy::Proxies,
}

impl Network {
    pub fn new(session: Arc<Session>, processes: Arc<Processes>, features: Features) -> Self {
        Self {
            session,
            processes,
            features,
            monitor: Default::default(),
            copies: Default::default(),
            pass_through: sockets::pass_through::PassThrough::new(&features),
            flows: Default::default(),
            owners: Default::default(),
            names: Default::default(),
            proxies: Default::default(),
        }
    }

    /// Every process of the run has ended.
    pub fn stop(&self) {
        self.monitor.stop(&self.flows);
    }
}

/// Whether guard can keep a descriptor that it has just made, and still have a quarter of them for all else.
fn leaves_room(fresh: impl AsFd) -> bool {
    getrlimit(Resource::RLIMIT_NOFILE)
        .is_ok_and(|(most, _)| (fresh.as_fd().as_raw_fd() as u64) < most - most / 4)
}
