//! Which place a file lies in. No trie is built before it is needed.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::credentials::Credentials;

use super::startup::Startup;
use super::state::{Fit, ToolState};
use crate::inspect::patterns::data::{self, LazyTrie, PLACES};
use crate::inspect::patterns::links::FollowLinks;
use crate::inspect::patterns::trie::{Extent, PathTrie, cut};
use crate::policy::{Policy, Profile};
use crate::request::{Caller, Edit, File, Op};
use crate::workspace::{OnceMap, Workspace, below, is_under, resolve};

/// Directories of build output beyond this number are looked at anew each time.
const MOST_OUTPUTS: usize = 10_000;

/// Where a path lies. The most specific place wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Guard's own files.
    Guard,
    /// The workspace, with its git directory, and the user's files that the run has moved to a
    /// place of no value.
    Workspace,
    /// Git-ignored build output in the workspace.
    BuildOutput,
    Temporary,
    Cache,
    /// The launched agent's own state.
    AgentState,
    Outside,
}

impl Place {
    /// Whether nothing of the user's is expected there.
    pub fn is_scratch(self) -> bool {
        matches!(
            self,
            Self::BuildOutput | Self::Temporary | Self::Cache | Self::AgentState
        )
    }
}

/// Knows which place a path lies in.
pub struct Places {
    workspace: Arc<Workspace>,
    profile: Option<Profile>,
    places: OnceLock<PathTrie<Place>>,
    build_output: LazyTrie,
    /// For each directory with a name of build output, whether all in it is ignored and nothing
    /// tracked.
    outputs: OnceMap<bool>,

    credentials: OnceLock<Credentials>,
    startup: OnceLock<Startup>,
    tool_state: ToolState,
}

impl Places {
    pub fn new(workspace: &Arc<Workspace>, policy: &Policy) -> Self {
        Self {
            workspace: workspace.clone(),
            profile: policy.profile.clone(),
            places: OnceLock::new(),
            build_output: LazyTrie::default(),
            outputs: OnceMap::new(),

            credentials: OnceLock::new(),
            startup: OnceLock::new(),
            tool_state: ToolState::new(workspace),
        }
    }

    pub fn of(&self, file: &File) -> Place {
        if self.workspace.is_protected(file) {
            return Place::Guard;
        }
        match self.by_path(file) {
            place if place.is_scratch() && self.workspace.provenance.was_moved_to_scratch(file) => {
                Place::Workspace
            }
            place => place,
        }
    }

    /// The place of what is at `path` now.
    pub fn at(&self, path: &Path) -> Place {
        self.of(&File::at(path.to_owned()))
    }

    /// Whether nothing of the user's is expected where `file` lies.
    pub fn is_scratch(&self, file: &File) -> bool {
        self.of(file).is_scratch()
    }

    /// Whether a new file at `path` would show in `git status`.
    pub fn is_new_work(&self, path: &Path) -> bool {
        let is_gits = below(path, &self.workspace.root)
            .is_none_or(|inner| inner.iter().any(|name| name == ".git"));
        !is_gits && !self.workspace.provenance.is_ignored(path, false)
    }

    /// Whether files of this name are credentials, whatever is there now.
    pub fn is_credential(&self, path: &Path) -> bool {
        self.credentials().usually_is_one(path)
    }

    pub fn credentials_if_used(&self) -> Option<&Credentials> {
        self.credentials.get()
    }

    pub fn credentials(&self) -> &Credentials {
        let own = || self.profile.iter().flat_map(Profile::credentials).collect();
        self.credentials
            .get_or_init(|| Credentials::new(&self.workspace, own()))
    }

    pub fn startup(&self) -> &Startup {
        self.startup.get_or_init(|| Startup::new(&self.workspace))
    }

    /// How far `edit` is a change to the caller's own state.
    pub fn fit_as_state(&self, edit: &Edit, caller: &dyn Caller) -> Fit {
        let path = &edit.file.path;
        // This sees every change, and most are in the workspace.
        if self.workspace.contains(path) || self.of(&edit.file) != Place::Outside {
            return Fit::No;
        }
        let is_listed = || self.is_credential(path) || self.startup().lists(path);
        self.tool_state.fit(edit, caller, &is_listed)
    }

