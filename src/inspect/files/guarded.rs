//! Which entries of `policies/startup.toml` name a path.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

use super::repositories;
use crate::inspect::Finding;
use crate::inspect::patterns::data::{self, Entry, Format, LazyTrie, STARTUP};
use crate::inspect::patterns::entry_set::EntrySet;
use crate::inspect::patterns::trie::{Extent, Hit, cut};
use crate::request::Edit;
use crate::workspace::{Workspace, below, is_under, resolve};

/// Past this number, further paths that the run has pointed git to are not watched.
const MOST_ADDED: usize = 4096;
/// The lists in a git directory name at most this many directories in between.
const DEEPEST_NESTING: usize = 32;

pub type Match = Hit<&'static Entry>;

pub struct Guarded {
    entries: EntrySet,
    /// For each entry in turn, what is inert in its directories.
    inert: Vec<LazyTrie>,
    /// Where allowed settings, pointers and links have led since the run began.
    added: RwLock<Vec<(PathBuf, &'static Entry, Extent)>>,
}

impl Guarded {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        let named = workspace.named_by_git();
        let variable = |name: &str| {
            let mut paths = match name {
                "GIT_DIRS" => workspace.git_directories.clone(),
                "GIT_HOOKS" => named.hooks.clone(),
                "GIT_INCLUDES" => named.includes.clone(),
                _ => data::paths_in(name),
            };
            // A project's `.venv/bin` is on PATH because its programs are meant to be run.
            paths.retain(|path| name != "PATH" || !workspace.contains(path));
            // Nor may a variable turn the whole workspace into a start-up directory.
            paths.retain(|path| !is_under(&workspace.root, path));
            paths
        };
        Self {
            entries: EntrySet::new(&STARTUP, "policies/startup.toml", workspace, &variable),
            inert: STARTUP.entry.iter().map(|_| LazyTrie::default()).collect(),
            added: RwLock::default(),
        }
    }

    /// The entries for a file at `path`, which comes from `source` if it is moved there. A link in
    /// the place of `.vscode` leads to a `tasks.json` that no pattern names, so for a link those
    /// that go on below `path` count too.
    pub fn find(&self, path: &Path, source: Option<&Path>, is_link: bool) -> Vec<Match> {
        let mut hits = self.entries.find(path, is_link);
        for directory in repositories::around(path, source).filter(|found| !found.ends_with(".git"))
        {
            hits.extend(self.find_in_repository(directory, path, is_link));
        }
        for (top, entry, extent) in self.added.read().iter() {
            let extent = match extent {
                Extent::File | Extent::Tree if is_under(path, top) => *extent,
                _ if is_link && is_under(top, path) => Extent::Ancestor,
                _ => continue,
            };
            hits.push(Hit {
                value: *entry,
                extent,
                floats_at: None,
                end: top.as_os_str().len().min(path.as_os_str().len()),
            });
        }
        self.narrow(hits, path, is_link)
    }

    /// Whether an entry names `path`, even as inert.
    pub fn lists(&self, path: &Path) -> bool {
        let hits = self.entries.find(path, false);
        hits.iter().any(|hit| !hit.value.if_linked)
    }

    /// The entries that would name `path` if the git `directory` were called `.git`.
    pub fn find_in_repository(&self, directory: &Path, path: &Path, is_link: bool) -> Vec<Match> {
        let usual = directory
            .join(".git")
            .join(below(path, directory).unwrap_or(path));
        let mut hits = self.entries.find(&usual, is_link);
        hits.retain(|hit| hit.floats_at == Some(directory.as_os_str().len()));
        hits = self.narrow(hits, &usual, is_link);
        hits.iter_mut().for_each(|hit| hit.end -= "/.git".len());
        hits
    }

    /// A control directory's own entry holds only for what no other names, and what is not inert.
    fn narrow(&self, mut hits: Vec<Match>, path: &Path, is_link: bool) -> Vec<Match> {
        let named = hits
            .iter()
            .filter(|hit| hit.value.inert.is_none() && hit.extent != Extent::Ancestor);
        // An entry names a file in the directory only if its pattern ends in there.
        let deepest = named
            .filter(|hit| !hit.value.if_linked)
            .map(|hit| hit.end)
            .max();
        hits.retain(|hit| {
            hit.value.inert.is_none()
                || hit.extent == Extent::Ancestor
                || (deepest.is_none_or(|end| end < hit.end) && !self.is_inert(hit, path, is_link))
        });
        hits
    }

