//! Puts what a change would destroy into the store.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::recorder::{Recorder, Snapshot};
use crate::audit::Run;
use crate::debug::OrLog;
use crate::inspect::Place;
use crate::request::{File, FileId, Kind};
use crate::undo::files::{FileAt, LARGEST_MERGED, Opener, Stamp, digest, git};
use crate::undo::format::{Blob, Original, OriginalId, Record, link_name};

/// What a kept file costs beyond its blocks: an inode, a name and its records.
const OVERHEAD: u64 = 512;
/// A larger file that is kept by link is not read for a digest. Its stamp has to do.
const LARGEST_DIGESTED: u64 = 1 << 20;
/// How much of a file is read to see whether it may be a text.
const FIRST_READ: u64 = 8 << 10;

/// A file as it stands before a change.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub file: &'a File,
    pub location: FileAt<'a>,
    pub place: Place,
    /// The run has made it, in a place where that gets no record.
    pub is_unrecorded: bool,
}

pub struct Keeper {
    pub recorder: Mutex<Recorder>,
    /// The bytes in the run's stores.
    used: AtomicU64,
    limit_mb: u64,
    /// False on a full disk, for an undo: what it replaces must not keep its room.
    pub keeps_content: bool,
}

impl Keeper {
    pub fn new(run: &Run, limit_mb: u64) -> Self {
        Self {
            recorder: Mutex::new(Recorder::new(run)),
            used: 0.into(),
            limit_mb,
            keeps_content: true,
        }
    }

    pub fn write(&self, record: &Record) -> io::Result<()> {
        self.recorder.lock().write(record)
    }

