//! The end of a journal: what the run left, so that later work can be told from it.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;

use super::Journal;
use crate::audit::UndoSize;
use crate::undo::files::{Opener, Stamp, git};
use crate::undo::format::{NodeId, ROOT, Record, Status, Tree};

impl Journal {
    /// Closes the journal once every process has ended, and says how many files changed.
    pub fn finish(&self) -> io::Result<usize> {
        let recorder = &mut *self.recorder.lock();
        let Some(mut journal_file) = recorder.journal_file.take() else {
            return Ok(0);
        };
        if std::mem::replace(&mut recorder.is_incomplete, true) {
            return Err(io::Error::other(
                "it ends at a rename that could not be recorded",
            ));
        }
        recorder.lifeline = None;
        let tree = &recorder.tree;
        let mut files = tree
            .ids()
            .filter(|&node| is_simply_gone(tree, node))
            .count();
        stat_touched(tree, |node, path, left, opener| {
            journal_file.append(&Record::Left(path, left), Status::Done)?;
            if let Some(digest) = git::staged(path, opener) {
                journal_file.append(&Record::Staged(path, digest), Status::Done)?;
            }
            files += usize::from(is_changed(tree, node, left));
            Ok(())
        })?;
        journal_file.update_time();
        journal_file.append(
            &Record::Ended {
                has_built: self.has_built.load(Ordering::Relaxed),
            },
            Status::Done,
        )?;
        self.run.note_undo_size(UndoSize {
            bytes: self.used.load(Ordering::Relaxed) + journal_file.size(),
            files,
        });
        Ok(files)
    }
}

/// Removed, with nothing new in its place. A directory counts only if nothing in it does.
fn is_simply_gone(tree: &Tree, node: NodeId) -> bool {
    let is_replaced = tree
        .successor(node)
        .is_some_and(|new| tree[new].is_new() && !tree[new].is_directory);
    tree[node].is_gone() && tree[node].slots.is_empty() && !tree[node].is_new() && !is_replaced
}

/// Whether `node`, which the run left as `left`, counts as a changed file.
fn is_changed(tree: &Tree, node: NodeId, left: Option<Stamp>) -> bool {
    match tree.original_of(node) {
        Some(original) => {
            tree[node].is_moved() || !left.is_some_and(|left| left.looks_like(&original.was))
        }
        None => left.is_some() && tree[node].slots.is_empty(),
    }
}

/// Calls `visit` with what is now at each name that a run has touched and not emptied. What cannot
/// be looked at is left out, and is later judged by its times.
pub fn stat_touched(
    tree: &Tree,
    mut visit: impl FnMut(NodeId, &Path, Option<Stamp>, &mut Opener) -> io::Result<()>,
) -> io::Result<()> {
    let mut opener = Opener::default();
    for directory in tree.walk(ROOT, |slot| {
        slot.now.filter(|&node| tree[node].is_directory)
    }) {
        let mut path = tree.path(directory);
        for (name, node) in tree[directory]
            .slots
            .iter()
            .filter_map(|(name, slot)| Some((name, slot.now?)))
        {
            path.push(&**name);
            let is_on_the_way = tree[node].origin.is_some() && tree[node].original.is_none();
            if !is_on_the_way && let Ok(found) = opener.stamp(&path) {
                visit(node, &path, found, &mut opener)?;
            }
            path.pop();
        }
    }
    Ok(())
}
