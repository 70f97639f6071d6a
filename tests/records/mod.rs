//! The audit log, the closing summary, and the commands that read them.

mod audit;
mod effects;
mod export;
mod full_disk;
mod inert;
mod log;
mod repeats;
mod retention;
mod runs;
mod signature;
mod suggest;
mod summary;
mod verify;

use crate::support::World;

/// A run in version 1 of the log's format.
const FIXTURE: &str = include_str!("audit-v1.jsonl");

/// What a subcommand prints, which must succeed.
#[track_caller]
fn output(world: &World, args: &[&str]) -> String {
    world.guard(args).succeeded().stdout
}

/// The runs in the workspace, the latest first.
fn runs(world: &World) -> Vec<serde_json::Value> {
    output(world, &["runs", "--json"])
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
