//! The thread that looks after sockets between calls, and the workers that serve detours. It starts when the first
//! socket needs it, and sleeps while none does.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::redirect::Endpoint;
use crate::supervisor::net::Network;
use crate::supervisor::net::sockets::flows::Flows;
use crate::supervisor::net::sockets::socket::SocketId;
use crate::sys::backoff::wait_until;

/// How soon guard notices that a socket was closed: right after a new one was made, and at the latest.
const SOONEST: Duration = Duration::from_millis(5);
const LATEST: Duration = Duration::from_millis(100);
const THOROUGH: Duration = Duration::from_secs(1);
/// Each lookup and each connection through a proxy has a worker. Past this, queries wait and connects fail.
const MOST_WORKERS: usize = 1024;
/// How long the end of a run waits for verdicts on the last datagrams.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Monitor {
    thread: OnceLock<Option<Thread>>,
    endpoints: OnceLock<nix::Result<Epoll>>,
    workers: AtomicUsize,
    /// Mailboxes whose datagrams wait for a verdict.
    holding: AtomicUsize,
    has_news: AtomicBool,
    stopped: AtomicBool,
}

impl Monitor {
    pub fn wake(&self, network: &Arc<Network>) -> nix::Result<()> {
        let network = network.clone();
        let start = || {
            thread::Builder::new()
                .spawn(move || attend(&network))
                .ok()
                .map(|it| it.thread().clone())
        };
        self.has_news.store(true, SeqCst);
        self.thread
            .get_or_init(start)
            .as_ref()
            .map(Thread::unpark)
            .ok_or(Errno::ENOMEM)
    }

    pub fn spawn(
        &self,
        network: &Arc<Network>,
        work: impl FnOnce(&Network) + Send + 'static,
    ) -> nix::Result<()> {
        struct Worker(Arc<Network>);
        impl Drop for Worker {
            fn drop(&mut self) {
                self.0.monitor.workers.fetch_sub(1, SeqCst);
            }
        }
        let (others, worker) = (self.workers.fetch_add(1, SeqCst), Worker(network.clone()));
        if others >= MOST_WORKERS {
            return Err(Errno::ENOBUFS);
        }
        thread::Builder::new()
            .spawn(move || work(&{ worker }.0))
            .map(drop)
            .map_err(|_| Errno::ENOBUFS)
    }

    fn epoll(&self) -> nix::Result<&Epoll> {
        self.endpoints
            .get_or_init(|| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))
            .as_ref()
            .map_err(|errno| *errno)
    }

    /// Has a worker serve `endpoint` when a datagram arrives, once.
    pub fn watch(&self, endpoint: &Endpoint) -> nix::Result<()> {
        self.epoll()?.add(&endpoint.socket, event_for(endpoint))
    }

    pub fn watch_again(&self, endpoint: &Endpoint) {
        let _ = self
            .epoll()
            .and_then(|epoll| epoll.modify(&endpoint.socket, &mut event_for(endpoint)));
    }

    /// Has the endpoints served that get a datagram within `timeout`.
    fn deliver(&self, network: &Arc<Network>, timeout: Duration) {
        let (mut events, timeout) = (
            [EpollEvent::empty(); 64],
            timeout.try_into().unwrap_or(EpollTimeout::ZERO),
        );
        let count = self
            .epoll()
            .and_then(|epoll| epoll.wait(&mut events, timeout))
            .unwrap_or(0);
        let find = |event: &EpollEvent| {
            network
                .flows
                .endpoint(SocketId(event.data() >> 16), event.data() as u16)
        };
        for endpoint in events[..count].iter().filter_map(find) {
            let (served, weight) = (endpoint.clone(), usize::from(endpoint.awaits_verdict()));
            self.holding.fetch_add(weight, SeqCst);
            let serve = move |network: &Network| {
                served.serve(network);
                network.monitor.holding.fetch_sub(weight, SeqCst);
            };
            if self.spawn(network, serve).is_err() {
                self.holding.fetch_sub(weight, SeqCst);
                thread::sleep(SOONEST);
                self.watch_again(&endpoint);
            }
        }
    }

    /// A program may have sent a datagram just before it ended, and the records should say what became of it.
    pub fn stop(&self, flows: &Flows) {
        let is_settled = || self.holding.load(SeqCst) == 0;
        wait_until(PATIENCE, || !flows.has_unjudged_datagram() && is_settled());
        // This withdraws the questions that still wait.
        self.stopped.store(true, SeqCst);
        wait_until(PATIENCE, is_settled);
        self.thread
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }
}

/// Inode numbers of sockets have 32 bits.
fn event_for(endpoint: &Endpoint) -> EpollEvent {
    let port = endpoint
        .socket
        .local_addr()
        .map_or(0, |address| address.port());
    EpollEvent::new(
        EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT,
        endpoint.origin.socket.0 << 16 | u64::from(port),
    )
}

fn attend(network: &Arc<Network>) {
    let (monitor, mut pause, mut next_look) = (&network.monitor, SOONEST, Instant::now());
    let mut last_thorough = next_look;
    while !monitor.is_stopped() {
        if network.copies.is_empty() && network.flows.is_empty() {
            thread::park();
            next_look = Instant::now() + SOONEST;
        }
        monitor.deliver(
            network,
            next_look.saturating_duration_since(Instant::now()) + Duration::from_millis(1),
        );
        if let start = Instant::now()
            && start >= next_look
        {
            // Every program that looks up a user leaves two Unix sockets, and finding out takes a look at all processes.
            let is_thorough = start.duration_since(last_thorough) > THOROUGH;
            last_thorough = if is_thorough { start } else { last_thorough };
            network.copies.drop_closed(&network.processes, is_thorough);
            network.flows.drop_closed();
            pause = if monitor.has_news.swap(false, SeqCst) {
                SOONEST
            } else {
                LATEST.min(pause * 2)
            };
            // Looking must stay a small part of guard's time, however many sockets there are.
            next_look = Instant::now() + pause.max(start.elapsed() * 10);
        }
    }
}
