//! Reads command lines and scripts, to find the commands that they will run.
//!
//! `identity` says which program a command is, and `wrappers` what that program is told to run. A
//! script goes through `syntax` and then `walk`, which follows it as a shell would, without running
//! anything. `inline` does the same, roughly, for code in other languages.

mod identity;
mod inline;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
mod walk;
mod wrappers;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::request::{Command, Request};
use crate::workspace::Workspace;
pub use identity::{is_multi_call, of_name as name_of};
use walk::Walker;
use wrappers::Wrapper;

/// The parts of an exec: the command itself with its identity filled in, then each command that it
/// will evidently run. Under `Stage::Check`, each that it may run, and the files and sockets of
/// redirections too.
pub fn unfold(command: &Command, workspace: &Workspace) -> Vec<Request> {
    let own = identify(command);
    if own.interpreter.is_empty() && !is_wrapper(&own.program) {
        return vec![Request::Shell(own)];
    }
    Walker::unfold(own, workspace)
}

/// Whether a shell carries this command out itself.
pub fn is_builtin(name: &str) -> bool {
    identity::PROGRAMS.builtins.has(name)
}

/// Whether this program can be told to run other commands.
pub fn is_wrapper(program: &str) -> bool {
    Wrapper::of(program).is_some()
}

/// `command` with its identity filled in, and `git-push` as `git push`.
pub fn identify(command: &Command) -> Command {
    let mut own = Command {
        program: identity::of_exec(command),
        ..command.clone()
    };
    if let Some(subcommand) = command
        .argv
        .first()
        .and_then(|first| identity::subcommand_in(first.as_ref(), &own.program))
    {
        own.argv.splice(
            ..1,
            [
                own.program.as_str().into(),
                OsStr::from_bytes(subcommand).into(),
            ],
        );
    }
    own
}
