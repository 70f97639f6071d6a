//! Where a run takes place: the facts about this machine and workspace that verdicts depend on.

mod directories;
mod git;
mod once_map;
mod own_work;
mod paths;
mod protected;
mod provenance;
mod revision;
pub mod spelling;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};

pub use directories::{find_program, path_in, program_on_path};
pub use git::{
    NamedFiles, ObjectId, Objects, References, Repository, Version, read_git_settings,
    staged_digest,
};
pub use once_map::OnceMap;
pub use own_work::OwnWork;
pub use paths::{
    below, is_under, join_as_written, open_regular, read_regular, read_start, read_unmoved,
    resolve, resolve_where, trace,
};
pub use protected::CONTROL_SOCKET;
pub use provenance::{
    Author, Authors, AuthorsState, FileAt, Finished, Identity, IsScratch, Provenance, Stamp,
    digest, now,
};
pub use revision::Revision;
pub use walk::{Walk, WalkEntry};

use self::git::Snapshot;
use self::protected::Protected;
pub use self::provenance::FileSet;
use crate::request::File;

/// The directory tree that a run works in, and what surrounds it. All paths are absolute and free
/// of links.
#[derive(Debug)]
pub struct Workspace {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// The top of the tree, which relative rules and saved answers refer to. Whether the agent may
    /// change it is [`Self::contains`].
    pub root: PathBuf,
    /// The same place in the repository's main worktree, which all its worktrees save their answers
    /// and their trust under. Outside a linked worktree, that is the root.
    pub main_root: PathBuf,
    /// False for a run that starts in `/` or HOME, which are too much to hand over unasked.
    pub is_project: bool,
    /// The git directories of the workspace's repository. Those of a linked worktree or a submodule
    /// lie outside it.
    pub git_directories: Vec<PathBuf>,
    /// `$XDG_CONFIG_HOME/guard`.
    pub config_dir: Option<PathBuf>,
    /// `$XDG_STATE_HOME/guard`, or a private temporary directory where that cannot be written.
    pub state_dir: PathBuf,
    pub provenance: Provenance,
    /// The files that the run made. They belong to `provenance`.
    pub created: Arc<FileSet>,
    protected: Protected,
}

impl Workspace {
    /// Finds it from the current directory and the environment, unless the user has named its
    /// `root`.
    pub fn find(root: Option<&Path>) -> anyhow::Result<Self> {
        let cwd = std::env::current_dir().context("cannot find the current directory")?;
        let home = crate::sys::nss::home_directory().filter(|home| home.is_absolute());
        let named =
            |variable, usual| path_in(variable).or_else(|| Some(home.as_ref()?.join(usual)));
        let (config, state) = (
            named("XDG_CONFIG_HOME", ".config"),
            named("XDG_STATE_HOME", ".local/state"),
        );
        let mut workspace = Self::at(cwd, home.as_deref(), root)?;
        workspace.config_dir = config.map(|config| workspace.add_protected(&config.join("guard")));
        workspace.state_dir = directories::usable_state(
            state.map(|state| workspace.add_protected(&state.join("guard"))),
        );
        workspace.protect(&workspace.state_dir);
        // A later run may be started without the variables.
        for usual in home
            .iter()
            .flat_map(|home| [home.join(".config/guard"), home.join(".local/state/guard")])
        {
            workspace.protect(&usual);
        }
        let invoked = std::env::args_os()
            .next()
            .and_then(|name| program_on_path(name.as_ref()));
        for binary in std::env::current_exe().iter().chain(&invoked) {
            workspace.protect(binary);
        }
        Ok(workspace)
    }

    /// The workspace of a run that starts in the resolved `cwd`, with no directories of guard's own
    /// yet.
    pub fn at(cwd: PathBuf, home: Option<&Path>, root: Option<&Path>) -> anyhow::Result<Self> {
        // Containers give a user without an entry in /etc/passwd the home `/`.
        let home = home.map(resolve).filter(|home| home.parent().is_some());
        let is_too_wide = |directory: &Path| {
            directory.parent().is_none()
                || home.as_ref().is_some_and(|home| {
                    home == directory
                        || (home.parent() == Some(directory) && directory.ends_with("home"))
                })
        };
        let chosen = root.map(|named| resolve(&cwd.join(named)));
        if let Some(chosen) = &chosen {
            ensure!(
                chosen.is_dir(),
                "the workspace {} is not a directory",
                chosen.display()
            );
            ensure!(
                chosen.parent().is_some(),
                "the workspace cannot be /; name the project's directory"
            );
        }
        let repository = Repository::around(chosen.as_ref().unwrap_or(&cwd), is_too_wide);
        let is_project = chosen.is_some() || !is_too_wide(&cwd);
        let top = repository.as_ref().map(|repository| repository.top.clone());
        let root = chosen
            .or_else(|| top.clone())
            .unwrap_or_else(|| cwd.clone());
        let main_root = repository.as_ref().and_then(|repository| {
            let inner = root.strip_prefix(&repository.top).ok()?;
            Some(repository.main_worktree()?.iter().chain(inner).collect())
        });
        let git_directories = repository
            .iter()
            .flat_map(Repository::directories)
            .collect();
        let top = top.unwrap_or_else(|| root.clone());
        let provenance = Provenance::new(Snapshot::new(top, repository, home.clone()));
        Ok(Self {
            main_root: main_root.unwrap_or_else(|| root.clone()),
            git_directories,
            config_dir: None,
            state_dir: PathBuf::new(),
            created: provenance.created.clone(),
            provenance,
            protected: Protected::default(),
            cwd,
            home,
            root,
            is_project,
        })
    }

