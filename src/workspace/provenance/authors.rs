//! Who wrote a file last: the run, or somebody else.
//!
//! Guard notes a file's stamp when the run has finished with it. Another stamp at the next look
//! means another author. An inode number alone proves nothing, since it can be used again.

use std::fs::File;
use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxBuildHasher;

use super::state::{Author, Finished, PAUSE, State};
use super::writing::Writing;
use super::{FileAt, Stamp};
use crate::debug::OrLog;
use crate::request::FileId;
use crate::sys::watch::DeferredClose;

/// Each file that is being written costs guard a descriptor.
const MOST_OPEN: usize = 2048;
/// With this many files due, whoever adds one looks at one.
const MOST_DUE: usize = 128;
/// How often a file is looked at for which no event can be expected.
const RECHECK_MS: u8 = 20;

#[derive(Default)]
pub struct Authors {
    state: Mutex<State>,
}

impl std::fmt::Debug for Authors {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Authors")
    }
}

impl Authors {
    /// `observer` is called with the state locked.
    pub fn observe(&self, observer: impl Fn(&Finished) + Send + Sync + 'static) {
        self.state.lock().observer = Some(Box::new(observer));
    }

    /// The state, with every close so far taken into account.
    pub fn settled(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let all: Vec<_> = state.writing.keys().copied().collect();
        all.into_iter().for_each(|id| state.settle(id, true));
        state
    }

    /// Who wrote the file `id` at `location` last.
    pub fn of(&self, id: FileId, location: FileAt) -> Author {
        let mut state = self.state.lock();
        state.settle(id, true);
        state.find(id, location).0
    }

    /// The same, for a file that the run is about to change, with its stamp if that had to be taken.
    /// [`Self::leave`] must follow.
    pub fn enter(
        &self,
        id: FileId,
        location: FileAt,
        is_open_call: bool,
    ) -> (Author, Option<Stamp>) {
        let mut state = self.state.lock();
        // Without a watch, a look can tell nothing of other authors. It would only set a watch on
        // each file whose mode or times an unpacking sets. An open needs it, to count the writers.
        if is_open_call || state.is_watched(id) {
            // The observer hears of the file after the change anyway.
            state.settle(id, false);
        }
        let found = state.find(id, location);
        *state.in_call.entry(id).or_default() += 1;
        found
    }

    pub fn leave(&self, id: FileId) {
        let mut state = self.state.lock();
        if state.is_watched(id) {
            state.read_events();
        }
        if state.writing.contains_key(&id) {
            state.make_due(id);
        }
        match state.in_call.get_mut(&id) {
            Some(calls @ 2..) => *calls -= 1,
            _ => _ = state.in_call.remove(&id),
        }
    }

    /// The run has changed `file`, and not by opening it.
    pub fn changed(&self, file: &File) {
        // Two calls can change one file by different names, and the later stamp must be noted last.
        let mut state = self.state.lock();
        let Ok(stamp) = Stamp::of(FileAt::Object(file.as_fd())) else {
            return;
        };
        state.pace.count();
        if !state.writing.contains_key(&stamp.id) {
            state.finish(file, None, stamp, false, true);
        }
    }

    /// The run has opened `file` for writing, and has not got the descriptor yet. A file that is
    /// not `precious` is watched only if it stays open for a while.
    pub fn opened(self: &Arc<Self>, file: File, path: Option<&Path>, precious: bool) {
        let Ok(stamp) = Stamp::of(FileAt::Object(file.as_fd())) else {
            return;
        };
        let mut state = self.state.lock();
        state.pace.count();
        if let Some(writing) = state.writing.get_mut(&stamp.id) {
            return writing.opened_again();
        }
        if state.waker.is_none() {
            state.waker = self.start().or_log();
        }
        if state.writing.len() >= MOST_OPEN || state.waker.is_none() || !stamp.has_content() {
            return state.finish(&file, None, stamp, false, true);
        }
        let path = path.map(|path| (path.to_owned(), state.moves));
        state.writing.insert(stamp.id, Writing::new(file, path));
        if precious && (stamp.size > 0 || !state.pace.is_burst()) {
            state.watch(stamp.id);
        }
        state.make_due(stamp.id);
        if state.due.len() > MOST_DUE {
            state.look_at_next();
        }
    }

    /// The run is about to open a file once more that it is writing, as by `/dev/stderr`.
    pub fn reopening(&self, id: FileId) {
        if let Some(writing) = self.state.lock().writing.get_mut(&id) {
            writing.opened_again();
        }
    }

    /// Whatever is written to `file` from now until [`Self::end_delegation`] is the run's work.
    pub fn begin_delegation(&self, file: FileId) {
        if let Some(writing) = self.state.lock().writing.get_mut(&file) {
            writing.is_delegated = true;
        }
    }

    pub fn end_delegation(&self, file: FileId) {
        let mut state = self.state.lock();
        state.read_events();
        if let Some(writing) = state.writing.get_mut(&file) {
            writing.end_delegation();
        }
        state.settle(file, true);
    }

    /// The run is about to move or remove a name.
    pub fn will_move(&self) {
        self.state.lock().moves += 1;
    }

    /// The file's last name is gone.
    pub fn forget(&self, id: FileId) {
        let mut state = self.state.lock();
        state.stop_writing(id);
        state.left.remove(&FxBuildHasher.hash_one(id));
    }

    /// While a rewind goes on, what happens to the run's open files does not make them shared.
    pub fn set_rewinding(&self, is_rewinding: bool) {
        let mut state = self.state.lock();
        state.read_events();
        state.is_rewinding = is_rewinding;
        state.moves += 1;
    }

    /// Ends the thread, once the run is over.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopped = true;
        state.deferred_close = state
            .events
            .get()
            .and_then(|events| DeferredClose::of(events).or_log());
        state.wake();
    }

    fn start(self: &Arc<Self>) -> std::io::Result<Arc<EventFd>> {
        let waker = Arc::new(EventFd::from_flags(
            EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
        )?);
        let authors = self.clone();
        let own = waker.clone();
        std::thread::Builder::new()
            .name("guard-authors".into())
            .spawn(move || authors.serve(&own))?;
        Ok(waker)
    }

    fn serve(&self, waker: &EventFd) {
        let mut state = self.state.lock();
        let events = state.events.clone();
        while !state.is_stopped {
            state.pace.count();
            if state.pace.is_burst() {
                MutexGuard::unlocked(&mut state, || std::thread::sleep(PAUSE));
            }
            state.read_events();
            let unclear = std::mem::take(&mut state.unclear);
            state.due.extend(unclear);
            for _ in 0..state.due.len() {
                state.look_at_next();
                MutexGuard::bump(&mut state);
            }
            if !state.due.is_empty() || state.is_stopped {
                continue;
            }
            let timeout = match state.unclear.is_empty() {
                true => PollTimeout::NONE,
                false => RECHECK_MS.into(),
            };
            state.is_asleep = true;
            MutexGuard::unlocked(&mut state, || {
                let sources = events
                    .get()
                    .map(AsFd::as_fd)
                    .into_iter()
                    .chain([waker.as_fd()]);
                let mut sources: Vec<_> = sources
                    .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                    .collect();
                poll(&mut sources, timeout).or_log();
                if sources
                    .last()
                    .is_some_and(|waker| waker.any() == Some(true))
                {
                    waker.read().or_log();
                }
            });
            state.is_asleep = false;
        }
    }
}
