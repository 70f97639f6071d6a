//! Requests carry resolved paths, so where `~/.bashrc` is a link into a repository of dotfiles, the
//! patterns for it must hold at the link's target. This finds such links, looking only where
//! patterns lead.

use std::ffi::{OsStr, OsString};
use std::fs::FileType;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::trie::{Extent, NodeId, PathTrie};
use crate::workspace::trace;

/// In a larger directory, only the names that patterns spell out are looked at.
const MOST_ENTRIES: usize = 500;
/// How many directories within one tree are searched.
const MOST_DIRECTORIES: usize = 32;

/// How far links count for a pattern.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FollowLinks {
    Never,
    /// Up to the file or tree that it names, and not at all within a tree, whatever other patterns
    /// name there.
    NotIntoTrees,
    /// Up to what it names, and this many levels into a tree.
    Levels(usize),
}

impl<T: Copy + PartialEq> PathTrie<T> {
    /// Follows the links among what `node`'s patterns name under the resolved `directory`.
    pub fn follow_links(
        &mut self,
        node: NodeId,
        directory: &Path,
        follow: &dyn Fn(T) -> FollowLinks,
    ) {
        let mut entries = list(directory);
        if entries.len() == MOST_ENTRIES {
            for name in self.nodes[node].names.keys() {
                let name = OsStr::from_bytes(name);
                if let Ok(found) = directory.join(name).symlink_metadata() {
                    entries.push((found.file_type(), name.into()));
                }
            }
        }
        for (kind, name) in entries {
            let mut children = Vec::new();
            self.nodes[node].children(&self.folded(name.as_bytes()), true, |child| {
                children.push(child)
            });
            for child in children {
                if self.nodes[child]
                    .marks
                    .iter()
                    .all(|(value, _)| follow(*value) == FollowLinks::Never)
                {
                    continue;
                }
                if kind.is_symlink() {
                    let target = trace(directory, name.as_ref()).0;
                    self.alias_marked(&target, child);
                    self.follow_links_below(child, &target, follow);
                } else if kind.is_dir() {
                    self.follow_links_below(child, &directory.join(&name), follow);
                }
            }
        }
    }

    /// `node` stands for the resolved `path`.
    pub fn follow_links_below(
        &mut self,
        node: NodeId,
        path: &Path,
        follow: &dyn Fn(T) -> FollowLinks,
    ) {
        let marks = self.nodes[node].marks.clone();
        let with = |wanted| {
            marks
                .iter()
                .filter(move |(_, extent)| *extent == wanted)
                .map(|(value, _)| *value)
        };
        for value in with(Extent::Tree) {
            self.follow_links_in_tree(value, path, follow(value));
        }
        if with(Extent::Ancestor).any(|value| follow(value) > FollowLinks::Never)
            && with(Extent::Tree).all(|value| follow(value) != FollowLinks::NotIntoTrees)
        {
            self.follow_links(node, path, follow);
        }
    }

    /// Makes what the links in the tree `top` lead to count as part of it.
    pub fn follow_links_in_tree(&mut self, value: T, top: &Path, follow: FollowLinks) {
        let FollowLinks::Levels(levels @ 1..) = follow else {
            return;
        };
        let mut pending = std::collections::VecDeque::from([(top.to_owned(), levels)]);
        for _ in 0..MOST_DIRECTORIES {
            let Some((directory, levels)) = pending.pop_front() else {
                return;
            };
            for (kind, name) in list(&directory) {
                if kind.is_symlink() {
                    let node = self.push();
                    self.nodes_mut()[node].marks.push((value, Extent::Tree));
                    self.alias_marked(&trace(&directory, name.as_ref()).0, node);
                } else if kind.is_dir() && levels > 1 {
                    pending.push_back((directory.join(name), levels - 1));
                }
            }
        }
    }
}

fn list(directory: &Path) -> Vec<(FileType, OsString)> {
    let entries = directory
        .read_dir()
        .into_iter()
        .flatten()
        .map_while(Result::ok)
        .take(MOST_ENTRIES);
    entries
        .filter_map(|entry| Some((entry.file_type().ok()?, entry.file_name())))
        .collect()
}
