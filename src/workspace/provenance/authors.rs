//! Who wrote a file last: the run, or somebody else.
//!
//! Guard notes a file's stamp when the run has finished with it. Another stamp at the next look
//! means another author. An inode number alone proves nothing, since it can be used again.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pace::Pace;
use super::writing::{Progress, Writing};
use super::{FileAt, Stamp, digest};
use crate::debug::OrLog;
use crate::request::FileId;
use crate::sys::procfs;
use crate::sys::watch::DeferredClose;

/// Further files count as somebody else's, which loses nothing.
const MOST_FILES: usize = 4_000_000;
/// Each file that is being written costs guard a descriptor.
const MOST_OPEN: usize = 2048;
/// With this many files due, whoever adds one looks at one.
const MOST_DUE: usize = 128;
/// In a burst, files are looked at in batches with this pause between them.
const PAUSE: Duration = Duration::from_millis(2);
/// How often a file is looked at for which no event can be expected.
const RECHECK_MS: u8 = 20;
/// Up to this size, content stands in for times that are too coarse to tell two writes apart.
const LARGEST_DIGESTED: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Run,
    /// The run has it open for writing.
    RunStillWriting,
    /// The run has it open for writing, and somebody else has written it meanwhile.
    Both,
    /// Somebody else has changed it since the run did.
    Other,
    /// The run has not touched it.
    Unknown,
}

impl Author {
    pub fn is_run(self) -> bool {
        matches!(self, Self::Run | Self::RunStillWriting)
    }
}

/// A file that the run has finished with, for now.
pub struct Finished<'a> {
    pub file: &'a File,
    /// Where the run opened it, unless the run has moved or removed any name since.
    pub path: Option<&'a Path>,
    pub stamp: Stamp,
    /// It may hold somebody else's writes too.
    pub is_shared: bool,
    pub is_in_burst: bool,
}

type Observer = Box<dyn Fn(&Finished) + Send + Sync>;

#[derive(Default)]
pub struct Authors {
    state: Mutex<State>,
}

/// All that is known, with no change to it while it is held.
#[derive(Default)]
pub struct State {
    /// The fingerprint of each file as the run left it, by the hash of its identity.
    left: FxHashMap<u64, u64>,
    writing: FxHashMap<FileId, Writing>,
    watches: FxHashMap<WatchDescriptor, FileId>,
    /// How many of the run's calls are changing each file at this moment.
    in_call: FxHashMap<FileId, u32>,
    /// The files in `writing` that have to be looked at.
    due: VecDeque<FileId>,
    unclear: Vec<FileId>,
    /// Goes up whenever a file may have lost its name.
    moves: u64,
    pace: Pace,
    events: Arc<OnceLock<Inotify>>,
    /// Must be dropped after `events`.
    deferred_close: Option<DeferredClose>,
    waker: Option<Arc<EventFd>>,
    is_asleep: bool,
    is_stopped: bool,
    /// The writer beside the run is guard itself, in another process.
    is_rewinding: bool,
    observer: Option<Observer>,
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

impl State {
    /// Who wrote the file at `location` last, which has this `stamp`.
    pub fn author(&self, stamp: &Stamp, location: FileAt) -> Author {
        match (
            self.writing.get(&stamp.id),
            self.left.get(&FxBuildHasher.hash_one(stamp.id)),
        ) {
            (Some(writing), _) if writing.is_shared => Author::Both,
            (Some(_), _) => Author::RunStillWriting,
            _ if self.in_call.contains_key(&stamp.id) => Author::Run,
            (_, None) => Author::Unknown,
            (_, Some(&left)) if left == fingerprint(stamp, location) => Author::Run,
            _ => Author::Other,
        }
    }

    fn find(&self, id: FileId, location: FileAt) -> (Author, Option<Stamp>) {
        let is_known = self.left.contains_key(&FxBuildHasher.hash_one(id))
            || self.writing.contains_key(&id)
            || self.in_call.contains_key(&id);
        match is_known.then(|| Stamp::of(location)) {
            Some(Ok(stamp)) => (self.author(&stamp, location), Some(stamp)),
            _ => (Author::Unknown, None),
        }
    }

    /// The files that the run has open for writing. Who wrote them so far is forgotten.
    pub fn take_over_open_files(&mut self) -> Vec<File> {
        self.writing.values_mut().for_each(Writing::start_afresh);
        let files = self.writing.values();
        files
            .filter_map(|writing| writing.file.try_clone().or_log())
            .collect()
    }

    fn is_watched(&self, id: FileId) -> bool {
        self.writing
            .get(&id)
            .is_some_and(|writing| writing.watch.is_some())
    }

    fn make_due(&mut self, id: FileId) {
        if self.due.back() != Some(&id) {
            self.due.push_back(id);
        }
        self.wake();
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.as_ref().filter(|_| self.is_asleep) {
            waker.write(1).or_log();
            self.is_asleep = false;
        }
    }

