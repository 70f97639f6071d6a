//! The `--workspace` option of the subcommands that load no policy.

use std::path::PathBuf;

use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct WorkspaceOption {
    /// The workspace [default: the enclosing git work tree, or the current directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl WorkspaceOption {
    pub fn find(&self) -> anyhow::Result<Workspace> {
        Workspace::find(self.workspace.as_deref())
    }
}
