//! A run's changes, as far as a report has room for them.

use crate::audit::Run;
use crate::audit::report::{Diff, FileDiff};
use crate::inspect::Context;
use crate::text;
use crate::undo::{Comparison, Selection, Span, is_bookkeeping};

const MOST_FILES: usize = 1000;
/// The most bytes of one file's patch, and of all together.
const LARGEST: (usize, usize) = (64 << 10, 2 << 20);

pub fn of(run: &Run, context: &Context) -> Diff {
    let comparison = match Comparison::of(run, Span::default()) {
        Ok(comparison) => comparison,
        Err(error) => {
            return Diff {
                failure: Some(text::show(format_args!("{error:#}"))),
                ..Diff::default()
            };
        }
    };
    let Context {
        workspace, places, ..
    } = context;
    let (mut diff, mut bytes) = (Diff::default(), 0);
    for change in comparison.changes(&Selection(Vec::new())) {
        let path = change.path();
        if change.is_scratch || places.at(path).is_scratch() || is_bookkeeping(path, workspace) {
            diff.hidden += 1;
            continue;
        }
        if diff.files.len() == MOST_FILES || bytes > LARGEST.1 {
            diff.unlisted += 1;
            continue;
        }
        let is_secret = change.paths().any(|path| places.is_credential(path));
        let Some(patch) = comparison.patch(&change, false, is_secret) else {
            continue;
        };
        // A slice takes what fits, and then fails the write.
        let mut buffer = vec![0; LARGEST.0];
        let mut room = &mut buffer[..];
        let written = patch.write(&mut room, &workspace.root, &|_| anstyle::Style::new());
        let length = LARGEST.0 - room.len();
        bytes += length;
        diff.files.push(FileDiff {
            name: text::show(path.strip_prefix(&workspace.root).unwrap_or(path).display()),
            counts: patch.counts(),
            patch: String::from_utf8_lossy(&buffer[..length]).into_owned(),
            is_cut: written.is_err(),
        });
    }
    diff
}
