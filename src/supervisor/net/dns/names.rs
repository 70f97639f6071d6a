//! Which names an address stands for.

use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;

use super::DNS_PORT;
use super::system::System;
use super::table::{HostTable, Withheld};
use crate::session::Aliases;

#[derive(Default)]
pub struct HostNames {
    pub(super) table: Mutex<HostTable>,
    pub(super) system: System,
}

impl HostNames {
    pub fn aliases(&self, address: IpAddr) -> Aliases {
        let mut aliases = self.table.lock().aliases(address);
        aliases.in_hosts_file = self
            .system
            .hosts()
            .get(&address)
            .cloned()
            .unwrap_or_default();
        aliases
    }

    /// The addresses that lookups in this run gave for `name`.
    pub fn addresses_of(&self, name: &str) -> Vec<IpAddr> {
        self.table.lock().addresses_of(name).collect()
    }

    /// Whether one name is the other with a search domain.
    pub fn differ_by_search(&self, one: &str, other: &str) -> bool {
        let settings = self.system.settings();
        settings.without_domain(one).contains(&other)
            || settings.without_domain(other).contains(&one)
    }

    /// What `address` is a placeholder for.
    pub fn withheld(&self, address: IpAddr) -> Option<Withheld> {
        self.table.lock().withheld(address)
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
