//! When the kernel may carry out a send or a connect by itself.
//!
//! That is faster, and the receiver learns the true sender. But after guard has looked, another
//! thread can change the address in memory or put another socket behind the descriptor. This is
//! harmless unless the run has an *unconfined* socket: one that takes an address in a send, and
//! that Landlock does not keep from using it. Guard makes those itself, so it knows whether one
//! exists.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::{Kind, Liveness, Socket, threads};
use crate::debug::OrLog;
use crate::supervisor::call::Call;
use crate::supervisor::features::Features;
use crate::sys::ids::Tid;

/// Listing the unconfined sockets takes longer than a send.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub struct PassThrough {
    features: Features,
    unconfined: Liveness,
    state: Mutex<State>,
    /// Threads that were let through before an unconfined socket was made.
    awaited: Mutex<Vec<Tid>>,
}

#[derive(Default)]
struct State {
    /// When guard last knew of an unconfined socket, unless it has seen since that none is left.
    was_unconfined: Option<Instant>,
    /// Threads whose call was let through while there was none.
    let_through: FxHashSet<Tid>,
}

impl PassThrough {
    pub fn new(features: Features) -> Self {
        Self {
            features,
            unconfined: Liveness::default(),
            state: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    pub fn is_unconfined(&self, kind: Kind) -> bool {
        match kind {
            Kind::Udp => !self.features.landlock.stops_udp(),
            Kind::UnixDatagram => !self.features.landlock.stops_socket_files(),
            kind => kind.takes_addresses(),
        }
    }

    /// Takes note of a socket before the run gets it.
    pub fn note_new(&self, call: &Call, socket: &Socket) -> nix::Result<()> {
        if !self.is_unconfined(socket.kind) {
            return Ok(());
        }
        let mut awaited = self.awaited.lock();
        // 1. From here on, no further call is let through.
        let mut state = self.state.lock();
        self.unconfined.watch(socket)?;
        state.was_unconfined = Some(Instant::now());
        awaited.extend(state.let_through.drain());
        drop(state);
        // 2. A thread that was let through earlier may not have run since. Its call would find the
        //    new socket, if another thread put that behind its descriptor. So the run gets the
        //    socket only once the kernel has begun each of those calls.
        while let Some(&thread) = awaited.last() {
            if thread != call.caller.tid && !threads::wait_until_begun(thread) {
                return Err(Errno::ENOBUFS);
            }
            awaited.pop();
        }
        Ok(())
    }

    /// Lets the kernel carry a send out if the run has no unconfined socket, and says whether it
    /// did.
    pub fn try_send(&self, call: &Call) -> bool {
        let mut state = self.state.lock();
        if state
            .was_unconfined
            .is_some_and(|when| when.elapsed() > LOOK_AGAIN)
        {
            let are_gone = self.unconfined.alive().is_ok_and(|alive| alive.is_empty());
            state.was_unconfined = (!are_gone).then(Instant::now);
        }
        if state.was_unconfined.is_some() {
            return false;
        }
        state.let_through.insert(call.caller.tid);
        // Under the lock, since a thread that still waits for its answer would look as if it had
        // begun.
        call.pending.resume().or_log();
        true
    }

    /// The same for a connect. The newest Landlock lets that reach nothing but a Unix socket that
    /// the run has made. One that guard made for the run counts as an outsider's.
    pub fn try_connect(&self, call: &Call) -> bool {
        self.features.landlock.stops_udp() && self.features.pidfd_getfd && self.try_send(call)
    }
}
