//! The thread that looks after sockets between calls. It gives datagrams that were redirected to
//! guard to a worker, and forgets sockets that the run has closed, of which the kernel sends no
//! notice. It starts when the first socket needs it, and sleeps while none does.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::first_datagram;
use crate::debug::OrLog;
use crate::supervisor::net::requester::Requester;
use crate::supervisor::net::sockets::{Endpoint, Handling};
use crate::supervisor::net::{Network, dns, workers};
use crate::supervisor::serve::Result;
use crate::sys::procfs::Summary;

/// How soon guard notices that a socket was closed: right after a new one was made, and at the
/// latest.
const SOONEST: Duration = Duration::from_millis(5);
const LATEST: Duration = Duration::from_millis(100);
/// How often that includes Unix streams. Every program that looks up a user leaves two, and finding
/// out takes a look at all processes.
const THOROUGH: Duration = Duration::from_secs(1);

/// For when there is a new socket to look after.
pub fn wake(network: &Arc<Network>) -> Result<()> {
    network.has_new_socket.store(true, SeqCst);
    let mut monitor = network.monitor.lock();
    if monitor.is_none() {
        let network = network.clone();
        let started = thread::Builder::new().spawn(move || run(&network));
        *monitor = started.or_log().map(|started| started.thread().clone());
    }
    monitor
        .as_ref()
        .map(Thread::unpark)
        .ok_or_else(workers::no_thread)
}

fn run(network: &Arc<Network>) {
    let mut pause = SOONEST;
    let mut next_look = Instant::now();
    let mut next_thorough = next_look + THOROUGH;
    while !network.is_stopped() {
        if network.copies.is_empty() && network.flows.is_empty() {
            thread::park();
            next_look = Instant::now() + SOONEST;
        }
        for endpoint in network.flows.wait_for_datagrams(next_look) {
            start_worker(network, &endpoint);
        }
        let start = Instant::now();
        if start < next_look {
            continue;
        }
        let is_thorough = start > next_thorough;
        if is_thorough {
            next_thorough = start + THOROUGH;
        }
        network.copies.drop_closed(&network.processes, is_thorough);
        network.flows.drop_closed();
        pause = if network.has_new_socket.swap(false, SeqCst) {
            SOONEST
        } else {
            LATEST.min(pause * 2)
        };
        // Looking must stay a small part of guard's time, however many sockets there are.
        next_look = Instant::now() + pause.max(start.elapsed() * 10);
    }
}

fn start_worker(network: &Arc<Network>, endpoint: &Arc<Endpoint>) {
    let workers = if endpoint.is_resolver() {
        &network.lookups
    } else {
        &network.first_datagrams
    };
    let (shared, served) = (network.clone(), endpoint.clone());
    if workers.spawn(move || serve(&shared, &served)).is_err() {
        // The datagram stays in its queue until there is a thread for it.
        thread::sleep(SOONEST);
        network.flows.watch_again(endpoint);
    }
}

fn serve(network: &Network, endpoint: &Endpoint) {
    let handling = *endpoint.handling.lock();
    let Handling::Resolve(server) = handling else {
        first_datagram::settle(network, endpoint, handling);
        return network.flows.watch_again(endpoint);
    };
    let query = endpoint.next();
    // A lookup can take seconds, and the next one must not wait for it.
    network.flows.watch_again(endpoint);
    let pid = endpoint.holder.process();
    let is_alive = || Summary::of(pid).is_ok_and(|process| !process.is_zombie);
    let reply = Requester::outside_call(network, pid, is_alive, |requester| {
        dns::serve_datagram(requester, server, &query?)
    });
    if let Some(reply) = reply {
        endpoint.socket.send(&reply).or_log();
    }
}
