//! How guard finds the commands in an exec: identity, scripts, wrappers and inline code.

mod agents;
mod foresight;
mod identity;
mod redirections;

use crate::support::World;

/// The `argv[0]` of each exec that the latest run refused.
fn refused(world: &World) -> Vec<String> {
    world
        .denied("shell")
        .iter()
        .map(|record| record["input"]["argv"][0].as_str().unwrap().to_owned())
        .collect()
}
