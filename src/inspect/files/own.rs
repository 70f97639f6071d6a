//! The one way in which a run may change guard's own files: git may bring the workspace's `.guard`
//! to a version that it held before the run. The run keeps its policy, and trust goes by content.

use crate::inspect::Context;
use crate::inspect::content::checkout::Checkout;
use crate::request::{Caller, Edit, Op};
use crate::workspace::Version;

pub fn is_checked_out(context: &Context, edit: &Edit, caller: &dyn Caller) -> bool {
    let (workspace, path) = (&context.workspace, &edit.file.path);
    if !workspace.is_versioned_policy(path) || Checkout::of(caller).is_none() {
        return false;
    }
    match (edit.op, edit.content.as_deref()) {
        // Git removes a file before it writes it, and makes it empty first.
        (Op::Unlink | Op::Rmdir | Op::Mkdir, _) | (Op::Create, Some([])) => {
            workspace.git_held(path, Version::Any)
        }
        (Op::Write, Some([])) => workspace.git_held(path, Version::File(&[])),
        (Op::Write, Some(content)) => context.places.startup().is_known(edit, content),
        _ => false,
    }
}
