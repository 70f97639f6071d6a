//! Rewrites a live journal without the records that add up to nothing: those of files that have
//! come and gone, and all but the last of a file's repeated writes.

use std::path::{Path, PathBuf};

use anyhow::Context;
use rustc_hash::FxHashMap;

use super::{JournalFile, Record, Status, Tree, journal_file};
use crate::debug::OrLog;
use crate::request::FileId;

/// Replaces the journal at `path` in one step, and returns the new one. No change may be pending.
pub fn compact(path: &Path) -> anyhow::Result<JournalFile> {
    let mut sieve = Sieve::default();
    journal_file::read(path, false, |_| false, |record| sieve.add(record))?;
    let new_path = path.with_extension("new");
    let replaced = copy(path, &new_path, &sieve.is_needed).and_then(|new| {
        std::fs::rename(&new_path, path)?;
        Ok(new)
    });
    replaced.inspect_err(|_| _ = std::fs::remove_file(&new_path).or_log())
}

fn copy(from: &Path, to: &Path, is_needed: &[bool]) -> anyhow::Result<JournalFile> {
    let mut new = JournalFile::create(to)?;
    let mut is_needed = is_needed.iter();
    let mut written = Ok(());
    let extent = journal_file::read(
        from,
        false,
        |_| false,
        |record| {
            if is_needed.next() != Some(&false) && written.is_ok() {
                written = new.append(record, Status::Done).map(drop);
            }
        },
    )?;
    written?;
    new.set_unrecorded(extent.context("the journal is gone")?.unrecorded);
    new.update_time();
    Ok(new)
}

/// Records are given by their positions.
#[derive(Default)]
struct Sieve {
    is_needed: Vec<bool>,
    tree: Tree,
    /// By its present name.
    made: FxHashMap<PathBuf, Made>,
    /// The records of each file's latest write.
    writes: FxHashMap<FileId, Vec<usize>>,
}

/// A file that the run has made.
#[derive(Default)]
struct Made {
    /// The records that made it and moved it.
    records: Vec<usize>,
    /// Known once it has moved.
    id: Option<FileId>,
    /// Without those records, another file would still have its name.
    has_replaced: bool,
}

impl Sieve {
    fn add(&mut self, record: &Record) {
        let position = self.is_needed.len();
        self.is_needed.push(true);
        match *record {
            Record::Made { path, .. } if self.tree.node_at(path).is_none() => {
                let made = Made {
                    records: vec![position],
                    ..Made::default()
                };
                self.made.insert(path.to_owned(), made);
            }
            Record::Touched(id) => self.writes.entry(id).or_default().push(position),
            Record::Finished(_, stamp, _) => {
                if stamp.links == 1 {
                    self.drop_writes(stamp.id);
                }
                self.writes.entry(stamp.id).or_default().push(position);
            }
            Record::Removed(path, id) => self.remove(path, id, position),
            Record::Moved {
                from,
                to,
                id,
                is_exchange: false,
            } if self.is_fresh_file(from, id) => self.rename(from, to, id, position),
            // What these mean depends on the records before them.
            Record::Made { .. } | Record::Moved { .. } | Record::Seen(..) => {
                self.made.clear();
                self.writes.clear();
            }
            _ => {}
        }
        self.tree.apply(record);
    }

    /// Whether the run has made `path`, and that has had no effect on anything else.
    fn is_fresh(&self, path: &Path, id: FileId) -> bool {
        let node = self.tree.node_at(path).map(|node| &self.tree[node]);
        node.is_some_and(|node| node.is_new() && node.slots.is_empty())
            && self.made.get(path).is_some_and(|made| !made.has_replaced)
            && self.tree.original_with(id).is_none()
    }

    fn is_fresh_file(&self, path: &Path, id: FileId) -> bool {
        let node = self.tree.node_at(path);
        self.is_fresh(path, id) && node.is_some_and(|node| !self.tree[node].is_directory)
    }

    fn remove(&mut self, path: &Path, id: FileId, position: usize) {
        let is_fresh = self.is_fresh(path, id);
        match self.made.remove(path).filter(|_| is_fresh) {
            Some(made) => {
                self.drop_records(made.records);
                self.is_needed[position] = false;
                self.drop_writes(id);
            }
            None => {
                self.writes.remove(&id);
                self.keep_directories_of(path);
            }
        }
    }

    /// A new file that another one replaces need never have been there.
    fn rename(&mut self, from: &Path, to: &Path, id: FileId, position: usize) {
        let mut moved = self.made.remove(from).unwrap_or_default();
        self.keep_directories_of(from);
        moved.records.push(position);
        moved.id = Some(id);
        moved.has_replaced = self.tree.node_at(to).is_some();
        if let Some(Made {
            records,
            id: Some(old),
            has_replaced,
        }) = self.made.remove(to)
        {
            moved.has_replaced = has_replaced;
            self.drop_records(records);
            self.drop_writes(old);
        }
        self.made.insert(to.to_owned(), moved);
    }

    /// For a name whose records may stay.
    fn keep_directories_of(&mut self, path: &Path) {
        for directory in path.ancestors().skip(1) {
            self.made.remove(directory);
        }
    }

    fn drop_writes(&mut self, id: FileId) {
        let writes = self.writes.remove(&id);
        self.drop_records(writes.unwrap_or_default());
    }

    fn drop_records(&mut self, positions: Vec<usize>) {
        for position in positions {
            self.is_needed[position] = false;
        }
    }
}
