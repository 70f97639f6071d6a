//! Sockets: connects, binds, sends and name lookups.

use std::sync::Arc;

use super::Abilities;
use super::filter::Row;
use crate::session::Session;

// SKELETON: the whole file. A handler reaches this state as `call.supervisor.network`.

pub struct Network;

impl Network {
    pub fn new(_session: &Arc<Session>, _abilities: &Abilities) -> Self {
        Self
    }

    /// Every process of the run has ended.
    pub fn stop(&self) {}
}

/// The rows for socket, socketpair, bind, listen, connect, sendto, sendmsg, sendmmsg and setsockopt.
pub fn rows(_abilities: &Abilities) -> Vec<Row> {
    Vec::new()
}