    /// Makes sure that the tree knows an existing file. Says which file from before the segment it
    /// is, if any.
    pub fn track(&self, subject: Subject) -> io::Result<Option<OriginalId>> {
        let mut recorder = self.recorder.lock();
        let original = match recorder.track(subject.file, subject.location, subject.is_unrecorded) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            tracked => tracked?,
        };
        if let Some(original) = original.map(|id| &recorder.tree.originals[id as usize])
            && subject.place.is_scratch()
            && !original.is_scratch
        {
            let id = original.was.id;
            recorder.write(&Record::Scratch(id))?;
        }
        Ok(original)
    }

    /// Like `track`. A directory that the run made without a record, such as in `/tmp`, brings all
    /// that is in it.
    pub fn track_tree(&self, top: Subject) -> io::Result<()> {
        let is_known = self.recorder.lock().tree.node_at(&top.file.path).is_some();
        if self.track(top)?.is_some() || is_known || top.file.kind() != Some(Kind::Directory) {
            return Ok(());
        }
        let mut waiting = vec![top.file.path.clone()];
        let mut opener = Opener::default();
        while let Some(directory) = waiting.pop() {
            let opened = opener
                .locate(&directory)?
                .open(libc::O_PATH | libc::O_DIRECTORY)?;
            for name in FileAt::Object(opened.as_fd()).names().unwrap_or_default() {
                let Ok(stamp) = Stamp::of(FileAt::Entry(opened.as_fd(), &name)) else {
                    continue;
                };
                let path = directory.join(&name);
                self.write(&Record::Made {
                    path: &path,
                    is_directory: stamp.is_directory(),
                })?;
                waiting.extend(stamp.is_directory().then_some(path));
            }
        }
        Ok(())
    }

    /// Holds the recorder's lock for as long as the result lives.
    pub fn original(&self, id: OriginalId) -> MappedMutexGuard<'_, Original> {
        MutexGuard::map(self.recorder.lock(), |recorder| {
            &mut recorder.tree.originals[id as usize]
        })
    }

    /// Keeps a file that is about to lose its name. Says whether it got a link for that.
    pub fn keep_removed(&self, id: OriginalId, subject: Subject) -> io::Result<bool> {
        let original = self.original(id).clone();
        let was = original.was;
        if original.link.is_some()
            || original.is_waived
            || original.copy.is_some() && was.links == 1
        {
            return Ok(false);
        }
        // A hard link keeps the very file, at no cost in its size. It fails across file systems.
        if !was.is_directory()
            && self.keeps_content
            && self.charge(was.allocated, subject.place).is_ok()
        {
            let store = self.recorder.lock().open_segment()?.store.clone();
            if store.link(subject.location, &link_name(was.id)).is_ok() {
                return self
                    .note_link(&original, subject)
                    .map(|()| true)
                    .inspect_err(|_| self.drop_link(id));
            }
            self.refund(was.allocated);
        }
        self.keep_copy(id, subject, was.has_content())
            .map(|()| false)
    }

    /// A link follows whatever is written through the file's other names and descriptors, so undo
    /// needs a way to tell, and for other names a copy to fall back on.
    fn note_link(&self, original: &Original, subject: Subject) -> io::Result<()> {
        let was = original.was;
        let is_precious =
            was.kind() == libc::S_IFREG && original.copy.is_none() && !subject.place.is_scratch();
        if is_precious
            && was.links > 1
            && let Some(spare) = self.copy(subject).or_log()
        {
            self.write(&Record::Spare(was.id, spare))?;
        }
        let content = (is_precious && was.size <= LARGEST_DIGESTED)
            .then(|| digest(&subject.location.read().ok()?).ok());
        self.write(&Record::Linked(was.id, content.flatten().unwrap_or(0)))
    }

    /// For a removal that did not happen.
    pub fn drop_link(&self, id: OriginalId) {
        let mut recorder = self.recorder.lock();
        let original = &mut recorder.tree.originals[id as usize];
        original.link = None;
        let was = original.was;
        if let Some(segment) = &recorder.segment {
            segment.store.remove(&link_name(was.id));
        }
        self.refund(was.allocated);
    }

    /// Keeps a file's attributes, and perhaps its content, where no change to the file can reach
    /// them.
    pub fn keep_copy(
        &self,
        original: OriginalId,
        subject: Subject,
        with_content: bool,
    ) -> io::Result<()> {
        let original = self.original(original).clone();
        let id = original.was.id;
        if original.altered.is_none() {
            let attributes = match subject.location.attributes() {
                Err(Errno::ENOENT) => Vec::new(),
                attributes => attributes?,
            };
            self.write(&Record::Altered(id, attributes))?;
        }
        if !with_content || original.copy.is_some() || original.is_waived {
            return Ok(());
        }
        // An agent writes its large logs and databases in every turn, and no rewind touches them.
        let is_kept_already = subject.place == Place::AgentState
            && !self.recorder.lock().earlier.agent_state.insert(id);
        if is_kept_already || !self.keeps_content {
            return self.write(&Record::Waived(id));
        }
        // Only a complete copy is recorded, so one that a kill cuts short is never used.
        match self.copy(subject) {
            Ok(blob) => self.write(&Record::Stored(id, blob)),
            // If the file has gone meanwhile, the change has nothing to destroy.
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && subject.location.open(libc::O_PATH).is_err() =>
            {
                Ok(())
            }
            Err(_) if subject.place.is_scratch() => self.give_up_on(id),
            Err(error) => Err(io::Error::new(
                error.kind(),
                format!("no copy of it can be made: {error}"),
            )),
        }
    }

    pub fn give_up_on(&self, id: FileId) -> io::Result<()> {
        let mut recorder = self.recorder.lock();
        recorder.earlier.unkept.insert(id);
        recorder.write(&Record::Waived(id))
    }

    fn copy(&self, subject: Subject) -> io::Result<Blob> {
        let (store, number) = self.recorder.lock().next_blob()?;
        let mut charged = None;
        let charge = |bytes| {
            self.charge(bytes, subject.place)
                .inspect(|()| charged = Some(bytes))
        };
        let copied = store.copy(subject.location, number, charge);
        if let Some(bytes) = charged.filter(|_| copied.is_err()) {
            self.refund(bytes);
        }
        copied
    }

    /// Records that the run has finished with the file at `path`. With `location`, a text is kept
    /// too: it is the base of the merge if somebody else edits the file afterwards.
    pub fn note_finished(
        &self,
        recorder: &mut Recorder,
        path: &Path,
        stamp: Stamp,
        location: Option<FileAt>,
    ) {
        let text = location
            .filter(|_| self.keeps_content && git::enclosing_directory(path).is_none())
            .and_then(|location| read_text(location, stamp));
        let new = text.and_then(|text| {
            self.charge(stamp.size, Place::Temporary).ok()?;
            let blob = recorder
                .next_blob()
                .and_then(|(store, number)| store.put(&text, number));
            Some(Snapshot(
                blob.inspect_err(|_| self.refund(stamp.size)).or_log()?,
                stamp.size,
            ))
        });
        let blob = new.as_ref().map_or(Blob::default(), |new| new.0);
        recorder
            .write(&Record::Finished(path, stamp, blob))
            .or_log();
        self.drop_snapshot(recorder, path);
        recorder
            .snapshots
            .extend(new.map(|new| (path.to_owned(), new)));
    }

    pub fn drop_snapshot(&self, recorder: &mut Recorder, path: &Path) {
        if let Some((Snapshot(blob, bytes), segment)) = recorder
            .snapshots
            .remove(path)
            .zip(recorder.segment.as_ref())
        {
            segment.store.remove(&blob.name(FileId::default()));
            self.refund(bytes);
        }
    }

    /// Counts a file of this size against the run's limit. What is of little value may only fill
    /// the first half, so that it never causes a question about the rest.
    fn charge(&self, bytes: u64, place: Place) -> io::Result<()> {
        let megabytes = self.limit_mb;
        let limit = megabytes.saturating_mul(1 << 20) >> u8::from(place.is_scratch());
        let add = |used: u64| {
            used.checked_add(bytes.saturating_add(OVERHEAD))
                .filter(|&sum| sum <= limit)
        };
        match self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
        {
            Ok(_) => Ok(()),
            Err(_) => Err(io::Error::other(format!(
                "the run's undo data would pass {megabytes} MB (undo_limit_mb under [records])"
            ))),
        }
    }

    fn refund(&self, bytes: u64) {
        self.used.fetch_sub(bytes + OVERHEAD, Ordering::Relaxed);
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }
}

/// What the file holds, if that is a text that can be merged and is still the state `stamp`.
fn read_text(location: FileAt, stamp: Stamp) -> Option<Vec<u8>> {
    if stamp.kind() != libc::S_IFREG || stamp.size > LARGEST_MERGED {
        return None;
    }
    let mut file = location.read().ok()?.take(FIRST_READ);
    let mut text = Vec::with_capacity(stamp.size.min(FIRST_READ) as usize + 1);
    file.read_to_end(&mut text).ok()?;
    // A build's large binaries give themselves away at once.
    if memchr::memchr(0, &text).is_some() {
        return None;
    }
    if stamp.size > FIRST_READ {
        text.reserve(stamp.size as usize);
        file.set_limit(LARGEST_MERGED);
        file.read_to_end(&mut text).ok()?;
    }
    let is_unchanged =
        Stamp::of(location).is_ok_and(|now| now.looks_like(&stamp) && now.changed == stamp.changed);
    (is_unchanged && memchr::memchr(0, &text).is_none()).then_some(text)
}
