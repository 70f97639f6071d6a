//! The `--workspace` option of the subcommands that load no policy.

use std::path::PathBuf;

use crate::scene::Scene;

#[derive(clap::Args)]
pub struct Place {
    /// The workspace [default: the enclosing git work tree, or the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Place {
    pub fn scene(&self) -> anyhow::Result<Scene> {
        Scene::find(self.workspace.as_deref())
    }
}
