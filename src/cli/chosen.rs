//! The run and the paths that `guard diff` and `guard undo` are about.

use std::path::{Path, PathBuf};

use super::place::Place;
use crate::audit::Run;
use crate::scene::{self, Scene};
use crate::undo::Selection;

#[derive(clap::Args)]
pub struct Chosen {
    /// A run's id from `guard runs`, or its start [default: the latest run in this workspace]
    run: Option<String>,
    /// Only this file or directory, by its name before or after the run; repeatable
    #[arg(long, value_name = "PATH")]
    path: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
}

impl Chosen {
    pub fn find(&self) -> anyhow::Result<(Scene, Run, Selection)> {
        let scene = self.place.scene()?;
        let run = Run::find(&scene, self.run.as_deref())?;
        // A link on the way may be the user's own, or one that the run left in a directory's place.
        let readings = |path: &PathBuf| {
            let whole = scene.cwd.join(path);
            let is_on_the_way = |link: &Path| link.file_name() != whole.file_name();
            [
                scene::join_as_written(&scene.cwd, path),
                scene::resolve_where(&scene.cwd, path, &is_on_the_way),
            ]
        };
        let selection = Selection(self.path.iter().flat_map(readings).collect());
        Ok((scene, run, selection))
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
