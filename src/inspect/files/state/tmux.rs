//! The run may have tmux servers of its own, but not the default one. The user's next `tmux` would
//! hand its terminal to that.

use std::path::Path;

use crate::request::{Caller, Edit, Kind, Op};
use crate::role;
use crate::sys::socket::diag;
use crate::workspace::{Provenance, below};

/// Whether `edit` is tmux's step to start a server under a name that is not in use.
pub fn is_for_own_server(edit: &Edit, caller: &dyn Caller, provenance: &Provenance) -> bool {
    let file = &edit.file;
    let Some(inner) = below(&file.path, "/tmp".as_ref()).and_then(Path::to_str) else {
        return false;
    };
    let (directory, name) = inner.split_once('/').unwrap_or((inner, ""));
    if !directory.starts_with("tmux-") || name == "default" || !role::is_named(caller, &["tmux"]) {
        return false;
    }
    let is_left_behind = || {
        let listeners = file.id().map(|id| diag::names_of_file(id.inode));
        listeners.is_some_and(|found| found.is_ok_and(|names| names.is_empty()))
    };
    match edit.op {
        Op::Mkdir => name.is_empty(),
        Op::Bind => true,
        _ if file.kind() == Some(Kind::Socket) => provenance.is_made(file) || is_left_behind(),
        Op::Create | Op::Write | Op::Unlink => name.ends_with(".lock"),
        _ => false,
    }
}
