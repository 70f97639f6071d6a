//! What is known of each file's authors, and how a look at a file adds to that.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::sys::eventfd::EventFd;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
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
/// In a burst, files are looked at in batches with this pause between them.
pub(super) const PAUSE: Duration = Duration::from_millis(2);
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

pub(super) type Observer = Box<dyn Fn(&Finished) + Send + Sync>;

/// All that is known, with no change to it while it is held.
#[derive(Default)]
pub struct State {
    /// The fingerprint of each file as the run left it, by the hash of its identity.
    pub(super) left: FxHashMap<u64, u64>,
    pub(super) writing: FxHashMap<FileId, Writing>,
    watches: FxHashMap<WatchDescriptor, FileId>,
    /// How many of the run's calls are changing each file at this moment.
    pub(super) in_call: FxHashMap<FileId, u32>,
    /// The files in `writing` that have to be looked at.
    pub(super) due: VecDeque<FileId>,
    pub(super) unclear: Vec<FileId>,
    /// Goes up whenever a file may have lost its name.
    pub(super) moves: u64,
    pub(super) pace: Pace,
    pub(super) events: Arc<OnceLock<Inotify>>,
    /// Must be dropped after `events`.
    pub(super) deferred_close: Option<DeferredClose>,
    pub(super) waker: Option<Arc<EventFd>>,
    pub(super) is_asleep: bool,
    pub(super) is_stopped: bool,
    /// The writer beside the run is guard itself, in another process.
    pub(super) is_rewinding: bool,
    pub(super) observer: Option<Observer>,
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

    pub(super) fn find(&self, id: FileId, location: FileAt) -> (Author, Option<Stamp>) {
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

    pub(super) fn is_watched(&self, id: FileId) -> bool {
        self.writing
            .get(&id)
            .is_some_and(|writing| writing.watch.is_some())
    }

    pub(super) fn make_due(&mut self, id: FileId) {
        if self.due.back() != Some(&id) {
            self.due.push_back(id);
        }
        self.wake();
    }

    pub(super) fn wake(&mut self) {
        if let Some(waker) = self.waker.as_ref().filter(|_| self.is_asleep) {
            waker.write(1).or_log();
            self.is_asleep = false;
        }
    }

    pub(super) fn watch(&mut self, id: FileId) {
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

    pub(super) fn read_events(&mut self) {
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

    pub(super) fn look_at_next(&mut self) {
        if let Some(id) = self.due.pop_front() {
            self.look_at(id, true);
        }
    }

    /// Like `look_at`, for when an answer is needed. A doubt lasts only for a moment.
    pub(super) fn settle(&mut self, id: FileId, tell: bool) {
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

    pub(super) fn stop_writing(&mut self, id: FileId) -> Option<Writing> {
        let writing = self.writing.remove(&id)?;
        if let Some((watch, events)) = writing.watch.zip(self.events.get()) {
            self.watches.remove(&watch);
            events.rm_watch(watch).or_log();
        }
        Some(writing)
    }

    pub(super) fn finish(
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
