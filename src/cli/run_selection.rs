//! The run and the paths that `guard diff` and `guard undo` are about.

use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::{Timestamp, ZonedDateTime, civil};

use super::workspace_option::WorkspaceOption;
use crate::approval::control::Client;
use crate::audit::Run;
use crate::text;
use crate::undo::{Comparison, Selection, Span, Timeline};
use crate::workspace::{self, Workspace};

#[derive(clap::Args)]
pub struct RunSelection {
    /// A run's id from `guard runs`, or its start [default: the latest run in this workspace that is live or changed a file]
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
        let run = find_run(&workspace, self.run.as_deref())?;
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

/// The run `id`. Without one, the latest that is of interest: a look around, such as `git status`,
/// does not hide the run before it.
pub fn find_run(workspace: &Workspace, id: Option<&str>) -> anyhow::Result<Run> {
    let latest = Run::find(workspace, id)?;
    if id.is_some() || !has_changed_nothing(&latest) {
        return Ok(latest);
    }
    let mut runs = Run::all(workspace)?.into_iter();
    let Some(run) =
        runs.find(|run| run.is_in(workspace) && !run.is_undo() && !has_changed_nothing(run))
    else {
        return Ok(latest);
    };
    text::tell(format_args!(
        "run {} changed no file; this is about the earlier run {}",
        latest.id, run.id
    ));
    Ok(run)
}

fn has_changed_nothing(run: &Run) -> bool {
    let is_empty = |comparison: Comparison| {
        comparison.changes(&Selection::default()).is_empty() && comparison.unrecorded() == 0
    };
    run.last_record().is_some()
        && run.undo_size().is_none_or(|size| size.files == 0)
        && Comparison::of(run, Span::default()).is_ok_and(is_empty)
        && crate::audit::unreachable_effects(run, None).is_empty()
}

/// The run `id`, or the latest live one in the workspace, and its control socket.
pub fn connect_to_live_run(
    workspace: &Workspace,
    id: Option<&str>,
) -> anyhow::Result<(Run, Client)> {
    let run = match id {
        Some(id) => Run::find(workspace, Some(id))?,
        None => Run::all(workspace)?
            .into_iter()
            .find(|run| run.is_live() && run.is_in(workspace) && !run.is_undo())
            .with_context(|| {
                format!(
                    "no live run in {}; `guard runs --all` lists every run",
                    workspace.root.display()
                )
            })?,
    };
    let client =
        Client::connect(&run.directory)?.with_context(|| format!("run {} has ended", run.id))?;
    Ok((run, client))
}

/// All of `run` from the checkpoint with this name or number. With `may_be_time`, a time will do.
pub fn span_since(run: &Run, point: &str, may_be_time: bool) -> anyhow::Result<Span> {
    if let Some(checkpoint) = Timeline::of(run).named(point)? {
        return Ok(checkpoint.since());
    }
    let what = if may_be_time {
        ", and that is no time like 14:30 or 10m"
    } else {
        ""
    };
    let time = parse_time(point, &ZonedDateTime::now())
        .filter(|_| may_be_time)
        .with_context(|| {
            format!(
                "run {0} has no checkpoint `{point}`{what}; `guard checkpoints {0}` lists them",
                run.id
            )
        })?;
    Timeline::of(run).since_time(time)
}

/// A moment with or without its zone, a time of day, or how long ago.
fn parse_time(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Some(moment);
    } else if let Ok(local) = text.parse::<civil::DateTime>() {
        return Some(
            local
                .to_zoned_datetime(now.time_zone().clone())
                .ok()?
                .timestamp(),
        );
    } else if let Some(time) = text
        .parse::<civil::Time>()
        .ok()
        .filter(|_| text.contains(':'))
    {
        let today = now.with().time(time).build().ok()?;
        return Some(
            if today > *now {
                today.yesterday().ok()?
            } else {
                today
            }
            .timestamp(),
        );
    }
    let ago = text.parse::<jiff::Span>().ok()?.abs();
    Some(now.checked_sub(ago).ok()?.timestamp())
}
