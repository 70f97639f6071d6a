//! The end of a journal: what the run left, so that later work can be told from it.

use std::io;
use std::sync::atomic::Ordering;

use super::Journal;
use crate::audit::UndoSize;
use crate::undo::diff::history::stat_touched;
use crate::undo::files::git;
use crate::undo::files::stamp::Stamp;
use crate::undo::format::journal_file::Status;
use crate::undo::format::record::Record;
use crate::undo::format::tree::{NodeId, Tree};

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
            files += usize::from(counts(tree, node, left));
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
    let is_replaced = |origin| {
        tree.slot(origin)
            .now
            .is_some_and(|new| tree[new].origin.is_none() && !tree[new].is_directory)
    };
    tree[node].at.is_none()
        && tree[node].slots.is_empty()
        && tree[node]
            .origin
            .as_ref()
            .is_some_and(|origin| !is_replaced(origin))
}

fn counts(tree: &Tree, node: NodeId, left: Option<Stamp>) -> bool {
    match tree.original_of(node) {
        Some(original) => {
            tree[node].at != tree[node].origin
                || !left.is_some_and(|left| left.looks_like(&original.was))
        }
        None => left.is_some() && tree[node].slots.is_empty(),
    }
}
