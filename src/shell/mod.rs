//! Reads command lines and scripts, to find the commands that they will run.

use crate::request::{Command, Request};
use crate::scene::Scene;

// SKELETON: the whole file.

/// The parts of an exec: the command itself with its identity filled in, then each command that it will evidently
/// run. Under `Stage::Check`, the files and sockets of redirections too.
pub fn unfold(command: &Command, _scene: &Scene) -> Vec<Request> {
    let program = command.argv.first().and_then(|word| std::path::Path::new(word).file_name()).unwrap_or_default();
    vec![Request::Shell(Command { program: program.to_string_lossy().into(), ..command.clone() })]
}
