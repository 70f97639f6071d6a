//! The end of a journal: what the run left, so that later work can be told from it.

use std::io;
use std::sync::atomic::Ordering;

use super::Journal;
use crate::audit::UndoSize;
use crate::undo::history::look_at_all;
use crate::undo::record::Record;
use crate::undo::repository;
use crate::undo::stamp::Stamp;
use crate::undo::tape::Fate;
use crate::undo::tree::{NodeId, Tree};

impl Journal {
    /// Closes the journal once every process has ended, and says how many files changed.
    pub fn finish(&self) -> io::Result<usize> {
        let notes = &mut *self.notes.lock();
        let Some(mut tape) = notes.tape.take() else {
            return Ok(0);
        };
        if std::mem::replace(&mut notes.has_lost_track, true) {
            return Err(io::Error::other(
                "it ends at a rename that could not be recorded",
            ));
        }
        notes.lifeline = None;
        let tree = &notes.tree;
        let mut files = tree
            .ids()
            .filter(|&node| is_simply_gone(tree, node))
            .count();
        look_at_all(tree, |node, path, left, reach| {
            tape.append(&Record::Left(path, left), Fate::Done)?;
            if let Some(digest) = repository::staged(path, reach) {
                tape.append(&Record::Staged(path, digest), Fate::Done)?;
            }
            files += usize::from(counts(tree, node, left));
            Ok(())
        })?;
        tape.tick();
        tape.append(
            &Record::Ended {
                has_built: self.has_built.load(Ordering::Relaxed),
            },
            Fate::Done,
        )?;
        self.run.note_undo_size(UndoSize {
            bytes: self.used.load(Ordering::Relaxed) + tape.size(),
            files,
        });
        Ok(files)
    }
}

/// Removed, with nothing new in its place. A directory counts only if nothing in it does.
fn is_simply_gone(tree: &Tree, node: NodeId) -> bool {
    let is_replaced = |home| {
        tree.slot(home)
            .now
            .is_some_and(|new| tree[new].home.is_none() && !tree[new].is_directory)
    };
    tree[node].at.is_none()
        && tree[node].slots.is_empty()
        && tree[node]
            .home
            .as_ref()
            .is_some_and(|home| !is_replaced(home))
}

fn counts(tree: &Tree, node: NodeId, left: Option<Stamp>) -> bool {
    match tree.original_of(node) {
        Some(original) => {
            tree[node].at != tree[node].home
                || !left.is_some_and(|left| left.looks_like(&original.was))
        }
        None => left.is_some() && tree[node].slots.is_empty(),
    }
}
