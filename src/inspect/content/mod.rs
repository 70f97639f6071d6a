//! What is in a file, and which changes are judged by that. The door and the gateway ask here what
//! a request must carry of a file's content.

pub(super) mod generated;
pub(super) mod secrets;

pub(super) mod checkout;
mod difference;
pub(super) mod formats;
pub(super) mod settings;
pub(super) mod version;

use self::checkout::Checkout;
pub use self::version::{LARGEST, Removed};
use super::Context;
use super::files::state::Fit;
use crate::request::{Caller, Edit, File, Op, Request};

/// Whether the verdict on `edit` depends on what the file will hold.
pub fn is_judged(context: &Context, edit: &Edit, caller: &dyn Caller) -> bool {
    let places = &context.places;
    match context.workspace.is_versioned_policy(&edit.file.path) {
        true => Checkout::of(caller).is_some(),
        false => {
            places
                .startup()
                .goes_by_content(edit, caller, &|file| places.is_scratch(file))
                || places.fit_as_state(edit, caller) == Fit::ByContent
        }
    }
}

/// Whether the guarded `file` lies outside the repository, and has no settings that could be harmless.
pub fn is_a_users_script(context: &Context, file: &File) -> bool {
    !context.workspace.in_repository(&file.path)
        && !context.places.startup().has_settings(&file.path)
}

/// Must see each change that is about to be made, so that a later one that brings the same content
/// back is known as such.
pub fn before_change(context: &Context, edit: &Edit, caller: &dyn Caller) {
    let replaced = Some(&edit.file).filter(|_| !edit.op.is_metadata());
    let moved = edit.source.as_ref().filter(|_| edit.op != Op::Link);
    for file in replaced.into_iter().chain(moved) {
        if file.found.is_some() && is_judged(context, &Edit::writing(file.clone()), caller) {
            context
                .places
                .startup()
                .earlier
                .note(file, (edit.op == Op::Unlink).then(|| caller.pid()));
        }
    }
}

/// `edit`, a move that takes its source along as it is, with that file's content where this matters
/// and cannot change afterwards.
pub fn with_moved(context: &Context, mut edit: Edit, caller: &dyn Caller) -> Edit {
    if is_judged(context, &edit, caller) {
        edit.content = edit.source.as_ref().and_then(version::if_final);
    }
    edit
}

/// What `file` holds now, unless that is too much to judge.
pub fn present(file: &File) -> Option<Vec<u8>> {
    version::of(file)
}

/// The regular file that the run last removed from `file`'s path, if that is judged by content.
pub fn removed(context: &Context, file: &File) -> Option<Removed> {
    context.places.startup().earlier.removed(&file.path)
}

/// If `edit` is the step by which git begins a checkout or a rebase, its coming changes to files
/// that are judged by content, or are guard's own.
pub fn foreseen(context: &Context, edit: &Edit, caller: &dyn Caller) -> Vec<Edit> {
    let path = &edit.file.path;
    if edit.op == Op::Mkdir
        && path.ends_with("rebase-merge")
        && Checkout::of(caller).is_some_and(|git| git.lists_commands())
    {
        return vec![Edit::writing(File::at(path.join("git-rebase-todo")))];
    }
    let locks_index = edit.op == Op::Create && path.ends_with("index.lock");
    let checkout = locks_index.then(|| Checkout::of(caller)).flatten();
    let is_guarded = |edit: &Edit| {
        context.workspace.is_protected(&edit.file) || is_judged(context, edit, caller)
    };
    checkout
        .and_then(|git| git.edits(&caller.cwd(), &is_guarded))
        .unwrap_or_default()
}

/// The lines that `requests` would remove from files and add to them.
pub fn difference(context: &Context, requests: &[Request]) -> Vec<String> {
    let mut edits = requests
        .iter()
        .filter_map(|request| match request {
            Request::Edit(edit) if edit.content.is_some() => Some(edit),
            _ => None,
        })
        .peekable();
    match edits.peek() {
        Some(_) => difference::lines(edits, &context.places.startup().earlier),
        None => Vec::new(),
    }
}
