//! Which names an address stands for.

use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;

use super::DNS_PORT;
use super::system::System;
use super::table::HostTable;
use crate::session::{Aliases, HostName};

#[derive(Default)]
pub struct HostNames {
    pub(super) table: Mutex<HostTable>,
    pub(super) system: System,
}

impl HostNames {
    pub fn aliases(&self, address: IpAddr) -> Aliases {
        let looked_up = self.table.lock().names_of(address);
        Aliases {
            looked_up,
            in_hosts_file: self
                .system
                .hosts()
                .get(&address)
                .cloned()
                .unwrap_or_default(),
        }
    }

    /// The name that `address` is a placeholder for.
    pub fn of_placeholder(&self, address: IpAddr) -> Option<HostName> {
        self.table.lock().of_placeholder(address)
    }

    /// Whether this machine's own settings send lookups to `address`.
    pub fn is_resolver(&self, address: SocketAddr) -> bool {
        address.port() == DNS_PORT
            && self
                .system
                .settings()
                .servers
                .iter()
                .any(|server| server.ip() == address.ip())
    }
}
