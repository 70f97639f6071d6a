//! Guard's way to the run's sockets where `pidfd_getfd` is refused, as in a default container.
//!
//! 1. Every `socket` call is trapped. Guard makes the socket, keeps a copy, and hands it over.
//! 2. In a later call, `/proc` shows which socket the descriptor is, and guard acts on its copy.
//! 3. Once a stream connects or listens, guard drops the copy, so that closing it ends the
//!    connection at once.
//! 4. Any other copy would keep a closed socket alive. Guard looks in `/proc` for the processes
//!    that hold each, and drops those that nobody holds.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::holders::holders;
use super::{Holder, Kind, Socket, SocketId};
use crate::supervisor::process::Processes;

/// How long a socket that was sent to another process may be held by nobody.
const LONGEST_FLIGHT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Copies(Mutex<FxHashMap<SocketId, Copy>>);

struct Copy {
    socket: Socket,
    /// Where it was last seen. `None` while it is being handed to its first holder.
    holder: Option<Holder>,
    sent: Option<Instant>,
}

impl Copies {
    pub fn keep(&self, socket: &Socket) {
        let copy = Copy {
            socket: socket.clone(),
            holder: None,
            sent: None,
        };
        self.0.lock().insert(socket.id(), copy);
    }

    /// The copy of a socket that has just been seen at `holder`.
    pub fn get(&self, id: SocketId, holder: Holder) -> Option<Socket> {
        let mut copies = self.0.lock();
        let copy = copies.get_mut(&id)?;
        copy.holder = Some(holder);
        Some(copy.socket.clone())
    }

    /// The socket is on its way to another process.
    pub fn note_sent(&self, id: SocketId) {
        self.0
            .lock()
            .entry(id)
            .and_modify(|copy| copy.sent = Some(Instant::now()));
    }

    pub fn release(&self, id: SocketId) {
        let _closed_outside_the_lock = self.0.lock().remove(&id);
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Drops the copies of sockets that the run has closed: `all` of them, or all but Unix streams.
    /// Those hold no port, so nobody notices that they live on.
    pub fn drop_closed(&self, processes: &Processes, all: bool) {
        let mut missing: Vec<_> = self
            .0
            .lock()
            .iter()
            .filter(|(_, copy)| all || copy.socket.kind != Kind::UnixStream)
            .filter_map(|(&id, copy)| Some((id, copy.holder?)))
            .collect();
        missing.retain(|&(id, holder)| holder.socket() != Some(id));
        // One look can miss a socket that moves, as to a child whose parent closes it.
        for _ in 0..2 {
            if missing.is_empty() {
                return;
            }
            let found = holders(processes);
            missing.retain(|(id, _)| {
                let Some(&holder) = found.get(id) else {
                    return true;
                };
                self.0
                    .lock()
                    .entry(*id)
                    .and_modify(|copy| (copy.holder, copy.sent) = (Some(holder), None));
                false
            });
        }
        let mut copies = self.0.lock();
        for (id, holder) in missing {
            let is_closed = |copy: &Copy| {
                copy.holder == Some(holder)
                    && copy.sent.is_none_or(|sent| sent.elapsed() > LONGEST_FLIGHT)
            };
            if copies.get(&id).is_some_and(is_closed) {
                copies.remove(&id);
            }
        }
    }
}
