//! The callers' umasks. Only `/proc/TID/status` shows one, and reading that costs as much as making
//! the file that it is needed for. So each is remembered until any thread of the run sets its own:
//! guard does not follow which threads share a umask.

use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::supervisor::serve::Result;
use crate::supervisor::trace::{Serial, Tracer};
use crate::sys::ids::Tid;
use crate::sys::procfs::Fields;

/// Threads that have ended are forgotten when this many are known.
const MOST_THREADS: usize = 1024;

#[derive(Default)]
pub struct Umasks(Mutex<State>);

#[derive(Default)]
struct State {
    known: FxHashMap<Serial, u32>,
    /// The `umask` calls that guard has let through, and not yet seen to take effect.
    under_way: FxHashMap<Tid, u32>,
}

impl Umasks {
    /// The kernel is about to give `tid` this `mask`.
    pub fn will_set(&self, tid: Tid, mask: u32) {
        let mut state = self.0.lock();
        state.known.clear();
        if state.under_way.len() >= MOST_THREADS {
            state.drop_finished(tid);
        }
        state.under_way.insert(tid, mask & 0o777);
    }

    /// The umask of `tid`, which waits in a call. `read` must look at `/proc` anew.
    pub fn of(&self, tid: Tid, tracer: &Tracer, read: impl FnOnce() -> Result<u32>) -> Result<u32> {
        let Some(thread) = tracer.serial_of(tid) else {
            return read();
        };
        // The lock keeps a new `umask` call from coming between the reading and its note.
        let mut state = self.0.lock();
        if let Some(mask) = state.known.get(&thread) {
            return Ok(*mask);
        }
        state.drop_finished(tid);
        let mask = read()?;
        if state.known.len() >= MOST_THREADS {
            state.known.clear();
        }
        if state.under_way.is_empty() {
            state.known.insert(thread, mask);
        }
        Ok(mask)
    }
}

impl State {
    /// `caller` waits in another call, so its own is over. So is one whose thread has ended, or has
    /// the new mask.
    fn drop_finished(&mut self, caller: Tid) {
        self.under_way.retain(|&tid, &mut mask| {
            tid != caller
                && match Fields::status(tid) {
                    Ok(status) => in_status(&status).is_ok_and(|now| now != mask),
                    Err(errno) => !matches!(errno, Errno::ENOENT | Errno::ESRCH),
                }
        });
    }
}

pub fn in_status(status: &Fields) -> nix::Result<u32> {
    Ok(status.number("Umask", 8)? as u32)
}
