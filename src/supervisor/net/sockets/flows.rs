//! The peers that each socket may send to, and those that are not where the program thinks they
//! are.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use nix::sys::epoll::{EpollEvent, EpollFlags};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::{Endpoint, Liveness, Socket, SocketId};
use crate::debug::OrLog;
use crate::sys::socket::LazyEpoll;
use crate::wire::egress::Lease;

/// A socket with more peers has its oldest judged again.
const MOST_PER_SOCKET: usize = 64;

pub struct Flow {
    /// The address that the program named.
    pub apparent: SocketAddr,
    pub actual: SocketAddr,
    /// Guard's socket at `actual`, which stays open as long as the program can send there.
    pub endpoint: Option<Arc<Endpoint>>,
    /// Keeps the relay of a TCP connection going.
    pub lease: Option<Lease>,
}

impl Flow {
    pub fn direct(apparent: SocketAddr, actual: SocketAddr) -> Self {
        Self {
            apparent,
            actual,
            endpoint: None,
            lease: None,
        }
    }

    pub fn relayed(apparent: SocketAddr, actual: SocketAddr, lease: Lease) -> Self {
        Self {
            lease: Some(lease),
            ..Self::direct(apparent, actual)
        }
    }

    pub fn is_redirected(&self) -> bool {
        self.apparent != self.actual
    }
}

#[derive(Default)]
pub struct Flows {
    by_socket: RwLock<FxHashMap<SocketId, Vec<Flow>>>,
    sockets: Liveness,
    /// Reports each endpoint once when it has a datagram, until it is watched again.
    endpoints: LazyEpoll,
}

impl Flows {
    /// Adds a flow in place of any to the same apparent address. The monitor must be awake.
    pub fn add(&self, socket: &Socket, flow: Flow) -> nix::Result<()> {
        let mut by_socket = self.by_socket.write();
        self.sockets.watch(socket)?;
        if let Some(endpoint) = &flow.endpoint {
            self.endpoints
                .get()?
                .add(&endpoint.socket, event_for(endpoint))?;
        }
        let flows = by_socket.entry(socket.id()).or_default();
        // The socket must not be left connected to a port that another program could take.
        let peer = socket.peer_address().ok();
        let is_spare = |old: &Flow| old.endpoint.is_none() || Some(old.actual) != peer;
        flows.retain(|old| old.apparent != flow.apparent || !is_spare(old));
        if flows.len() >= MOST_PER_SOCKET {
            flows
                .iter()
                .position(is_spare)
                .map(|oldest| flows.remove(oldest));
        }
        flows.push(flow);
        Ok(())
    }

    fn find<T>(&self, socket: SocketId, test: impl Fn(&Flow) -> Option<T>) -> Option<T> {
        self.by_socket
            .read()
            .get(&socket)?
            .iter()
            .rev()
            .find_map(test)
    }

    /// Where a send to `apparent` goes, if that has been settled.
    pub fn actual(&self, socket: SocketId, apparent: SocketAddr) -> Option<SocketAddr> {
        let is_settled = |flow: &Flow| {
            flow.endpoint
                .as_ref()
                .is_none_or(|endpoint| endpoint.is_resolver())
        };
        self.find(socket, |flow| {
            (flow.apparent == apparent && is_settled(flow)).then_some(flow.actual)
        })
    }

    /// What the program should see in place of `actual`; with `None`, in place of the socket's
    /// latest peer.
    pub fn apparent(&self, socket: SocketId, actual: Option<SocketAddr>) -> Option<SocketAddr> {
        let is_meant =
            |flow: &Flow| flow.is_redirected() && actual.is_none_or(|actual| actual == flow.actual);
        self.find(socket, |flow| is_meant(flow).then_some(flow.apparent))
    }

    /// The endpoints that get a datagram before `deadline`.
    pub fn wait_for_datagrams(&self, deadline: Instant) -> Vec<Arc<Endpoint>> {
        let mut events = [EpollEvent::empty(); 64];
        let events = self.endpoints.wait(&mut events, deadline);
        events
            .iter()
            .filter_map(|event| {
                let (socket, port) = (SocketId(event.data() >> 16), event.data() as u16);
                self.find(socket, |flow| {
                    flow.endpoint.clone().filter(|_| flow.actual.port() == port)
                })
            })
            .collect()
    }

    pub fn watch_again(&self, endpoint: &Endpoint) {
        self.endpoints
            .get()
            .and_then(|epoll| epoll.modify(&endpoint.socket, &mut event_for(endpoint)))
            .or_log();
    }

    /// Whether a datagram waits for a verdict.
    pub fn has_unjudged_datagram(&self) -> bool {
        let by_socket = self.by_socket.read();
        let mut endpoints = by_socket
            .values()
            .flatten()
            .filter_map(|flow| flow.endpoint.as_ref());
        endpoints.any(|endpoint| !endpoint.is_resolver() && endpoint.has_datagram())
    }

    /// True until a moment after the run has closed the socket.
    pub fn has(&self, socket: SocketId) -> bool {
        self.by_socket.read().contains_key(&socket)
    }

    pub fn is_empty(&self) -> bool {
        self.by_socket.read().is_empty()
    }

    /// The run has ended, and so have its connections.
    pub fn end_leases(&self) {
        for flow in self.by_socket.write().values_mut().flatten() {
            flow.lease = None;
        }
    }

    /// Forgets the sockets that the run has closed, once guard has read all that they sent.
    pub fn drop_closed(&self) {
        let mut by_socket = self.by_socket.write();
        let has_datagram = |flow: &Flow| {
            flow.endpoint
                .as_ref()
                .is_some_and(|endpoint| endpoint.has_datagram())
        };
        if !by_socket.is_empty()
            && let Ok(alive) = self.sockets.alive()
        {
            by_socket
                .retain(|socket, flows| alive.contains(socket) || flows.iter().any(has_datagram));
        }
    }
}

/// Inode numbers of sockets have 32 bits.
fn event_for(endpoint: &Endpoint) -> EpollEvent {
    let key = endpoint.client.0 << 16 | u64::from(endpoint.address.port());
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, key)
}