    /// Whether `path` is the root or lies in it.
    pub fn contains(&self, path: &Path) -> bool {
        // A home directory within the root is not handed over with it.
        let is_nearer = |home: &PathBuf| {
            home.as_os_str().len() > self.root.as_os_str().len() && is_under(path, home)
        };
        self.is_project && is_under(path, &self.root) && !self.home.as_ref().is_some_and(is_nearer)
    }

    /// Whether `path` lies in the workspace or in one of its git directories.
    pub fn in_repository(&self, path: &Path) -> bool {
        self.contains(path) || self.in_git_directory(path)
    }

    /// The root, and the home directory.
    pub fn bases(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.root].into_iter().chain(&self.home)
    }

    /// Whether `path` is the home directory or lies in it.
    pub fn in_home(&self, path: &Path) -> bool {
        self.home.as_ref().is_some_and(|home| is_under(path, home))
    }

    /// Whether `path` lies in one of the git directories.
    pub fn in_git_directory(&self, path: &Path) -> bool {
        self.git_directories
            .iter()
            .any(|directory| is_under(path, directory))
    }

    /// A path as a person writes it: from `directory`, or from HOME after `~`.
    pub fn locate(&self, directory: &Path, path: &Path) -> PathBuf {
        let in_home = path
            .strip_prefix("~")
            .ok()
            .zip(self.home.as_ref())
            .map(|(rest, home)| home.join(rest));
        in_home
            .unwrap_or_else(|| directory.join(path))
            .components()
            .collect()
    }

    /// Counts `path` (a file, or a directory with all in it) as guard's own: the agent cannot
    /// change it in any mode, nor move the directories and links that lead to it. It need not
    /// exist.
    pub fn protect(&self, path: &Path) {
        self.add_protected(&self.cwd.join(path));
    }

    fn add_protected(&self, path: &Path) -> PathBuf {
        let inner = self
            .bases()
            .find_map(|base| Some((&**base, path.strip_prefix(base).ok()?)));
        let (base, rest) = inner.unwrap_or(("/".as_ref(), path.strip_prefix("/").unwrap_or(path)));
        self.protected.add(base, rest)
    }

    /// Whether `file` is guard's own.
    pub fn is_protected(&self, file: &File) -> bool {
        self.protected.holds(file)
    }

    /// As [`Self::protect`], for code that guard itself runs while the run goes on.
    pub fn protect_code(&self, path: &Path) {
        self.protected
            .add_code(self.add_protected(&self.cwd.join(path)));
    }

    /// Whether `path` is the workspace's `.guard` or lies in it, and a change to it would not reach
    /// the live run.
    pub fn is_versioned_policy(&self, path: &Path) -> bool {
        below(path, &self.root).is_some_and(|inner| inner.starts_with(".guard"))
            && !self.protected.is_code(path)
    }

    /// Whether a commit from before the run holds `version` at `path`.
    pub fn git_held(&self, path: &Path, version: Version) -> bool {
        let history = self.provenance.git.history_at(path, &|it| self.is_old(it));
        history.is_some_and(|(history, path)| history.holds(path, version))
    }

    /// What the branches held at `path` before the run.
    pub fn committed_versions(&self, path: &Path) -> Vec<Vec<u8>> {
        let history = self.provenance.git.history_at(path, &|it| self.is_old(it));
        history.map_or_else(Vec::new, |(history, path)| history.latest_versions(path))
    }

    fn is_old(&self, file: &Path) -> bool {
        file.symlink_metadata()
            .is_ok_and(|found| self.provenance.is_unmoved(&found))
    }

    /// The hooks and further settings that git's settings name by now.
    pub fn named_by_git_now(&self) -> NamedFiles {
        self.provenance.git.named_now()
    }

    /// Guard's own files below `directory`, and the links there that lead to any.
    pub fn protected_below(&self, directory: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        self.protected.below(directory)
    }

    /// Whether `path` is a directory or link on the way to one of guard's own files.
    pub fn leads_to_protected(&self, path: &Path) -> bool {
        self.protected.is_reached_through(path)
    }

    /// The hooks and further settings that git's settings named before the run.
    pub fn named_by_git(&self) -> &NamedFiles {
        self.provenance.git.named()
    }
}
