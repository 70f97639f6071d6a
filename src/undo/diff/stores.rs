//! Finds kept content, and gives out only what is still as it was kept.

use std::io;

use crate::audit::Run;
use crate::request::FileId;
use crate::undo::files::{Content, FileAt, Stamp, digest};
use crate::undo::format::{Original, Store, Stored, link_name};

#[derive(Default)]
pub struct Stores {
    run: Option<Run>,
    /// Those of later undos, to which a removed file may have passed.
    undos: Vec<Run>,
}

impl Stores {
    pub fn of(run: &Run) -> Self {
        Self {
            run: Some(run.clone()),
            undos: Vec::new(),
        }
    }

    pub fn add_undo(&mut self, undo: &Run) {
        self.undos.push(undo.clone());
    }

    /// A run can have more segments than a process can have descriptors, so none stays open.
    fn open(&self, segment: u32) -> Option<Store> {
        Store::open(&Store::path(self.run.as_ref()?, segment)).ok()
    }

    /// The store that has a link to `original`, and the file's stamp there.
    pub fn link_of(&self, original: &Original) -> Option<(Store, Stamp)> {
        // Version 1 has no record of a link.
        let own = self.open(original.link.map_or(0, |(segment, _)| segment));
        let later = self
            .undos
            .iter()
            .filter_map(|undo| Store::open(&undo.undo_path()).ok());
        own.into_iter().chain(later).find_map(|store| {
            let stamp = store.link_stamp(original.was.id)?;
            Some((store, stamp))
        })
    }

    /// The same, if that file can come back: it is unchanged, or a copy will be written over it.
    pub fn usable_link_of(&self, original: &Original) -> Option<Store> {
        let (store, stamp) = self.link_of(original)?;
        (original.copy.is_some() || self.is_intact(original, &store, stamp)).then_some(store)
    }

    fn is_intact(&self, original: &Original, store: &Store, kept: Stamp) -> bool {
        let was = original.was;
        if !was.has_content() {
            return true;
        }
        let name = link_name(was.id);
        let now = || digest(&store.locate(&name).read().ok()?).ok();
        // The run, or an undo, may have set its time.
        let has_same_time = kept.modified == was.modified || original.altered.is_some();
        !original.is_waived
            && (kept.kind(), kept.size) == (was.kind(), was.size)
            && match original.link {
                Some((_, content @ 1..)) => now().map_or(has_same_time, |now| now == content),
                _ => has_same_time,
            }
    }

    /// A copy of the file `id`.
    pub fn read(&self, Stored { segment, blob }: Stored, id: FileId) -> io::Result<Content> {
        let store = self.open(segment).ok_or_else(damaged)?;
        let file = store.locate(&blob.name(id)).read().map_err(|_| damaged())?;
        match blob.number == 0 || digest(&file)? == blob.digest {
            true => Ok(Content::File(file)),
            false => Err(damaged()),
        }
    }

    /// What `original` held, if that was kept: its bytes, or where it led.
    pub fn content_of(&self, original: &Original) -> Option<io::Result<Content>> {
        let was = original.was;
        if let Some(copy) = original.copy {
            let content = self.read(copy, was.id);
            // Version 1 has no digests, but a size is better than nothing.
            let is_cut = copy.blob.number == 0
                && content
                    .as_ref()
                    .is_ok_and(|it| it.len().ok() != Some(was.size));
            return Some(if is_cut { Err(damaged()) } else { content });
        }
        let link = self.link_of(original);
        match (&link, original.spare) {
            (Some((store, kept)), _) if self.is_intact(original, store, *kept) => {
                Some(Content::of(store.locate(&link_name(was.id)), was.kind()))
            }
            _ if original.is_waived => None,
            (_, Some(spare)) => Some(self.read(spare, was.id)),
            (Some(_), None) => Some(Err(damaged())),
            (None, None) => None,
        }
    }

    /// Whether the file at `location` holds what `original` did; `None` if that is not kept.
    pub fn has_content_of(
        &self,
        original: &Original,
        location: FileAt,
        found: Stamp,
    ) -> Option<bool> {
        let kept = self.content_of(original)?;
        let was = original.was;
        Some(
            found.kind() == was.kind()
                && (found.size == was.size || !was.has_content())
                && kept
                    .and_then(|kept| kept.is_equal_to(&Content::of(location, was.kind())?))
                    .unwrap_or(false),
        )
    }
}

fn damaged() -> io::Error {
    io::Error::other("what was kept of it is damaged, or has been written to")
}