    fn watch(&mut self, id: FileId) {
        if self.events.get().is_none()
            && let Some(events) =
                Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).or_log()
        {
            self.events.get_or_init(|| events);
        }
        if let Some(events) = self.events.get()
            && let Some(writing) = self.writing.get_mut(&id)
            && writing.watch.is_none()
        {
            writing.watch = events
                .add_watch(&*procfs::path_to(&writing.file), Writing::EVENTS)
                .or_log();
            self.watches.extend(writing.watch.map(|watch| (watch, id)));
        }
    }

    fn read_events(&mut self) {
        // A file that is written without pause must not keep guard here.
        const MOST_READS: usize = 64;
        for _ in 0..MOST_READS {
            let Some(Ok(events)) = self.events.get().map(Inotify::read_events) else {
                return;
            };
            for event in events {
                if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                    self.due.extend(self.writing.keys());
                } else if let Some(&id) = self.watches.get(&event.wd)
                    && let Some(writing) = self.writing.get_mut(&id)
                {
                    if !self.is_rewinding {
                        writing.note(event.mask, self.in_call.contains_key(&id));
                    }
                    if event.mask.contains(AddWatchFlags::IN_CLOSE_WRITE) {
                        self.make_due(id);
                    }
                }
            }
        }
    }

    fn look_at_next(&mut self) {
        if let Some(id) = self.due.pop_front() {
            self.look_at(id, true);
        }
    }

    /// Like `look_at`, for when an answer is needed. A doubt lasts only for a moment.
    fn settle(&mut self, id: FileId, tell: bool) {
        self.look_at(id, tell);
        while self.writing.get(&id).is_some_and(Writing::is_in_doubt)
            && !self.in_call.contains_key(&id)
        {
            std::thread::sleep(PAUSE);
            self.look_at(id, tell);
        }
    }

    /// Notes the file's stamp, if the run has finished writing it.
    fn look_at(&mut self, id: FileId, tell: bool) {
        let Some(was_watched) = self.writing.get(&id).map(|writing| writing.watch.is_some()) else {
            return;
        };
        if self.in_call.contains_key(&id) {
            return;
        }
        if was_watched {
            self.read_events();
        }
        let Some(writing) = self.writing.get_mut(&id) else {
            return;
        };
        let mut progress = Some(writing.progress());
        if progress != Some(Progress::Finished) && !was_watched {
            // The close may come before the watch is set, so the file is asked once more.
            self.watch(id);
            progress = self.writing.get_mut(&id).map(Writing::progress);
        }
        match progress {
            Some(Progress::Finished) => {}
            Some(Progress::Unclear) if !self.unclear.contains(&id) => {
                self.unclear.push(id);
                return self.wake();
            }
            _ => return,
        }
        // The stamp is taken before the last events are read, so that it can hold no write of which
        // they do not tell.
        let Some(writing) = self.writing.get(&id) else {
            return;
        };
        let stamp = Stamp::of(FileAt::Object(writing.file.as_fd()));
        let may_hide_a_writer = writing.may_hide_a_writer();
        if was_watched {
            self.read_events();
        }
        if let (Some(writing), Ok(stamp)) = (self.stop_writing(id), stamp) {
            let is_shared =
                writing.is_shared || may_hide_a_writer && writing.has_unexplained_opens();
            let path = writing.path_unless_moved(self.moves);
            self.finish(&writing.file, path, stamp, is_shared, tell);
        }
    }

    fn stop_writing(&mut self, id: FileId) -> Option<Writing> {
        let writing = self.writing.remove(&id)?;
        if let Some((watch, events)) = writing.watch.zip(self.events.get()) {
            self.watches.remove(&watch);
            events.rm_watch(watch).or_log();
        }
        Some(writing)
    }

    fn finish(
        &mut self,
        file: &File,
        path: Option<&Path>,
        stamp: Stamp,
        is_shared: bool,
        tell: bool,
    ) {
        if self.left.len() < MOST_FILES {
            let left = match is_shared {
                true => 0,
                false => fingerprint(&stamp, FileAt::Object(file.as_fd())),
            };
            self.left.insert(FxBuildHasher.hash_one(stamp.id), left);
        }
        if let Some(observer) = self.observer.as_ref().filter(|_| tell || is_shared) {
            observer(&Finished {
                file,
                path,
                stamp,
                is_shared,
                is_in_burst: self.pace.is_burst(),
            });
        }
    }
}

/// Differs after any change to a file. The times of a pipe or a socket change with mere use.
fn fingerprint(stamp: &Stamp, location: FileAt) -> u64 {
    if !stamp.has_content() {
        return stamp.kind().into();
    }
    let is_coarse = stamp.id.born == 0 || stamp.changed % 1_000_000 == 0;
    let content = (is_coarse && stamp.size <= LARGEST_DIGESTED && stamp.kind() == libc::S_IFREG)
        .then(|| digest(&location.read().ok()?).ok());
    FxBuildHasher.hash_one((
        stamp.mode,
        stamp.size,
        stamp.modified,
        stamp.changed,
        content,
    ))
}
