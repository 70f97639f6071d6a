//! Reverting a file or a turn: first what would happen, then what has.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::commands::effects;
use super::files::{FileKey, Turn};
use super::text_view::{BOLD, CYAN, DIM, GREEN, Line, PLAIN, RED, YELLOW};
use crate::audit::Run;
use crate::cli::output::short;
use crate::text::{self, counted};
use crate::undo::{
    Action, Checkpoint, Obstacle, Plan, Selection, Span, Timeline, Undo, is_bookkeeping,
};
use crate::workspace::Workspace;

/// How many steps, and how many problems, are listed.
const LISTED: usize = 1000;

#[derive(Clone, PartialEq)]
pub struct Target {
    pub turn: Turn,
    pub file: Option<FileKey>,
}

/// What the user is asked to agree to.
#[derive(PartialEq)]
pub struct Proposal {
    pub target: Target,
    steps: Vec<(Action, PathBuf, Option<PathBuf>)>,
    obstacles: Vec<(PathBuf, Obstacle)>,
    pub has_work: bool,
}

pub struct Outcome {
    pub is_complete: bool,
    pub summary: String,
    pub lines: Vec<Line>,
}

impl Target {
    fn selection(&self) -> Selection {
        Selection(
            self.file
                .iter()
                .flat_map(|key| key.0.clone())
                .flatten()
                .collect(),
        )
    }

    /// The turn is looked up anew, since a span that was the latest turn's may now hold later ones.
    fn plan(&self, undo: &Undo, run: &Run) -> anyhow::Result<(Plan, Option<Checkpoint>)> {
        let mut turn = None;
        if self.turn.is_some() {
            let mut turns = Timeline::of(run).checkpoints()?.into_iter();
            let found = turns.find(|turn| Some(turn.number) == self.turn);
            turn = Some(found.context("the turn has no changes any more")?);
        }
        let span = turn.as_ref().map_or(Span::default(), Checkpoint::to_revert);
        Ok((undo.plan(span)?, turn))
    }
}

impl Proposal {
    fn of(target: &Target, plan: &Plan) -> Self {
        Self {
            target: target.clone(),
            steps: plan.steps(),
            obstacles: plan.obstacles(),
            has_work: !plan.is_empty()
                || plan.comparison().unreadable_directories().next().is_some(),
        }
    }
}

/// It does not hold a live run up while the user reads.
pub fn propose(
    target: &Target,
    run: &Run,
    workspace: &Workspace,
) -> anyhow::Result<(Proposal, Vec<Line>)> {
    let undo = Undo::preview(run.clone(), target.selection(), false)?;
    let (plan, turn) = target.plan(&undo, run)?;
    let proposal = Proposal::of(target, &plan);
    // What stays comes first, where a long list of steps cannot push it off the screen.
    let mut lines = left_alone("Will be left alone:", &proposal.obstacles, workspace);
    if target.file.is_none() {
        lines.extend(effects(run, turn.as_ref()));
        if let count @ 1.. = plan.comparison().unrecorded() {
            let files = counted(count, "new file");
            lines.push(Line::new(
                format!("not kept, and so not removed: {files}"),
                YELLOW,
            ));
        }
    }
    if !lines.is_empty() {
        lines.push(Line::new("", PLAIN));
    }
    let (own, steps): (Vec<_>, Vec<_>) = proposal
        .steps
        .iter()
        .partition(|(_, path, _)| is_bookkeeping(path, workspace));
    lines.push(match proposal.has_work {
        true => Line::new("Will be done:", BOLD),
        false => Line::new("There is nothing that can be reverted.", BOLD),
    });
    lines.extend(list(&steps, |(action, path, to)| {
        let (word, style) = match action {
            Action::Remove => ("remove", RED),
            Action::Recreate => ("restore", GREEN),
            Action::MoveBack => ("move", CYAN),
            Action::Revert => ("revert", YELLOW),
            Action::Merge => ("merge", PLAIN.magenta()),
        };
        let rest = match to {
            Some(to) => format!(" back to {}", short(to, workspace)),
            None if *action == Action::Merge => ", keeping the other changes to it".into(),
            None => String::new(),
        };
        Line::new(format!("{word:8}{}{rest}", short(path, workspace)), style)
    }));
    if !own.is_empty() {
        let files = counted(own.len() as u64, "file");
        let text = format!("and {files} of git's own: its objects, references and index");
        lines.push(Line::new(text, PLAIN).after("  "));
    }
    for (path, _) in plan.comparison().unreadable_directories() {
        let name = short(&path, workspace);
        let text = format!("and the changes in {name}, which has to be opened first");
        lines.push(Line::new(text, PLAIN).after("  "));
    }
    Ok((proposal, lines))
}

/// `progress` says whether to go on.
pub fn perform(
    agreed: &Proposal,
    run: &Run,
    workspace: &Workspace,
    progress: &mut dyn FnMut(usize, usize) -> bool,
) -> anyhow::Result<Outcome> {
    let undo = Undo::begin(run.clone(), agreed.target.selection(), false)?;
    let (plan, _) = agreed.target.plan(&undo, run)?;
    ensure!(
        Proposal::of(&agreed.target, &plan) == *agreed,
        "the files have changed since that list was made, so nothing was reverted; try again"
    );
    let report = undo.perform(plan, workspace, progress)?;
    let verb = if report.was_interrupted {
        "stopped after"
    } else {
        "reverted"
    };
    let way_back = match report.run.as_ref().filter(|_| !report.is_final) {
        Some(own) => format!("to take that back: guard undo {}", own.id),
        None => "the disk was full, so that cannot be taken back".into(),
    };
    let summary = format!(
        "{verb} {}; {way_back}",
        counted(report.files_changed as u64, "file")
    );
    let mut lines = vec![Line::new(&summary, PLAIN)];
    lines.extend(list(&report.failures, |(path, error)| {
        let name = short(path, workspace);
        Line::new(format!("cannot restore {name}: {}", text::show(error)), RED)
    }));
    lines.extend(left_alone("Left alone:", &report.obstacles, workspace));
    Ok(Outcome {
        is_complete: report.is_complete(),
        summary,
        lines,
    })
}

fn left_alone(title: &str, obstacles: &[(PathBuf, Obstacle)], workspace: &Workspace) -> Vec<Line> {
    let mut lines = list(obstacles, |(path, obstacle)| {
        Line::new(
            format!("{}: {}", short(path, workspace), obstacle.reason()),
            YELLOW,
        )
    });
    if !lines.is_empty() {
        lines.insert(0, Line::new(title, BOLD));
    }
    lines
}

fn list<T>(items: &[T], describe: impl Fn(&T) -> Line) -> Vec<Line> {
    let more = items.len().saturating_sub(LISTED);
    let rest = (more > 0).then(|| Line::new(format!("and {more} more"), DIM));
    let lines = items.iter().take(LISTED).map(describe).chain(rest);
    lines.map(|line| line.after("  ")).collect()
}
