//! When the kernel may carry out a send or a connect by itself.
//!
//! After guard has looked, another thread can change the address in memory or put another socket behind the
//! descriptor. That is harmless unless the run has a *loose* socket: a datagram socket that Landlock does not keep
//! from sending to an address. Guard makes those itself, so it knows whether one exists.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::socket::{Kind, Socket};
use super::witness::Witness;
use crate::supervisor::Abilities;
use crate::supervisor::call::Call;
use crate::sys::landlock::Landlock;

pub struct Fence {
    landlock: Landlock,
    loose: Witness,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A loose socket was made, and guard has not yet seen that none is left.
    may_be_loose: bool,
    /// Threads whose call was let through while there was none. The kernel may not have begun that call yet.
    let_through: FxHashSet<u32>,
}

impl Fence {
    pub fn new(abilities: &Abilities) -> Self {
        Self { landlock: abilities.landlock, loose: Witness::default(), state: Mutex::default() }
    }

    pub fn is_loose(&self, kind: Kind) -> bool {
        match kind {
            Kind::Udp => !self.landlock.stops_udp(),
            Kind::UnixDatagram => !self.landlock.stops_socket_files(),
            kind => kind.takes_addresses(),
        }
    }

    /// Takes note of a socket before the run gets it.
    pub fn note_new(&self, _call: &Call, socket: &Socket) -> nix::Result<()> {
        if !self.is_loose(socket.kind) {
            return Ok(());
        }
        let mut state = self.state.lock();
        self.loose.watch(socket)?;
        state.may_be_loose = true;
        Ok(())
    }

    /// Whether no send that the kernel carries out can reach an address. If so, the call must be let through.
    pub fn confines_send(&self, call: &Call) -> bool {
        let mut state = self.state.lock();
        if state.may_be_loose && !self.loose.alive().is_ok_and(|alive| alive.is_empty()) {
            return false;
        }
        state.may_be_loose = false;
        state.let_through.insert(call.tid());
        true
    }

    /// Whether a connect that the kernel carries out can only reach a Unix socket of the run. Landlock takes a socket
    /// that guard made for an outsider's.
    pub fn confines_connect(&self, call: &Call) -> bool {
        self.landlock.stops_udp() && call.supervisor.abilities.pidfd_getfd && self.confines_send(call)
    }
}