    fn is_inert(&self, hit: &Match, path: &Path, is_link: bool) -> bool {
        let (entry, top) = (hit.value, cut(path, hit.end));
        let workspace = &self.entries.workspace;
        // Agents keep worktrees among their state, and a user may work on that state itself.
        if is_under(&workspace.root, top) && workspace.root != top && workspace.contains(path) {
            return true;
        }
        if path.file_name().is_some_and(is_temporary_link) && !is_link {
            return true;
        }
        // Git would later write through a link, to wherever that leads.
        if is_link && !entry.harmless_links.is_empty() {
            return false;
        }
        let Some(position) = STARTUP.entry.iter().position(|known| known == entry) else {
            return false;
        };
        let patterns = entry.inert.as_deref().unwrap_or_default();
        let inert = self.inert[position].get(patterns, workspace);
        let mut inner = below(path, top).unwrap_or(path).iter();
        let is_nested = inner
            .clone()
            .next()
            .is_some_and(|first| entry.nests.iter().any(|name| first == *name));
        (0..if is_nested { DEEPEST_NESTING } else { 1 }).any(|_| {
            let rest = Path::new("/").join(inner.as_path());
            inner.next().is_some() && inert.covers(&rest)
        })
    }

    /// The entry's finding, with `detail` after its reason.
    pub fn finding(&self, hit: &Match, path: &Path, detail: &str) -> Finding {
        let mut finding = self.entries.finding(hit, path);
        finding.reason.to_mut().push_str(detail);
        // `edit(.git/**)` does not spell out what lies somewhere in there.
        if hit.value.inert.is_some() {
            let directory = path
                .parent()
                .filter(|parent| parent.as_os_str().len() > hit.end);
            finding.spelled_by =
                Vec::from_iter(directory.map(|path| path.to_string_lossy().into()));
        }
        finding
    }

    /// An allowed change can send git or an agent to files that no pattern names.
    pub fn after_change(&self, edit: &Edit) {
        let (path, Some(content)) = (&edit.file.path, &edit.content) else {
            return;
        };
        let workspace = &self.entries.workspace;
        for hit in self.find(path, None, edit.brings_link()) {
            if edit.brings_link() {
                self.add(resolve(path), hit.value, Extent::Tree);
            } else if hit.value.is_pointer {
                let target = resolve(&repositories::pointed_to(path, content));
                self.add(target, hit.value, Extent::Ancestor);
            } else if matches!(hit.value.settings, Some(Format::Git)) {
                let (now, before) = (workspace.named_by_git_now(), workspace.named_by_git());
                for file in now
                    .includes
                    .into_iter()
                    .filter(|file| !before.includes.contains(file))
                {
                    self.add(file, hit.value, Extent::File);
                }
                let hooks = STARTUP
                    .entry
                    .iter()
                    .find(|entry| entry.paths.contains(&"$GIT_HOOKS/"));
                for directory in now
                    .hooks
                    .into_iter()
                    .filter(|path| !before.hooks.contains(path))
                {
                    hooks.inspect(|entry| self.add(directory, entry, Extent::Tree));
                }
            }
        }
    }

    fn add(&self, path: PathBuf, entry: &'static Entry, extent: Extent) {
        let is_too_wide = self
            .entries
            .workspace
            .bases()
            .any(|base| is_under(base, &path));
        let (mut added, new) = (self.added.write(), (path, entry, extent));
        if !is_too_wide && added.len() < MOST_ADDED && !added.contains(&new) {
            added.push(new);
        }
    }
}

/// `ln -f` makes its link under such a name, and renames it.
fn is_temporary_link(name: &OsStr) -> bool {
    let random = name.as_encoded_bytes().strip_prefix(b"Cu");
    random.is_some_and(|random| random.len() == 6 && random.iter().all(u8::is_ascii_alphanumeric))
}
