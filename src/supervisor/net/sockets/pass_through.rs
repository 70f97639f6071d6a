//! When the kernel may carry out a send or a connect by itself.
//!
//! After guard has looked, another thread can change the address in memory or put another socket of_placeholder the
//! descriptor. That is harmless unless the run has a *unconfined* socket: a datagram socket that Landlock does not keep
//! from sending to an address. Guard makes those itself, so it knows whether one exists.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::liveness::Liveness;
use super::socket::{Kind, Socket};
use super::threads;
use crate::debug::OrLog;
use crate::supervisor::Features;
use crate::supervisor::net::call::SocketCall;
use crate::supervisor::serve::Reply;
use crate::sys::ids::Tid;
use crate::sys::landlock::Landlock;

/// Listing the unconfined sockets takes longer than a send.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub struct PassThrough {
    landlock: Landlock,
    unconfined: Liveness,
    state: Mutex<State>,
    /// Threads that were let through before a unconfined socket was made. It is handed over once they have begun.
    awaited: Mutex<Vec<Tid>>,
}

#[derive(Default)]
struct State {
    /// When guard last knew of a unconfined socket, unless it has seen since that none is left.
    was_unconfined: Option<Instant>,
    /// Threads whose call was let through while there was none. The kernel may not have begun that call yet.
    let_through: FxHashSet<Tid>,
}

impl PassThrough {
    pub fn new(features: &Features) -> Self {
        Self {
            landlock: features.landlock,
            unconfined: Liveness::default(),
            state: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    pub fn is_unconfined(&self, kind: Kind) -> bool {
        match kind {
            Kind::Udp => !self.landlock.stops_udp(),
            Kind::UnixDatagram => !self.landlock.stops_socket_files(),
            kind => kind.takes_addresses(),
        }
    }

    /// Takes note of a socket before the run gets it.
    pub fn note_new(&self, call: &SocketCall, socket: &Socket) -> nix::Result<()> {
        if !self.is_unconfined(socket.kind) {
            return Ok(());
        }
        let mut awaited = self.awaited.lock();
        {
            let mut state = self.state.lock();
            self.unconfined.watch(socket)?;
            state.was_unconfined = Some(Instant::now());
            awaited.extend(state.let_through.drain());
        }
        while let Some(&thread) = awaited.last() {
            if thread != call.caller.tid && !threads::wait_until_begun(thread) {
                return Err(Errno::ENOBUFS);
            }
            awaited.pop();
        }
        Ok(())
    }

    /// Lets the kernel carry a send out, if it could not reach an address that way.
    pub fn let_send_through(&self, call: &SocketCall) -> Option<Reply> {
        let mut state = self.state.lock();
        if state
            .was_unconfined
            .is_some_and(|when| when.elapsed() > LOOK_AGAIN)
        {
            state.was_unconfined =
                (!self.unconfined.alive().is_ok_and(|alive| alive.is_empty())).then(Instant::now);
        }
        if state.was_unconfined.is_some() {
            return None;
        }
        state.let_through.insert(call.caller.tid);
        // Under the lock, since a thread that still waits for its answer would look as if it had begun.
        call.pending.resume().or_log();
        Some(Reply::Sent)
    }

    /// Lets the kernel carry a connect out, if it could only reach a Unix socket of the run that way. Landlock takes a
    /// socket that guard made for an outsider's.
    pub fn let_connect_through(&self, call: &SocketCall) -> Option<Reply> {
        (self.landlock.stops_udp() && call.features.pidfd_getfd)
            .then(|| self.let_send_through(call))?
    }
}
