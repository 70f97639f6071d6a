//! The peers that each socket has been cleared for, and those that are not where the program thinks they are.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::liveness::Liveness;
use super::socket::{Socket, SocketId};
use crate::supervisor::net::call::SocketCall;
use crate::supervisor::net::routing::redirect::Endpoint;

/// A socket with more peers has its oldest judged again.
const MOST_PER_SOCKET: usize = 64;

pub struct Flow {
    /// The address that the program named.
    apparent: SocketAddr,
    pub actual: SocketAddr,
    /// Guard's socket at `actual`, which stays open as long as the program can send there.
    endpoint: Option<Arc<Endpoint>>,
}

impl Flow {
    pub fn direct(apparent: SocketAddr, actual: SocketAddr) -> Self {
        Self {
            apparent,
            actual,
            endpoint: None,
        }
    }

    pub fn to_endpoint(apparent: SocketAddr, actual: SocketAddr, endpoint: Arc<Endpoint>) -> Self {
        Self {
            apparent,
            actual,
            endpoint: Some(endpoint),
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
}

impl Flows {
    pub fn add(&self, call: &SocketCall, socket: &Socket, flow: Flow) -> nix::Result<()> {
        self.put(socket, flow)?;
        call.network.monitor.wake(call.network)
    }

    /// Adds a flow in place of any to the same apparent address. The monitor must be awake.
    pub fn put(&self, socket: &Socket, flow: Flow) -> nix::Result<()> {
        let mut by_socket = self.by_socket.write();
        self.sockets.watch(socket)?;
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
                .is_none_or(|endpoint| !endpoint.awaits_verdict())
        };
        self.find(socket, |flow| {
            (flow.apparent == apparent && is_settled(flow)).then_some(flow.actual)
        })
    }

    /// What the program should see in place of `actual`; with `None`, in place of the socket's latest peer.
    pub fn apparent(&self, socket: SocketId, actual: Option<SocketAddr>) -> Option<SocketAddr> {
        let is_meant =
            |flow: &Flow| flow.is_redirected() && actual.is_none_or(|actual| actual == flow.actual);
        self.find(socket, |flow| is_meant(flow).then_some(flow.apparent))
    }

    pub fn endpoint(&self, socket: SocketId, port: u16) -> Option<Arc<Endpoint>> {
        self.find(socket, |flow| {
            flow.endpoint.clone().filter(|_| flow.actual.port() == port)
        })
    }

    /// Whether a datagram waits for a verdict.
    pub fn has_unjudged_datagram(&self) -> bool {
        let by_socket = self.by_socket.read();
        let mut endpoints = by_socket
            .values()
            .flatten()
            .filter_map(|flow| flow.endpoint.as_ref());
        endpoints.any(|endpoint| endpoint.awaits_verdict() && endpoint.has_datagram())
    }

    /// True until a moment after the run has closed the socket.
    pub fn has(&self, socket: SocketId) -> bool {
        self.by_socket.read().contains_key(&socket)
    }

    pub fn is_empty(&self) -> bool {
        self.by_socket.read().is_empty()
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
