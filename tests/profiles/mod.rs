//! Agent profiles, tried with scripts that stand in for the agents. scripts/agents/try runs the real ones.

mod browser;
mod choice;
mod hosts;
mod own;
mod probes;
mod providers;
mod refusals;
mod state;
mod untold;

use crate::support::{Outcome, World};

/// Runs `script` as the launched program `name`.
fn run_as(world: &World, name: &str, script: &str, options: &[&str]) -> Outcome {
    let interpreter = if script.starts_with("import") {
        "/usr/bin/python3 -uB"
    } else {
        "/bin/bash"
    };
    world.install(name, &format!("#!{interpreter}\n{script}"));
    world.run_program(&[name], options)
}

/// How many of the latest run's requests came to a question.
fn questions(world: &World) -> usize {
    world
        .audit()
        .iter()
        .filter(|record| record["asked"] == true)
        .count()
}
