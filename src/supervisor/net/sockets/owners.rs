//! Who listens on this machine: the run itself, a program outside it, or nobody.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use nix::net::if_::if_nametoindex;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::address;
use super::liveness::Liveness;
use super::socket::{Kind, Socket, SocketId};
use crate::sys::socket::diag::{self, Transport};

pub const LOOPBACK_INTERFACE: u32 = 1;
/// How long the list of this machine's addresses is trusted.
const FRESH: Duration = Duration::from_secs(1);
/// How many sockets of the run are remembered for one port. With `SO_REUSEPORT` several share it.
const MOST_ON_A_PORT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Run,
    Nobody,
    /// A program outside the run, or another machine.
    Outside,
}

/// This machine's addresses, each with the index of its interface.
type Interfaces = Vec<(IpAddr, u32)>;

#[derive(Default)]
pub struct Owners {
    ports: RwLock<FxHashMap<(Transport, u16), Vec<SocketId>>>,
    /// Stream and datagram sockets have separate abstract names, so the key holds the type.
    abstract_names: Mutex<FxHashMap<(i32, Vec<u8>), SocketId>>,
    named: Liveness,
    interfaces: Mutex<Option<(Instant, Interfaces)>>,
    /// Copied from binding a UDP socket until its port is claimed, and by whoever needs a closed port to stay closed.
    pub binding: Mutex<()>,
}

impl Owners {
    pub fn addresses(&self) -> Interfaces {
        let mut interfaces = self.interfaces.lock();
        interfaces.take_if(|(read, _)| read.elapsed() > FRESH);
        interfaces
            .get_or_insert_with(|| (Instant::now(), read_interfaces()))
            .1
            .clone()
    }

    /// The interface that has `address`, if this machine does.
    pub fn interface(&self, address: IpAddr) -> Option<u32> {
        if address.is_loopback() {
            return Some(LOOPBACK_INTERFACE);
        }
        self.addresses()
            .into_iter()
            .find(|&(own, _)| own == address)
            .map(|(_, interface)| interface)
    }

    /// A quick test that rules out most destinations as the run's own.
    pub fn has_used(&self, transport: Transport, port: u16) -> bool {
        self.ports.read().contains_key(&(transport, port))
    }

    /// Who would get what `socket` sends to `target`.
    pub fn of_port(&self, socket: &Socket, target: SocketAddr) -> Owner {
        let default_source = if target.ip().is_loopback() {
            address::loopback(target.ip())
        } else {
            target.ip()
        };
        let source = match (socket.kind, socket.own_address()) {
            (Kind::Udp, Ok(own)) if own.ip().is_unspecified() => {
                (default_source, own.port()).into()
            }
            (Kind::Udp, Ok(own)) if own.is_ipv4() == target.is_ipv4() => own,
            _ => (default_source, 0).into(),
        };
        self.of_port_between(socket.transport(), source, target)
    }

    pub fn of_port_between(
        &self,
        transport: Transport,
        source: SocketAddr,
        target: SocketAddr,
    ) -> Owner {
        let Some(interface) = self.interface(target.ip()) else {
            return Owner::Outside;
        };
        let Ok(receivers) = diag::receivers(transport, source, target, interface) else {
            return Owner::Outside;
        };
        match self.ports.read().get(&(transport, target.port())) {
            _ if receivers.is_empty() => Owner::Nobody,
            Some(own)
                if receivers
                    .iter()
                    .all(|receiver| own.contains(&SocketId(*receiver))) =>
            {
                Owner::Run
            }
            _ => Owner::Outside,
        }
    }

    /// Whether a program outside the run takes in what comes to `address`. A socket that joins it there, by
    /// `SO_REUSEPORT` or `SO_REUSEADDR`, does not make the port the run's own.
    pub fn is_taken(&self, transport: Transport, address: SocketAddr) -> bool {
        let ip = address::specified(address.ip());
        self.of_port_between(transport, (ip, 0).into(), (ip, address.port()).into())
            == Owner::Outside
    }

    pub fn claim_port(&self, socket: &Socket, port: u16) {
        let mut ports = self.ports.write();
        let own = ports.entry((socket.transport(), port)).or_default();
        if !own.contains(&socket.id()) {
            own.drain(..own.len().saturating_sub(MOST_ON_A_PORT));
            own.push(socket.id());
        }
    }

    pub fn claim_name(&self, socket: &Socket, name: &[u8]) -> nix::Result<()> {
        self.named.watch(socket)?;
        let mut names = self.abstract_names.lock();
        if names.len() % 256 == 255 {
            let alive = self.named.alive()?;
            names.retain(|_, id| alive.contains(id));
        }
        names.insert((socket.socket_type, name.to_vec()), socket.id());
        Ok(())
    }

    /// Who has the abstract `name`, among the sockets that `socket` could reach.
    pub fn of_name(&self, socket: &Socket, name: &[u8]) -> Owner {
        let id = self
            .abstract_names
            .lock()
            .get(&(socket.socket_type, name.to_vec()))
            .copied();
        if id.is_some_and(|id| self.named.alive().is_ok_and(|alive| alive.contains(&id))) {
            return Owner::Run;
        }
        // The kernel shows each NUL as `@`. A name that merely looks like this one costs a question and nothing else.
        let shown: Vec<_> = b" @"
            .iter()
            .chain(name)
            .map(|&byte| if byte == 0 { b'@' } else { byte })
            .chain([b'\n'])
            .collect();
        match std::fs::read("/proc/self/net/unix") {
            Ok(table) if memchr::memmem::find(&table, &shown).is_none() => Owner::Nobody,
            _ => Owner::Outside,
        }
    }
}

fn read_interfaces() -> Interfaces {
    let with_index = |interface: nix::ifaddrs::InterfaceAddress| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|v4| v4.ip().into());
        let ip = v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))?;
        Some((
            ip,
            if_nametoindex(interface.interface_name.as_str()).unwrap_or(0),
        ))
    };
    nix::ifaddrs::getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(with_index)
        .collect()
}
