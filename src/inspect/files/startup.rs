//! Changes to files that later run outside guard.

use std::sync::Arc;

use crate::inspect::Finding;
use crate::inspect::content::settings::{self, Comparison};
use crate::inspect::patterns::data::{self, Entry, FreeIn, STARTUP};
use crate::inspect::patterns::entry_set::EntrySet;
use crate::inspect::patterns::trie::{Extent, Hit, cut};
use crate::request::{Edit, File, Kind, Op};
use crate::workspace::{IsScratch, Workspace, below, is_under, read_regular};

pub struct Startup(pub(super) EntrySet);

impl Startup {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        let named = workspace.named_by_git();
        let variable = |name: &str| {
            let mut paths = match name {
                "GIT_DIRS" => workspace.git_directories.clone(),
                "GIT_HOOKS" => named.hooks.clone(),
                "GIT_INCLUDES" => named.includes.clone(),
                _ => data::paths_in(name),
            };
            // A project's `.venv/bin` is on PATH because its programs are meant to be run.
            paths.retain(|path| name != "PATH" || !workspace.contains(path));
            // Nor may a variable turn the whole workspace into a start-up directory.
            paths.retain(|path| !is_under(&workspace.root, path));
            paths
        };
        Self(EntrySet::new(
            &STARTUP,
            "policies/startup.toml",
            workspace,
            &variable,
        ))
    }

    pub fn finding(&self, edit: &Edit, is_scratch: IsScratch) -> Option<Finding> {
        let arriving = edit.source.as_ref().and_then(File::kind);
        let is_directory =
            arriving.or(edit.file.kind()) == Some(Kind::Directory) || edit.op == Op::Mkdir;
        // An empty directory runs nothing, and the entries of a moved one are judged one by one.
        if (is_directory && !is_about_access(edit.op)) || edit.op == Op::Utimes {
            return None;
        }
        // A link in the place of `.vscode` leads to a `tasks.json` that no pattern names.
        let is_link = edit.op == Op::Symlink || arriving == Some(Kind::Symlink);
        self.0
            .find(&edit.file.path, is_link)
            .iter()
            .find_map(|hit| {
                let is_free = self.is_harmless(edit, hit)
                    || self.is_unwatched(&edit.file, hit, is_scratch)
                    || self.moves_with_its_project(edit, hit, is_scratch);
                if is_free {
                    return None;
                }
                let detail = objection(edit, hit.value)?;
                let mut finding = self.0.finding(hit, &edit.file.path);
                finding.reason.to_mut().push_str(&detail);
                Some(finding)
            })
    }

    /// Whether the change, by its kind, cannot make anything run.
    fn is_harmless(&self, edit: &Edit, hit: &Hit<&Entry>) -> bool {
        let provenance = &self.0.workspace.provenance;
        let in_repository = self.0.workspace.in_repository(&edit.file.path);
        let is_a_projects =
            hit.floats_at.is_some() || (hit.value.settings.is_some() && in_repository);
        match edit.op {
            Op::Unlink => is_a_projects || provenance.is_new(&edit.file),
            op if is_about_access(op) => {
                is_a_projects
                    || (edit.file.is_directory() && in_repository)
                    || hit.value.settings.is_some()
                    || provenance.is_new(&edit.file)
            }
            _ => false,
        }
    }

    /// Whether `file` lies where the entry's `free_in` leaves it alone.
    fn is_unwatched(&self, file: &File, hit: &Hit<&Entry>, is_scratch: IsScratch) -> bool {
        let provenance = &self.0.workspace.provenance;
        let Some(start) = hit.floats_at else {
            return false;
        };
        let project = File::at(cut(&file.path, start).to_owned());
        let is_new_scratch = || provenance.is_new(&project) && is_scratch(&project);
        match hit.value.free_in {
            FreeIn::NewProject => provenance.is_new(&project),
            FreeIn::NewScratch => is_new_scratch(),
            FreeIn::EmptyDirectory if hit.extent == Extent::Ancestor => is_new_scratch(),
            FreeIn::EmptyDirectory => {
                let parent = File::at(file.path.parent().unwrap_or(&file.path).to_owned());
                let is_empty = || {
                    parent
                        .path
                        .read_dir()
                        .is_ok_and(|mut entries| entries.next().is_none())
                };
                provenance.is_new(&parent) || provenance.is_new(file) || is_empty()
            }
        }
    }

    /// Whether `edit` is one entry of a moved directory, and stays what it was in the same project.
    fn moves_with_its_project(
        &self,
        edit: &Edit,
        hit: &Hit<&Entry>,
        is_scratch: IsScratch,
    ) -> bool {
        let (Some(source), Some(start), Op::Rename) = (&edit.source, hit.floats_at, edit.op) else {
            return false;
        };
        let project = File::at(cut(&edit.file.path, start).to_owned());
        let is_same = |before: &Hit<&Entry>| {
            // What was written unjudged in a scratch repository must not come out of there
            // unjudged.
            let was_judged = hit.value.free_in != FreeIn::NewScratch
                || !self.is_unwatched(source, before, is_scratch);
            before.floats_at.is_some_and(|its_start| {
                below(&source.path, cut(&source.path, its_start))
                    == below(&edit.file.path, &project.path)
            }) && (was_judged || is_scratch(&project))
        };
        project.found.is_none() && self.0.find(&source.path, true).iter().any(is_same)
    }
}

/// What to add to the entry's reason, or `None` if the content shows the change to be harmless.
fn objection(edit: &Edit, entry: &Entry) -> Option<String> {
    let (Some(format), Some(content)) = (entry.settings, &edit.content) else {
        return Some(String::new());
    };
    let old = || read_regular(&edit.file.path, settings::LARGEST).unwrap_or_default();
    match settings::compare(entry, format, content, old) {
        Comparison::Harmless => None,
        Comparison::Adds(key) => Some(format!(
            " (this sets {})",
            key.chars().take(80).collect::<String>()
        )),
        Comparison::Unreadable => Some(" (guard cannot read the new settings)".to_owned()),
    }
}

fn is_about_access(op: Op) -> bool {
    matches!(op, Op::Chmod | Op::Chown | Op::Xattr)
}
