//! What guard knows about the run's sockets. Nothing in it is opened, read or started before a
//! socket needs it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::dns::{DNS_PORT, HostNames};
use super::isolation::Isolation;
use super::proxies::Proxies;
use super::sockets::{Copies, Flows, Handling, Kind, Owners, PassThrough, Socket};
use super::workers::Workers;
use crate::session::Session;
use crate::supervisor::features::Features;
use crate::supervisor::process::Processes;
use crate::sys::backoff::wait_until;
use crate::wire::egress::Open;

/// How long the end of a run waits for verdicts on the last datagrams.
const LAST_DATAGRAMS: Duration = Duration::from_millis(500);
/// And for servers to take what relayed connections have sent, as the kernel would deliver it.
const LAST_UPLOADS: Duration = Duration::from_secs(30);

pub struct Network {
    pub(super) session: Arc<Session>,
    pub(super) processes: Arc<Processes>,
    pub(super) features: Features,
    pub(super) copies: Copies,
    pub(super) pass_through: PassThrough,
    pub(super) flows: Flows,
    pub(super) owners: Owners,
    pub(super) isolation: Isolation,
    pub(super) names: HostNames,
    pub(super) proxies: Proxies,
    pub(super) relayed: Open,
    /// Each kind of work has threads of its own, so that a flood of one leaves the others alone.
    pub(super) lookups: Workers,
    pub(super) first_datagrams: Workers,
    pub(super) connections: Workers,
    /// The thread of `routing/monitor.rs`, and whether it has a new socket to look after.
    pub(super) monitor: Mutex<Option<Thread>>,
    pub(super) has_new_socket: AtomicBool,
    is_stopped: AtomicBool,
}

impl Network {
    pub fn new(session: Arc<Session>, processes: Arc<Processes>, features: Features) -> Self {
        Self {
            session,
            processes,
            features,
            copies: Copies::default(),
            pass_through: PassThrough::new(features),
            flows: Flows::default(),
            owners: Owners::default(),
            isolation: Isolation::default(),
            names: HostNames::default(),
            proxies: Proxies::default(),
            relayed: Open::default(),
            lookups: Workers::default(),
            first_datagrams: Workers::default(),
            connections: Workers::default(),
            monitor: Mutex::default(),
            has_new_socket: false.into(),
            is_stopped: false.into(),
        }
    }

    /// Every process of the run has ended. One may have sent a datagram just before, and the
    /// records should say what became of it.
    pub fn stop(&self) {
        wait_until(LAST_DATAGRAMS, || {
            !self.flows.has_unjudged_datagram() && self.first_datagrams.are_idle()
        });
        // This withdraws the questions that still wait.
        self.is_stopped.store(true, SeqCst);
        wait_until(LAST_DATAGRAMS, || self.first_datagrams.are_idle());
        self.flows.end_leases();
        wait_until(LAST_UPLOADS, || self.relayed.is_none());
        self.monitor.lock().iter().for_each(Thread::unpark);
    }

    /// Whether what `socket` sends to `target` must pass through guard. Being allowed to reach a
    /// resolver or a proxy is not being allowed to reach every name.
    pub(super) fn handling_of(&self, socket: &Socket, target: SocketAddr) -> Option<Handling> {
        match socket.kind {
            Kind::Tcp | Kind::Udp if target.port() == DNS_PORT => Some(Handling::Resolve(target)),
            Kind::Tcp if self.proxies.is_at(target, &self.names) => Some(Handling::Proxy(target)),
            _ => None,
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }
}
