//! Host names. Guard answers the run's lookups itself, so it knows which name an address stands for, and no query
//! for a name that is not allowed leaves the machine.
//!
//! Such a name gets a placeholder address at once, since a resolver gives up after seconds. The question comes when
//! the program connects there, which can wait, and only then is the name looked up.

mod server;
mod system;
mod table;
mod upstream;

use std::net::{IpAddr, SocketAddr};

use hickory_proto::rr::RecordType;
use nix::errno::Errno;
use parking_lot::Mutex;

pub use self::server::{serve_datagram, serve_stream};
use self::system::System;
use self::table::HostTable;
use super::requester::Requester;
use crate::session::Aliases;
pub use crate::session::HostName;

pub const DNS_PORT: u16 = 53;

#[derive(Default)]
pub struct HostNames {
    table: Mutex<HostTable>,
    system: System,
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

/// Looks up an address for a name that has been allowed since it got its placeholder.
pub fn find_address(
    requester: Requester,
    name: &HostName,
    wants_v6: bool,
) -> nix::Result<Option<IpAddr>> {
    let names = &requester.network.names;
    let (kind, asked) = (
        if wants_v6 {
            RecordType::AAAA
        } else {
            RecordType::A
        },
        names.table.lock().asked_server(name),
    );
    let settings = names.system.settings();
    requester.caller.will_wait();
    let mut servers = asked.into_iter().chain(
        settings
            .servers
            .iter()
            .copied()
            .filter(|&server| Some(server) != asked),
    );
    let ask = |server| {
        server::look_up(
            requester,
            server,
            name,
            &settings.candidates(name),
            kind,
            false,
        )
        .ok()
    };
    let found = servers
        .find_map(|server| ask(server).filter(upstream::Response::is_final))
        .ok_or(Errno::EHOSTUNREACH)?;
    Ok(found.addresses().next())
}
