//! Where a run takes place: the facts about this machine and workspace that verdicts depend on.

mod created;
mod directories;
mod git;
mod paths;
mod protected;
mod revision;

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

pub use created::Created;
pub use directories::{find_program, path_in, program_on_path};
pub use git::{NamedFiles, Repository, read_git_settings, staged_digest};
pub use paths::{
    below, is_under, join_as_written, read_regular, read_start, read_unmoved, resolve,
    resolve_where, trace,
};
pub use revision::Revision;

use self::git::{Snapshot, Stamp};
use self::protected::Protected;
use crate::request::{Edit, File};

/// The name of every run's control socket. No run may reach, move or link a file of this name.
pub const CONTROL_SOCKET: &str = "guard-control.sock";

/// The surroundings of a run. All paths are absolute and free of links.
#[derive(Debug)]
pub struct Workspace {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// What relative rules and saved answers refer to. Whether the agent may change it is [`Self::contains`].
    pub root: PathBuf,
    /// False for a run that starts in `/` or HOME, which are too much to hand over unasked.
    pub is_project: bool,
    /// The git directories of the workspace's repository. Those of a linked worktree or a submodule lie outside it.
    pub git_directories: Vec<PathBuf>,
    /// `$XDG_CONFIG_HOME/guard`.
    pub config_dir: Option<PathBuf>,
    /// `$XDG_STATE_HOME/guard`, or a private temporary directory where that cannot be written.
    pub state_dir: PathBuf,
    pub created: Created,
    own: Protected,
    git: Snapshot,
}

impl Workspace {
    /// Looks around, from the current directory and the environment.
    pub fn find(workspace: Option<&Path>) -> anyhow::Result<Self> {
        let cwd = std::env::current_dir().context("cannot find the current directory")?;
        let home = crate::sys::nss::home_directory().filter(|home| home.is_absolute());
        let named =
            |variable, usual| path_in(variable).or_else(|| Some(home.as_ref()?.join(usual)));
        let (config, state) = (
            named("XDG_CONFIG_HOME", ".config"),
            named("XDG_STATE_HOME", ".local/state"),
        );
        let mut workspace = Self::at(cwd, home.as_deref(), workspace)?;
        workspace.config_dir = config.map(|config| workspace.add_own(&config.join("guard")));
        workspace.state_dir =
            directories::usable_state(state.map(|state| workspace.add_own(&state.join("guard"))));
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
        std::env::current_exe()
            .iter()
            .chain(&invoked)
            .for_each(|binary| workspace.protect(binary));
        Ok(workspace)
    }

    /// The workspace in the resolved directory `cwd`, with no directories of guard's own yet.
    pub fn at(cwd: PathBuf, home: Option<&Path>, workspace: Option<&Path>) -> anyhow::Result<Self> {
        // Containers give a user without an entry in /etc/passwd the home `/`.
        let home = home.map(resolve).filter(|home| home.parent().is_some());
        let is_too_wide = |directory: &Path| {
            let holds_homes =
                |home: &PathBuf| home.parent() == Some(directory) && directory.ends_with("home");
            directory.parent().is_none()
                || home
                    .as_ref()
                    .is_some_and(|home| home == directory || holds_homes(home))
        };
        let chosen = workspace.map(|named| resolve(&cwd.join(named)));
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
        let workspace = chosen
            .or_else(|| top.clone())
            .unwrap_or_else(|| cwd.clone());
        Ok(Self {
            git_directories: repository
                .as_ref()
                .map(Repository::directories)
                .unwrap_or_default(),
            git: Snapshot::new(
                top.unwrap_or_else(|| workspace.clone()),
                repository,
                home.clone(),
            ),
            config_dir: None,
            state_dir: PathBuf::new(),
            created: Created::default(),
            own: Protected::default(),
            cwd,
            home,
            root: workspace,
            is_project,
        })
    }

    /// Whether `path` is the workspace or lies in it.
    pub fn contains(&self, path: &Path) -> bool {
        let is_in_a_nearer_home = |home: &PathBuf| {
            home.as_os_str().len() > self.root.as_os_str().len() && is_under(path, home)
        };
        self.is_project
            && is_under(path, &self.root)
            && !self.home.as_ref().is_some_and(is_in_a_nearer_home)
    }

    /// Whether `path` lies in the workspace or in one of its git directories.
    pub fn in_repository(&self, path: &Path) -> bool {
        self.contains(path)
            || self
                .git_directories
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

    /// Whether this run made `file`.
    pub fn is_new(&self, file: &File) -> bool {
        file.found
            .is_some_and(|found| self.created.contains(found.id))
    }

    /// Counts `path` (a file, or a directory with all in it) as guard's own: the agent cannot change it in any mode,
    /// nor move the directories and links that lead to it. It need not exist.
    pub fn protect(&self, path: &Path) {
        self.add_own(&self.cwd.join(path));
    }

    fn add_own(&self, path: &Path) -> PathBuf {
        let mut resolved = [&self.root].into_iter().chain(&self.home);
        let inner = resolved.find_map(|base| Some((&**base, path.strip_prefix(base).ok()?)));
        let (base, rest) = inner.unwrap_or(("/".as_ref(), path.strip_prefix("/").unwrap_or(path)));
        self.own.add(base, rest)
    }

    /// Whether `file` is guard's own.
    pub fn is_protected(&self, file: &File) -> bool {
        self.own.holds(file)
    }

    /// Whether `path` is a directory or link on the way to one of guard's own files.
    pub fn leads_to_protected(&self, path: &Path) -> bool {
        self.own.is_reached_through(path)
    }

    /// Must see each change before it is made, so that git's view of the workspace stays the one from before the run.
    pub fn before_change(&self, edit: &Edit) {
        self.git.before_change(edit);
    }

    /// Whether git ignores `path`, by the rules from before the run.
    pub fn is_ignored(&self, path: &Path, is_directory: bool) -> bool {
        self.git.matches_ignore_rules(path, is_directory)
            && (is_directory || !self.is_tracked(path))
    }

    /// Whether git tracked the file `path` before the run.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.git.stamp(path).is_some()
    }

    /// Whether git has the content of the file `path`: it is tracked, and has not changed since git last looked.
    pub fn is_restorable(&self, path: &Path, metadata: &Metadata) -> bool {
        self.git.stamp(path) == Some(Stamp::from(metadata))
    }

    /// The hooks and further settings that git's settings named before the run.
    pub fn named_by_git(&self) -> &NamedFiles {
        self.git.named()
    }

    /// The paths under `path` (or `path` itself) that git tracked before the run.
    pub fn tracked(&self, path: &Path) -> Vec<PathBuf> {
        self.git.tracked(path)
    }
}
