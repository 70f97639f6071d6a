//! Who listens on this machine: the run itself, a program outside it, or nobody.

use std::net::{SocketAddr, UdpSocket};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::socket::udp_for;
use super::{Interfaces, Kind, Liveness, Socket, SocketId, address};
use crate::supervisor::serve::Result;
use crate::sys::socket::diag::{self, Transport, UnixRow};
use crate::sys::{bpf, socket as sys};

/// How many sockets of the run are remembered for one port. With `SO_REUSEPORT` several share it.
const MOST_ON_A_PORT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Run,
    Nobody,
    /// A program outside the run, or another machine.
    Outside,
}

#[derive(Default)]
pub struct Owners {
    ports: RwLock<FxHashMap<(Transport, u16), Vec<SocketId>>>,
    /// Stream and datagram sockets have separate abstract names, so the key holds the type.
    abstract_names: Mutex<FxHashMap<(i32, Vec<u8>), SocketId>>,
    named: Liveness,
    pub interfaces: Interfaces,
    /// For IPv4 and for IPv6, a socket that drops all that it gets.
    sinks: Mutex<[Option<UdpSocket>; 2]>,
    /// Locked from binding a UDP socket until its port is claimed, and by whoever needs a closed
    /// port to stay closed.
    pub binding: Mutex<()>,
}

impl Owners {
    /// A quick test that rules out most destinations as the run's own.
    pub fn has_used(&self, transport: Transport, port: u16) -> bool {
        self.ports.read().contains_key(&(transport, port))
    }

    /// Who would get what `socket` sends to `target`.
    pub fn of_port(&self, socket: &Socket, target: SocketAddr) -> Owner {
        if socket.is_foreign() != Ok(false) {
            return Owner::Outside;
        }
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

    fn of_port_between(
        &self,
        transport: Transport,
        source: SocketAddr,
        target: SocketAddr,
    ) -> Owner {
        let Some(interface) = self.interfaces.index_of(target.ip()) else {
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

    /// Whether a program outside the run takes in what comes to `address`. A socket that joins it
    /// there, by `SO_REUSEPORT` or `SO_REUSEADDR`, does not make the port the run's own.
    pub fn is_taken(&self, transport: Transport, address: SocketAddr) -> bool {
        let ip = address::specified(address.ip());
        self.of_port_between(transport, (ip, 0).into(), (ip, address.port()).into())
            == Owner::Outside
    }

    /// Where to send a datagram that is meant for `closed`, a port of this machine. A program
    /// outside could take that port at any moment. Sent to this one, it is lost for certain, and
    /// the kernel still checks it.
    pub fn sink_for(&self, closed: SocketAddr) -> Result<SocketAddr> {
        let mut sinks = self.sinks.lock();
        let sink = match &mut sinks[usize::from(closed.is_ipv6())] {
            Some(sink) => sink,
            none => {
                let sink = udp_for(closed)?;
                sys::attach_filter(&sink, &[bpf::statement(bpf::RETURN, 0)])?;
                none.insert(sink)
            }
        };
        Ok(address::with_port(closed, sink.local_addr()?.port()))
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
        if socket.is_foreign()? {
            return Ok(());
        }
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
        if socket.is_foreign() != Ok(false) {
            return Owner::Outside;
        }
        let id = self
            .abstract_names
            .lock()
            .get(&(socket.socket_type, name.to_vec()))
            .copied();
        if id.is_some_and(|id| self.named.alive().is_ok_and(|alive| alive.contains(&id))) {
            return Owner::Run;
        }
        // A connection that a listener has accepted shows the listener's name, and takes nothing.
        let is_reachable = |row: &UnixRow| {
            row.socket_type == socket.socket_type
                && (row.is_listening || socket.kind == Kind::UnixDatagram)
        };
        match diag::abstract_sockets(name) {
            Ok(rows) if !rows.iter().any(is_reachable) => Owner::Nobody,
            _ => Owner::Outside,
        }
    }
}
