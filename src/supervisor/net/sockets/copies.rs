//! Where `pidfd_getfd` is refused, guard makes the run's sockets and keeps a copy for as long as it may have to act on
//! one. A copy would keep a closed socket alive, so those that no process holds any more are dropped.

use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::holders::{Holder, holders};
use super::socket::{Kind, Socket, SocketId};
use crate::supervisor::process::Processes;
use crate::sys::ids::Tid;

/// How long a socket that was sent to another process may be held by nobody.
const LONGEST_FLIGHT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Copies(Mutex<FxHashMap<SocketId, Copy>>);

struct Copy {
    fd: Arc<OwnedFd>,
    /// Where it was last seen. `None` while it is being handed to its first holder.
    holder: Option<Holder>,
    sent: Option<Instant>,
    /// A closed socket of this kind holds no port and gets no events, so nobody notices that it lives on.
    can_wait: bool,
}

impl Copies {
    pub fn keep(&self, socket: &Socket, fd: Arc<OwnedFd>) {
        let can_wait = socket.kind == Kind::UnixStream;
        self.0.lock().insert(
            socket.id(),
            Copy {
                fd,
                holder: None,
                sent: None,
                can_wait,
            },
        );
    }

    /// The copy of a socket that `thread` holds as `fd`.
    pub fn get(&self, id: SocketId, thread: Tid, fd: RawFd) -> Option<Arc<OwnedFd>> {
        let mut copies = self.0.lock();
        let copy = copies.get_mut(&id)?;
        copy.holder = Some(Holder { thread, fd });
        Some(copy.fd.clone())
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

    /// Drops the copies of sockets that the run has closed: `all` of them, or those that cannot wait.
    pub fn drop_closed(&self, processes: &Processes, all: bool) {
        let last_seen = |(&id, copy): (&SocketId, &Copy)| {
            Some((id, copy.holder.filter(|_| all || !copy.can_wait)?))
        };
        let seen: Vec<_> = self.0.lock().iter().filter_map(last_seen).collect();
        let mut missing: Vec<_> = seen
            .into_iter()
            .filter(|&(id, holder)| holder.socket() != Some(id))
            .collect();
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
