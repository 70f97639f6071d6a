//! Changes to files that later run outside guard. `policies/startup.toml` explains the entries.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::guarded::{Guarded, Match};
use super::repositories;
use crate::inspect::Finding;
use crate::inspect::content::checkout::Checkout;
use crate::inspect::content::settings;
use crate::inspect::content::version::{self, Earlier};
use crate::inspect::patterns::data::{Entry, FreeIn, Helpers};
use crate::inspect::patterns::trie::cut;
use crate::request::{Caller, Edit, File, Kind, Label, Op};
use crate::role;
use crate::text::clip;
use crate::workspace::{IsScratch, Version, Workspace, below};

/// A directory with more active files than this does not become a repository unasked.
const MOST_ACTIVE_FILES: usize = 1000;
const REWRITERS: [&str; 3] = ["install", "cp", "tar"];

pub struct Startup {
    workspace: Arc<Workspace>,
    guarded: Guarded,
    pub earlier: Earlier,
}

impl Startup {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        Self {
            workspace: workspace.clone(),
            guarded: Guarded::new(workspace),
            earlier: Earlier::default(),
        }
    }

    /// Must see each change that has been made.
    pub fn after_change(&self, edit: &Edit) {
        self.guarded.after_change(edit);
    }

    pub fn finding(
        &self,
        edit: &Edit,
        caller: &dyn Caller,
        is_scratch: IsScratch,
    ) -> Option<Finding> {
        let watching = self.watching(edit, caller, is_scratch);
        let objection = watching.iter().find_map(|hit| {
            if self.is_harmless(edit, hit, caller)
                || self.moves_with_its_project(edit, hit, is_scratch)
            {
                return None;
            }
            Some(self.guarded.finding(
                hit,
                &edit.file.path,
                &self.objection(edit, hit, is_scratch)?,
            ))
        });
        objection.or_else(|| self.new_repository(edit, is_scratch))
    }

    /// Whether `edit` is to a guarded file, and some content would make it harmless.
    pub fn goes_by_content(&self, edit: &Edit, caller: &dyn Caller, is_scratch: IsScratch) -> bool {
        let watching = self.watching(edit, caller, is_scratch);
        !watching.is_empty() && watching.iter().all(|hit| !hit.value.by_name)
    }

    /// Whether an entry names `path`, or a directory around it.
    pub fn lists(&self, path: &Path) -> bool {
        self.guarded.lists(path)
    }

    pub fn has_settings(&self, path: &Path) -> bool {
        self.guarded
            .find(path, None, false)
            .iter()
            .any(|hit| hit.value.settings.is_some())
    }

    /// The entries that hold for the file of `edit`, when `caller` changes it.
    fn watching(&self, edit: &Edit, caller: &dyn Caller, is_scratch: IsScratch) -> Vec<Match> {
        let arriving = edit.source.as_ref().and_then(File::kind);
        let is_directory =
            arriving.or(edit.file.kind()) == Some(Kind::Directory) || edit.op == Op::Mkdir;
        // An empty directory runs nothing, and the entries of a moved one are judged one by one.
        // But whoever makes one among shared packages is about to add a package, and one question
        // now covers all that goes in it.
        let is_about_directory = is_directory && !is_about_access(edit.op);
        if edit.op == Op::Utimes || (is_about_directory && edit.file.found.is_some()) {
            return Vec::new();
        }
        let source = edit.source.as_ref().map(|source| &*source.path);
        let mut hits = self
            .guarded
            .find(&edit.file.path, source, edit.brings_link());
        let is_in_a_tools = |hit: &Match| {
            !hit.value.owners.is_empty() && hit.end < edit.file.path.as_os_str().len()
        };
        hits.retain(|hit| !is_about_directory || is_in_a_tools(hit));
        hits.retain(|hit| !hit.value.if_linked || is_written_through_a_link(edit));
        if hits
            .iter()
            .any(|hit| self.is_owner(caller, &edit.file.path, hit))
        {
            return Vec::new();
        }
        hits.retain(|hit| !self.is_unwatched(&edit.file.path, hit, is_scratch));
        hits
    }

    fn is_owner(&self, caller: &dyn Caller, path: &Path, hit: &Match) -> bool {
        let entry = hit.value;
        if entry.owners.is_empty() {
            return false;
        }
        let is_in_new_directory = || {
            let inner = path
                .parent()
                .filter(|parent| parent.as_os_str().len() > hit.end);
            inner.is_some_and(|parent| {
                self.workspace
                    .provenance
                    .is_new(&File::at(parent.to_owned()))
            })
        };
        let program = caller.program();
        names_an_owner(program.labels.iter(), entry)
            || entry.helpers.is_some_and(|helpers| {
                names_an_owner(program.starters.iter().flatten(), entry)
                    && (helpers == Helpers::Anywhere || is_in_new_directory())
            })
    }

    /// Whether the change, by its kind, cannot make anything run.
    fn is_harmless(&self, edit: &Edit, hit: &Match, caller: &dyn Caller) -> bool {
        match edit.op {
            // These programs remove a file in order to write it again. If that is refused, guard
            // puts it back.
            Op::Unlink => {
                self.may_go(&edit.file, hit)
                    || self.workspace.in_repository(&edit.file.path)
                        && (role::is_named(caller, &REWRITERS) || Checkout::of(caller).is_some())
            }
            op if is_about_access(op) => {
                self.may_go(&edit.file, hit)
                    || (edit.file.is_directory() && self.workspace.in_repository(&edit.file.path))
                    || hit.value.settings.is_some()
            }
            _ => false,
        }
    }

    /// Whether `file` is none that the user's account or machine relies on.
    fn may_go(&self, file: &File, hit: &Match) -> bool {
        let entry = hit.value;
        hit.floats_at.is_some()
            || (entry.free_in == FreeIn::NewScratch && self.is_in_work_tree(&file.path))
            || entry.inert.is_some()
            || !entry.owners.is_empty()
            || (entry.settings.is_some() && self.workspace.in_repository(&file.path))
            || self.workspace.provenance.is_new(file)
    }

    fn is_in_work_tree(&self, path: &Path) -> bool {
        self.workspace.contains(path) && !self.workspace.in_git_directory(path)
    }

    /// Whether `path` lies where the entry's `free_in` leaves it alone.
    fn is_unwatched(&self, path: &Path, hit: &Match, is_scratch: IsScratch) -> bool {
        let Some(start) = hit.floats_at else {
            return false;
        };
        let project = File::at(cut(path, start).to_owned());
        let is_new = || self.workspace.provenance.is_new(&project);
        match hit.value.free_in {
            FreeIn::NewProject => is_new(),
            FreeIn::NewScratch => is_new() && self.is_out_of_gits_way(&project, is_scratch),
            FreeIn::Nowhere => false,
        }
    }

    /// Git enters a repository in the workspace by itself once the index lists it, ignored or not.
    fn is_out_of_gits_way(&self, directory: &File, is_scratch: IsScratch) -> bool {
        is_scratch(directory) && !self.workspace.contains(&directory.path)
    }

    /// Whether `edit` is one entry of a moved directory, and stays what it was in the same project.
    fn moves_with_its_project(&self, edit: &Edit, hit: &Match, is_scratch: IsScratch) -> bool {
        let (Some(source), Some(start), Op::Rename) = (&edit.source, hit.floats_at, edit.op) else {
            return false;
        };
        let project = File::at(cut(&edit.file.path, start).to_owned());
        let is_same = |before: &Match| {
            // What was written unjudged in a scratch repository must not come out of there
            // unjudged, and a pointer leads elsewhere from its new place.
            let was_judged = hit.value.free_in != FreeIn::NewScratch
                || !(hit.value.is_pointer || self.is_unwatched(&source.path, before, is_scratch));
            before.floats_at.is_some_and(|its_start| {
                below(&source.path, cut(&source.path, its_start))
                    == below(&edit.file.path, &project.path)
            }) && (was_judged || self.is_out_of_gits_way(&project, is_scratch))
        };
        project.found.is_none()
            && self
                .guarded
                .find(&source.path, None, edit.brings_link())
                .iter()
                .any(is_same)
    }

    /// What to add to the entry's reason, or `None` if the content shows the change to be harmless.
    fn objection(&self, edit: &Edit, hit: &Match, is_scratch: IsScratch) -> Option<String> {
        let Some(content) = edit.content.as_deref().filter(|_| !hit.value.by_name) else {
            return Some(String::new());
        };
        let file = &edit.file;
        let is_empty = content.is_empty()
            && (file.found.is_none() || hit.value.settings.is_some() || self.may_go(file, hit));
        let old = || self.earlier.latest(&file.path);
        let detail = self
            .news(edit, content, hit.value, old, is_scratch)
            .filter(|_| !is_empty)?;
        (!self.is_known(edit, content)).then_some(detail)
    }

    /// What speaks against `content` by itself, where the file held `old` before.
    fn news(
        &self,
        edit: &Edit,
        content: &[u8],
        entry: &Entry,
        old: impl FnOnce() -> Vec<u8>,
        is_scratch: IsScratch,
    ) -> Option<String> {
        if edit.brings_link() {
            let is_listed = entry
                .harmless_links
                .iter()
                .any(|target| target.as_bytes() == content);
            return (!is_listed).then(String::new);
        }
        if entry.is_pointer {
            let is_harmless =
                repositories::is_harmless_pointer(edit, content, &self.workspace, is_scratch);
            return (!is_harmless).then(String::new);
        }
        let Some(format) = entry.settings else {
            return Some(String::new());
        };
        let Some(added) = settings::added(entry, format, content, old) else {
            return Some(" (guard cannot read the new settings)".to_owned());
        };
        let (key, _) = added.into_iter().find(|(key, value)| {
            key != "core.worktree"
                || !repositories::is_a_submodules_tree(&edit.file.path, value, &self.workspace)
        })?;
        Some(format!(" (this sets {})", clip(&key, 80)))
    }

    /// Whether the file has had `content` before: now, earlier in the run, or in a commit from
    /// before the run.
    pub fn is_known(&self, edit: &Edit, content: &[u8]) -> bool {
        let (path, is_link) = (&edit.file.path, edit.brings_link());
        let now = File::at(path.clone());
        let is_present = || {
            is_link == (now.kind() == Some(Kind::Symlink))
                && version::of(&now).is_some_and(|now| now == content)
        };
        let version = if is_link {
            Version::Link(content)
        } else {
            Version::File(content)
        };
        self.earlier.includes(path, is_link, content)
            || is_present()
            || self.workspace.git_held(path, version)
    }

    /// If `edit` makes a repository of a directory, what speaks against the files that are in it
    /// already. They were ordinary files so far.
    fn new_repository(&self, edit: &Edit, is_scratch: IsScratch) -> Option<Finding> {
        let path = &edit.file.path;
        let is_last_mark = edit.file.found.is_none()
            && repositories::is_mark(path)
            && repositories::lies_in_one(path);
        let directory = path.parent().filter(|_| is_last_mark)?;
        let by_name = self.guarded.find(&directory.join("config"), None, false);
        if by_name
            .iter()
            .any(|hit| hit.value.free_in == FreeIn::NewScratch)
        {
            return None;
        }
        let active = repositories::ACTIVE
            .iter()
            .flat_map(|name| WalkDir::new(directory.join(name)).follow_root_links(false))
            .filter_map(|entry| match entry {
                Ok(entry) => (!entry.file_type().is_dir()).then(|| entry.into_path()),
                // What guard cannot list counts as a file that it cannot read.
                Err(error) => error.path().filter(|path| path.exists()).map(PathBuf::from),
            });
        active.enumerate().find_map(|(count, active)| {
            let file = File::at(active);
            let content = version::if_final(&file).filter(|_| count < MOST_ACTIVE_FILES);
            let arrival = Edit {
                source: Some(file.clone()),
                ..Edit::new(Op::Rename, file)
            };
            let hits = self.guarded.find_in_repository(
                directory,
                &arrival.file.path,
                arrival.brings_link(),
            );
            let hit = hits.iter().find(|hit| {
                !self.is_unwatched(path, hit, is_scratch)
                    && content.as_ref().is_none_or(|content| {
                        !content.is_empty()
                            && self
                                .news(&arrival, content, hit.value, Vec::new, is_scratch)
                                .is_some()
                    })
            })?;
            let name = below(&arrival.file.path, directory)?.display();
            let detail = format!(
                " (with this, git takes the directory for a repository, and obeys its {name})"
            );
            Some(Finding {
                spelled_by: Vec::new(),
                ..self.guarded.finding(hit, &arrival.file.path, &detail)
            })
        })
    }
}

fn is_about_access(op: Op) -> bool {
    matches!(op, Op::Chmod | Op::Chown | Op::Xattr)
}

/// Whether `edit` writes in place to a file that has another name too.
fn is_written_through_a_link(edit: &Edit) -> bool {
    matches!(edit.op, Op::Write | Op::Truncate)
        && edit
            .file
            .path
            .symlink_metadata()
            .is_ok_and(|found| found.nlink() > 1)
}

/// Whether one of `labels` is that of a program that owns the entry's files. It may lie in the
/// project, as a virtual environment's `pre-commit` does, but the run must not have written it.
fn names_an_owner<'a>(mut labels: impl Iterator<Item = &'a Arc<Label>>, entry: &Entry) -> bool {
    labels.any(|label| label.is_proven && label.is_intact && entry.owners.contains(&&*label.name))
}
