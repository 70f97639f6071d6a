//! What is in a file, and which changes are judged by that. The supervisor asks here what it must
//! show the gateway of a file's content.

pub(super) mod generated;
pub(super) mod secrets;
pub(super) mod settings;

use std::path::Path;

use super::{Context, Place};
use crate::request::{Caller, File, FileId};
use crate::role;

/// Whether a file that is renamed onto `path` is judged by what it holds, as the settings of git
/// and of agents are.
pub fn is_judged(context: &Context, path: &Path) -> bool {
    context
        .places
        .startup_entries(path)
        .any(|entry| entry.settings.is_some())
}

/// Whether `caller` makes the settings file `path` only for it to exist. It then needs no
/// descriptor to write with, and the file can be judged as empty.
pub fn is_made_empty(context: &Context, path: &Path, caller: &dyn Caller) -> bool {
    context
        .places
        .startup_entries(path)
        .any(|entry| role::is_named(caller, &entry.made_empty_by))
}

/// Whether the new `file` is written to a draft first, to be judged once that is closed: `caller`
/// copies git's settings into a `directory` that the run made.
pub fn needs_draft(
    context: &Context,
    file: &File,
    caller: &dyn Caller,
    directory: impl FnOnce() -> Option<FileId>,
) -> bool {
    file.path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"config"))
        && is_judged(context, &file.path)
        && context.places.of(file) == Place::Workspace
        && directory().is_some_and(|id| context.workspace.created.contains(id))
        && role::is_copier(caller)
}
