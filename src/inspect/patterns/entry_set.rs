//! A file of entries from `policies/`, with its patterns tied to the paths of this machine.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::data::{self, Entries, Entry, PLACES};
use super::links::FollowLinks;
use super::trie::{Extent, Hit, PathTrie, cut};
use crate::inspect::{Finding, Level};
use crate::workspace::{Workspace, is_under};

pub struct EntrySet {
    pub workspace: Arc<Workspace>,
    entries: &'static Entries,
    source: &'static str,
    paths: PathTrie<&'static Entry>,
    /// By entry. `None` marks a public place.
    exceptions: OnceLock<PathTrie<Option<&'static Entry>>>,
}

impl EntrySet {
    pub fn new(
        entries: &'static Entries,
        source: &'static str,
        workspace: &Arc<Workspace>,
        variable: &dyn Fn(&str) -> Vec<PathBuf>,
    ) -> Self {
        let mut paths = PathTrie::new(true);
        for entry in &entries.entry {
            paths.add_all(&entry.paths, entry, variable);
        }
        let follow = |entry: &Entry| {
            if entry.follow_links == Some(false) {
                FollowLinks::Never
            } else {
                FollowLinks::Levels(entry.link_depth)
            }
        };
        data::anchor_home(&mut paths, workspace, &follow);
        PLACES.homes.iter().for_each(|homes| paths.add_homes(homes));
        if let Some(floating) = paths.floating().filter(|_| workspace.is_project) {
            paths.follow_links(floating, &workspace.root, &follow);
        }
        Self {
            workspace: workspace.clone(),
            entries,
            source,
            paths,
            exceptions: OnceLock::new(),
        }
    }

    /// The patterns that name `path`, those tied to a place first. With `and_ancestors`, also those
    /// that go on below it.
    pub fn find(&self, path: &Path, and_ancestors: bool) -> Vec<Hit<&'static Entry>> {
        let mut hits = Vec::new();
        self.paths.visit(path, |hit| {
            if and_ancestors || hit.extent != Extent::Ancestor {
                hits.push(hit);
            }
        });
        if hits.is_empty() {
            return Vec::new();
        }
        // That a project lies in /home/test says nothing about the files in it.
        let bases = self.workspace.bases().filter(|base| is_under(path, base));
        let base = bases.map(|base| base.as_os_str().len()).max().unwrap_or(0);
        self.exceptions
            .get_or_init(|| self.build_exceptions())
            .visit(path, |exception| {
                if exception.extent != Extent::Ancestor && exception.end > base {
                    hits.retain(|hit| {
                        exception
                            .value
                            .map_or(hit.floats_at.is_none(), |entry| entry != hit.value)
                    });
                }
            });
        // The entries lie in one list, so their addresses give their order in the file.
        hits.sort_by_key(|hit| (hit.floats_at.is_some(), std::ptr::from_ref(hit.value)));
        hits
    }

    fn build_exceptions(&self) -> PathTrie<Option<&'static Entry>> {
        let mut trie = PathTrie::new(false);
        trie.add_all(&self.entries.public, None, &data::paths_in);
        for entry in &self.entries.entry {
            trie.add_all(&entry.except, Some(entry), &data::paths_in);
        }
        data::anchor_home(&mut trie, &self.workspace, &|_| FollowLinks::Never);
        trie
    }

    pub fn finding(&self, hit: &Hit<&'static Entry>, path: &Path) -> Finding {
        let Entry {
            id, level, reason, ..
        } = hit.value;
        // `read(~/.aws/**)` spells out what is in there, and `read(~/**)` or `edit(/etc/**)` does
        // not.
        let directory = if hit.extent == Extent::Tree {
            Some(cut(path, hit.end))
        } else {
            path.parent()
        };
        let is_telling = |directory: &&Path| {
            let is_wide = self.workspace.bases().any(|base| is_under(base, directory));
            let is_incidental = hit
                .floats_at
                .is_some_and(|start| directory.as_os_str().len() <= start);
            hit.extent == Extent::Tree
                || !(is_wide || is_incidental || directory.iter().count() <= 2)
        };
        Finding {
            spelled_by: directory
                .filter(is_telling)
                .map(|path| path.to_string_lossy().into())
                .into_iter()
                .collect(),
            ..Finding::new(level.unwrap_or(Level::Confirm), *id, *reason)
                .with_source(hit.value.source.unwrap_or(self.source))
        }
    }
}
