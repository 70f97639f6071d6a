//! What a program outside the run, such as the user's formatter, writes on the run's behalf.

use std::os::fd::AsFd;
use std::path::Path;

use super::Journal;
use crate::debug::OrLog;
use crate::inspect::Context;
use crate::request::{Edit, File, FileId, Kind, Op};
use crate::undo::files::{FileAt, Opener, Stamp};
use crate::workspace::Author;

impl Journal {
    /// Runs `work`, with no lock held. If the file at `path` is as the run left it, what happens to
    /// it meanwhile is a part of the run's change.
    pub fn delegate(&self, path: &Path, work: &dyn Fn()) {
        let file = File::at(path.to_owned());
        let context = self.context.as_ref();
        let begun =
            context.and_then(|context| Some((context, self.begin_delegation(context, &file)?)));
        work();
        if let Some((context, id)) = begun {
            self.adopt_replacement(context, &file);
            context.workspace.provenance.authors.end_delegation(id);
        }
    }

    /// The file is kept and followed as if the run had opened it for writing.
    fn begin_delegation(&self, context: &Context, file: &File) -> Option<FileId> {
        let authors = &context.workspace.provenance.authors;
        let id = file.id().filter(|_| file.kind() == Some(Kind::Regular))?;
        let mut opener = Opener::default();
        let location = opener.locate(&file.path).or_log()?;
        if !authors.of(id, location).is_run() {
            return None;
        }
        let edit = Edit::new(Op::Write, file.clone());
        let kept = self.keep(&edit, location, None).or_log()?;
        // No writer holds it open, so it must not be looked at before it is marked.
        authors.enter(id, location, false);
        kept.done();
        authors.begin_delegation(id);
        authors.leave(id);
        Some(id)
    }

    /// For a program that saves by renaming a new file over the `old` one.
    fn adopt_replacement(&self, context: &Context, old: &File) -> Option<()> {
        let provenance = &context.workspace.provenance;
        let _gate = self.gate.read();
        let mut opener = Opener::default();
        let new = opener.locate(&old.path).ok()?.read().ok()?;
        let location = FileAt::Object(new.as_fd());
        let id = Stamp::of(location).ok()?.id;
        if provenance.authors.of(id, location) != Author::Unknown {
            return None;
        }
        provenance.authors.changed(&new);
        if provenance.is_made(old) {
            let vacant = File {
                path: old.path.clone(),
                found: None,
            };
            context.after_change(&Edit::new(Op::Create, vacant), 0, || Some(id));
        }
        Some(())
    }
}