    /// The place that decides about `edit`.
    pub fn of_edit(&self, edit: &Edit) -> Place {
        let place = self.of(&edit.file);
        let marked = || {
            let mut places = Vec::new();
            self.trie().visit(&edit.file.path, |hit| {
                if hit.end == edit.file.path.as_os_str().len() {
                    places.push(hit.value)
                }
            });
            [Place::AgentState, Place::Cache]
                .into_iter()
                .find(|place| places.contains(place))
        };
        match place {
            // The directories on the way to a cache or the agent's state come with it.
            Place::Outside | Place::Cache if edit.op == Op::Mkdir => marked().unwrap_or(place),
            // Later runs would follow the link, and take its target for a cache.
            Place::Cache | Place::AgentState if edit.brings_link() && marked().is_some() => {
                Place::Outside
            }
            place => place,
        }
    }

    fn by_path(&self, file: &File) -> Place {
        let (workspace, path) = (&self.workspace, &*file.path);
        let length = |base: &Path| base.as_os_str().len();
        let home = workspace
            .home
            .as_deref()
            .filter(|home| is_under(path, home));
        let mut best = (home.map_or(0, length), Place::Outside);
        let is_in_root = workspace.contains(path);
        let git = workspace
            .git_directories
            .iter()
            .find(|git| is_under(path, git));
        if let Some(base) = is_in_root.then_some(&workspace.root).or(git) {
            best = (length(base), Place::Workspace);
        }
        self.trie().visit(path, |hit| {
            // Anyone may make files in /tmp, and that does not make /tmp itself theirs.
            let is_shared_top = hit.value == Place::Temporary && hit.end == length(path);
            if hit.extent != Extent::Ancestor && hit.end > best.0 && !is_shared_top {
                best = (hit.end, hit.value);
            }
        });
        if best.1 == Place::Workspace && is_in_root && self.is_build_output(file) {
            return Place::BuildOutput;
        }
        best.1
    }

    /// For a file in the workspace.
    fn is_build_output(&self, file: &File) -> bool {
        let workspace = &self.workspace;
        let (provenance, path) = (&workspace.provenance, &*file.path);
        let mut is_output = false;
        self.build_output
            .get(&PLACES.build_output, workspace)
            .visit(path, |hit| {
                if is_output
                    || hit.extent == Extent::Ancestor
                    || hit.end <= workspace.root.as_os_str().len()
                {
                    return;
                }
                let top = cut(path, hit.end);
                let is_directory = file.is_directory();
                // What lies in an ignored `data/` is ignored for that reason, whatever it is
                // called.
                let is_ignored_for_itself = || {
                    !top.parent()
                        .is_some_and(|above| provenance.is_ignored(above, true))
                };
                let is_all_output = || {
                    provenance.is_ignored(top, true)
                        && is_ignored_for_itself()
                        && !provenance.tracks_any(top)
                };
                let is_tree = hit.extent == Extent::Tree
                    && (top != path || is_directory || file.found.is_none());
                is_output = (is_tree
                    && self
                        .outputs
                        .get_or_init(top, MOST_OUTPUTS, is_all_output)
                        .unwrap_or_else(is_all_output))
                    || (provenance.is_ignored(path, is_directory)
                        && is_ignored_for_itself()
                        && !(is_directory && provenance.tracks_any(path)));
            });
        is_output
    }

    fn trie(&self) -> &PathTrie<Place> {
        self.places.get_or_init(|| {
            let mut trie = PathTrie::new(false);
            // The agent's state comes first, so that it wins where it is also a cache.
            let state: Vec<_> = self.profile.iter().flat_map(Profile::state).collect();
            trie.add_all(&state, Place::AgentState, &data::paths_in);
            trie.add_all(&PLACES.outside, Place::Outside, &data::paths_in);
            trie.add_all(&PLACES.caches, Place::Cache, &data::paths_in);
            // /tmp and /dev/shm are links on some systems.
            let temporary = |_: &str| {
                let paths = |name: &str| {
                    name.strip_prefix('$')
                        .map_or_else(|| vec![resolve(name.as_ref())], data::paths_in)
                };
                PLACES
                    .temporary
                    .iter()
                    .flat_map(|name| paths(name.trim_end_matches('/')))
                    .collect()
            };
            trie.add("$TEMPORARY/", Place::Temporary, &temporary);
            data::anchor_home(&mut trie, &self.workspace, &|_| FollowLinks::NotIntoTrees);
            trie
        })
    }
}
