//! The files that a turn changed, in the order in which they deserve a look.

use std::path::PathBuf;
use std::sync::Arc;

use super::text_view::{DIM, Line, PLAIN, RED, YELLOW};
use crate::audit::Run;
use crate::cli::output::short;
use crate::inspect::{Context, RunsLater};
use crate::text::counted;
use crate::undo::{Change, Checkpoint, Comparison, Selection, Span, is_bookkeeping};

/// A turn's number, or `None` for the whole run.
pub type Turn = Option<u32>;

#[derive(Clone, Copy)]
pub enum Rank {
    /// With the reason.
    RunsLater(&'static str),
    Ordinary,
    /// In a cache, build output, the agent's state or a git directory.
    Scratch,
}

pub struct File {
    pub change: Change,
    pub rank: Rank,
}

/// Tells a file from the others of its turn, however the list changes: its path before and after.
#[derive(Clone, PartialEq)]
pub struct FileKey(pub [Option<PathBuf>; 2]);

impl File {
    pub fn key(&self) -> FileKey {
        FileKey(self.sides().map(|path| path.cloned()))
    }

    pub fn is(&self, key: &FileKey) -> bool {
        self.sides() == key.0.each_ref().map(Option::as_ref)
    }

    fn sides(&self) -> [Option<&PathBuf>; 2] {
        [&self.change.old, &self.change.new].map(|side| side.as_ref().map(|side| &side.path))
    }
}

pub struct Files {
    pub comparison: Comparison,
    pub list: Arc<Vec<File>>,
    /// What the list leaves out.
    pub notes: Vec<Line>,
}

impl Files {
    pub fn read(
        run: &Run,
        turn: Option<&Checkpoint>,
        context: &Context,
        runs_later: &RunsLater,
    ) -> anyhow::Result<Self> {
        let comparison = Comparison::of(run, turn.map_or(Span::default(), Checkpoint::turn))?;
        let mut changes = comparison.changes(&Selection::default());
        let all = changes.len();
        changes.retain(|change| !is_bookkeeping(change.path(), &context.workspace));
        let mut list: Vec<_> = changes
            .into_iter()
            .map(|change| File {
                rank: rank(&change, runs_later),
                change,
            })
            .collect();
        list.sort_by_key(|file| match file.rank {
            Rank::RunsLater(_) if !file.change.is_agent_state => 0,
            Rank::RunsLater(_) => 1,
            Rank::Ordinary => 2,
            Rank::Scratch => 3,
        });
        let mut notes = Vec::new();
        for (path, errno) in comparison.unreadable_directories() {
            let name = short(&path, &context.workspace);
            notes.push(Line::new(
                format!("cannot look into {name}: {}", errno.desc()),
                RED,
            ));
        }
        if let count @ 1.. = comparison.unrecorded() {
            let files = counted(count, "new file");
            let note =
                format!("not kept: {files} in temporary directories, caches or build output");
            notes.push(Line::new(note, YELLOW));
        }
        if let count @ 1.. = all - list.len() {
            let style = if list.is_empty() { PLAIN } else { DIM };
            let files = counted(count as u64, "file");
            notes.push(Line::new(
                format!("not listed: {files} of git's own"),
                style,
            ));
        }
        Ok(Self {
            comparison,
            list: Arc::new(list),
            notes,
        })
    }
}

fn rank(change: &Change, runs_later: &RunsLater) -> Rank {
    // An empty directory runs nothing, but a renamed one brings its files along.
    let mut sides = change
        .new
        .iter()
        .chain(&change.old)
        .filter(|side| change.is_renamed || !side.stamp.is_directory());
    let is_gits = change.path().iter().any(|name| name == ".git");
    let reason = sides.find_map(|side| {
        runs_later.reason(&side.path, side.stamp.mode & libc::S_IFMT == libc::S_IFLNK)
    });
    match reason {
        Some(reason) => Rank::RunsLater(reason),
        None if change.is_scratch || change.is_agent_state || is_gits => Rank::Scratch,
        None => Rank::Ordinary,
    }
}
