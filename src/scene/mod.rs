//! Where a run takes place: the facts about this machine and workspace that verdicts depend on.

mod created;

use std::path::{Path, PathBuf};

pub use created::Created;

/// The name of every run's control socket. No run may reach, move or link a file of this name.
pub const CONTROL_SOCKET: &str = "guard-control.sock";

/// The surroundings of a run. All paths are absolute and free of links.
#[derive(Debug)]
pub struct Scene {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    pub workspace: PathBuf,
    /// `$XDG_CONFIG_HOME/guard`.
    pub config_dir: Option<PathBuf>,
    /// `$XDG_STATE_HOME/guard`, or a private temporary directory where that cannot be written.
    pub state_dir: PathBuf,
    pub created: Created,
}

impl Scene {
    /// Looks around, from the current directory and the environment.
    pub fn find(workspace: Option<&Path>) -> anyhow::Result<Self> {
        // SKELETON
        let cwd = std::env::current_dir()?;
        let home = std::env::home_dir();
        Ok(Self {
            workspace: workspace.map_or_else(|| cwd.clone(), Path::to_owned),
            config_dir: home.as_ref().map(|home| home.join(".config/guard")),
            state_dir: home.clone().unwrap_or_else(std::env::temp_dir).join(".local/state/guard"),
            cwd,
            home,
            created: Created::default(),
        })
    }

    /// Counts `path` (a file, or a directory with all in it) as guard's own: the agent cannot change it in any mode.
    /// Call it while the run is being set up.
    pub fn protect(&self, _path: &Path) {
        // SKELETON
    }

    /// Whether git ignores `path`.
    pub fn is_ignored(&self, _path: &Path, _is_directory: bool) -> bool {
        false // SKELETON
    }

    /// The paths under `path` (or `path` itself) that git tracks.
    pub fn tracked(&self, _path: &Path) -> Vec<PathBuf> {
        Vec::new() // SKELETON
    }
}
