//! Questions, on the terminal and on the control socket, and the agent's own terminal.

mod answers;
mod jobs;
mod queue;
mod relay;
mod screen;
mod socket;
pub mod terminal;
mod turns;
mod watch;

use std::path::PathBuf;
use std::process::Child;

use serde_json::Value;

use crate::support::{World, wait_for};

/// Starts a script whose questions go to the socket.
fn start(world: &World, script: &str, options: &[&str]) -> Child {
    world.start(&world.guarded(
        &world.program(script),
        &[&["--ask-via", "socket"], options].concat(),
    ))
}

fn pending(world: &World) -> Vec<Value> {
    world
        .guard(&["pending", "--json"])
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Waits until exactly `N` questions wait, and returns their ids.
#[track_caller]
fn questions<const N: usize>(world: &World) -> [String; N] {
    let ids = || {
        pending(world)
            .iter()
            .map(|question| question["id"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    wait_for(|| ids().try_into().ok())
}

/// How each question in the audit log ended, such as "deny by user".
fn asked(world: &World) -> Vec<String> {
    let records = world
        .audit()
        .into_iter()
        .filter(|record| record["asked"] == true);
    records
        .map(|record| format!("{} by {}", record["decision"], record["by"]).replace('"', ""))
        .collect()
}

#[track_caller]
fn wait_for_file(world: &World, name: &str) -> PathBuf {
    wait_for(|| Some(world.project.join(name)).filter(|path| path.exists()))
}

fn has_sources(world: &World) -> bool {
    world.project.join("src/new.txt").exists()
}
