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
use rustc_hash::FxHashMap;

use super::{Holder, Kind, Liveness, Socket, SocketId, threads};
use crate::debug::OrLog;
use crate::supervisor::call::Call;
use crate::supervisor::features::Features;
use crate::supervisor::serve::{Error, Result};
use crate::supervisor::trace::Hold;
use crate::sys::ids::Tid;
use crate::sys::notify::CallId;
use crate::sys::process;
use crate::sys::procfs::Fields;

/// Listing the unconfined sockets takes longer than a send.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub struct PassThrough {
    features: Features,
    unconfined: Liveness,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When guard last knew of an unconfined socket, unless it has seen since that none is left.
    was_unconfined: Option<Instant>,
    /// The calls that were let through, and that the kernel may not have begun yet.
    let_through: FxHashMap<Tid, CallId>,
}

impl State {
    /// This happens under the lock, since a thread that still waits for its answer would look as if
    /// it had begun.
    fn resume(&mut self, call: &Call) {
        self.let_through
            .insert(call.caller.tid, call.pending.notification.id);
        call.pending.resume().or_log();
    }
}

impl PassThrough {
    pub fn new(features: Features) -> Self {
        Self {
            features,
            unconfined: Liveness::default(),
            state: Mutex::default(),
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
    pub fn note_new(&self, call: &Call, socket: &Socket) -> Result<()> {
        if !self.is_unconfined(socket.kind) {
            return Ok(());
        }

        // 1. From here on, no further call is let through.
        let mut state = self.state.lock();
        self.unconfined.watch(socket)?;
        state.was_unconfined = Some(Instant::now());
        let earlier = state.let_through.clone();
        drop(state);
        // 2. A thread that was let through earlier may not have run since. Its call would find the
        //    new socket, if another thread put that behind its descriptor. So the run gets the
        //    socket only once the kernel has begun each of those calls.
        for (thread, id) in earlier {
            if thread != call.caller.tid && !self.wait_until_begun(call, thread, id) {
                let reason = "another thread of the run is stuck at the start of a send";
                return Err(Error::unsupported(reason, Errno::ENOBUFS));
            }
        }
        Ok(())
    }

    /// A thread that makes a call is done with its last one.
    pub fn note_call(&self, call: &Call) {
        let mut state = self.state.lock();
        if state.let_through.contains_key(&call.caller.tid) && call.pending.is_waiting() {
            state.let_through.remove(&call.caller.tid);
        }
    }

    fn wait_until_begun(&self, call: &Call, thread: Tid, id: CallId) -> bool {
        let is_past = || self.state.lock().let_through.get(&thread) != Some(&id);
        let has_begun = threads::wait_until_begun(call, thread, is_past);
        let mut state = self.state.lock();
        if has_begun && state.let_through.get(&thread) == Some(&id) {
            state.let_through.remove(&thread);
        }
        has_begun
    }

    /// Lets the kernel carry a send out while its descriptor is sure to be the socket `expected`.
    /// False if the caller's other threads cannot be stopped.
    pub fn try_send_alone(&self, call: &Call, expected: SocketId, flags: i32) -> Result<bool> {
        let (thread, fd) = (call.caller.tid, call.int(0));
        call.pending.will_block();
        // 1. Stop the other threads, so that none can put another socket behind the descriptor.
        let Some(_others) = threads::stop_others(call) else {
            return Ok(false);
        };
        // 2. Check that none has done so already.
        let file_flags = Fields::of_descriptor(thread, fd)?.number("flags", 8)? as i32;
        if (Holder { thread, fd }).socket() != Some(expected) {
            return Err(Errno::EBADF.into());
        }
        // 3. Let the call through. One that cannot block is stopped as it returns, which is quick
        //    to see.
        let returns_at_once = flags & libc::MSG_DONTWAIT != 0 || file_flags & libc::O_NONBLOCK != 0;
        let own = call
            .pending
            .server
            .tracer
            .hold(thread)
            .filter(|_| returns_at_once);
        call.pending.check_alive()?;
        self.state.lock().resume(call);
        own.iter().for_each(Hold::interrupt);
        // 4. The others go on once the kernel has looked the descriptor up. The call cannot be
        //    taken back, so without proof of that they must never run again.
        if !self.wait_until_begun(call, thread, call.pending.notification.id) {
            let text = format!(
                "ended a process whose send had not begun after {:?}",
                threads::PATIENCE
            );
            call.door.warn("egress.send-stuck", &text);
            process::kill(call.caller.process(), libc::SIGKILL).or_log();
        }
        Ok(true)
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
        state.resume(call);
        true
    }

    /// The same for a connect. The newest Landlock lets that reach nothing but a Unix socket that
    /// the run has made. One that guard made for the run counts as an outsider's.
    pub fn try_connect(&self, call: &Call) -> bool {
        self.features.landlock.stops_udp() && self.features.pidfd_getfd && self.try_send(call)
    }
}
