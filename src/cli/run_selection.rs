//! The run and the paths that `guard diff` and `guard undo` are about.

use std::path::{Path, PathBuf};

use super::workspace_option::WorkspaceOption;
use crate::audit::Run;
use crate::undo::Selection;
use crate::workspace::{self, Workspace};

#[derive(clap::Args)]
pub struct RunSelection {
    /// A run's id from `guard runs`, or its start [default: the latest run in this workspace]
    run: Option<String>,
    /// Only this file or directory, by its name before or after the run; repeatable
    #[arg(long, value_name = "PATH")]
    path: Vec<PathBuf>,
    #[command(flatten)]
    workspace: WorkspaceOption,
}

impl RunSelection {
    pub fn find(&self) -> anyhow::Result<(Workspace, Run, Selection)> {
        let workspace = self.workspace.find()?;
        let run = Run::find(&workspace, self.run.as_deref())?;
        // A link on the way may be the user's own, or one that the run left in a directory's place.
        let readings = |path: &PathBuf| {
            let whole = workspace.cwd.join(path);
            let is_on_the_way = |link: &Path| link.file_name() != whole.file_name();
            [
                workspace::join_as_written(&workspace.cwd, path),
                workspace::resolve_where(&workspace.cwd, path, &is_on_the_way),
            ]
        };
        let selection = Selection(self.path.iter().flat_map(readings).collect());
        Ok((workspace, run, selection))
    }

    /// What to add to "nothing", if only some paths were looked at.
    pub fn limit(&self) -> &'static str {
        if self.path.is_empty() {
            ""
        } else {
            " at the given paths"
        }
    }
}
