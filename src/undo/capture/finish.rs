//! What a segment has left at the names that it touched.

use std::io;
use std::path::Path;

use crate::undo::files::{Opener, Stamp};
use crate::undo::format::{NodeId, ROOT, Tree};

/// Removed, with nothing new in its place. A directory counts only if nothing in it does.
pub fn is_simply_gone(tree: &Tree, node: NodeId) -> bool {
    let is_replaced = tree
        .successor(node)
        .is_some_and(|new| tree[new].is_new() && !tree[new].is_directory);
    tree[node].is_gone() && tree[node].slots.is_empty() && !tree[node].is_new() && !is_replaced
}

/// Whether `node`, which the run left as `left`, counts as a changed file.
pub fn is_changed(tree: &Tree, node: NodeId, left: Option<Stamp>) -> bool {
    match tree.original_of(node) {
        Some(original) => {
            // A program can write a file and then set its time back.
            let is_unwritten =
                |left: Stamp| original.copy.is_none() || left.changed == original.was.changed;
            tree[node].is_moved()
                || !left.is_some_and(|left| left.looks_like(&original.was) && is_unwritten(left))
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
