//! Host names. Guard answers the run's lookups itself, so it knows which name an address stands for, and no query
//! for a name that is not allowed leaves the machine.
//!
//! Such a name gets a placeholder address at once, since a resolver gives up after seconds. The question comes when
//! the program connects there, which can wait, and only then is the name looked up.

mod answer;
mod book;
mod system;
mod upstream;

use std::net::{IpAddr, SocketAddr};

use hickory_proto::rr::RecordType;
use nix::errno::Errno;
use parking_lot::Mutex;

pub use self::answer::{serve_datagram, serve_stream};
use self::book::Book;
use self::system::System;
use super::routing::origin::Asker;
use crate::session::Aliases;
pub use crate::session::HostName as Name;

pub const DNS_PORT: u16 = 53;

#[derive(Default)]
pub struct Names {
    book: Mutex<Book>,
    system: System,
}

impl Names {
    pub fn aliases(&self, address: IpAddr) -> Aliases {
        let looked_up = self.book.lock().names_of(address);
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
    pub fn behind(&self, address: IpAddr) -> Option<Name> {
        self.book.lock().behind(address)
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
pub fn find_address(asker: Asker, name: &Name, wants_v6: bool) -> nix::Result<Option<IpAddr>> {
    let names = &asker.network.names;
    let (kind, asked) = (
        if wants_v6 {
            RecordType::AAAA
        } else {
            RecordType::A
        },
        names.book.lock().asked_server(name),
    );
    let settings = names.system.settings();
    asker.caller.will_wait();
    let mut servers = asked.into_iter().chain(
        settings
            .servers
            .iter()
            .copied()
            .filter(|&server| Some(server) != asked),
    );
    let ask =
        |server| answer::look_up(asker, server, name, &settings.readings(name), kind, false).ok();
    let found = servers
        .find_map(|server| ask(server).filter(upstream::Found::is_final))
        .ok_or(Errno::EHOSTUNREACH)?;
    Ok(found.addresses().next())
}
