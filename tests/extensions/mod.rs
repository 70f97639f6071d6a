//! Hooks, the adversary inspector, smart mode and the library.

pub mod adversary;
mod client;
mod events;
mod examples;
mod failures;
mod hook_files;
mod integrity;
mod other_tools;
mod refusals;
pub mod server;
mod smart;

use serde_json::{Value, json};

use crate::support::{Outcome, World};

/// The text of a `hooks.json` with one group of hooks for each of `events`.
fn hook_file(events: &[&str], matcher: &str, hooks: Value) -> String {
    let groups = events.iter().map(|event| {
        (
            event.to_string(),
            json!([{"matcher": matcher, "hooks": hooks}]),
        )
    });
    json!({"hooks": Value::Object(groups.collect())}).to_string()
}

fn set_hooks(world: &World, events: &[&str], matcher: &str, hooks: Value) {
    world.put(
        world.config.join("hooks.json"),
        hook_file(events, matcher, hooks),
    );
}

/// A world with one hook in the user's `hooks.json`.
fn with_hook(events: &[&str], matcher: &str, command: &str) -> World {
    let world = World::new();
    set_hooks(
        &world,
        events,
        matcher,
        json!([{"type": "command", "command": command}]),
    );
    world
}

/// A hook's command that keeps its input for [`recorded`].
const RECORD: &str = "cat >>$OUT/events";

fn recorded(world: &World) -> Vec<Value> {
    world
        .text(world.outside.join("events"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// One field of each recorded event.
fn recorded_field(world: &World, field: &str) -> Vec<String> {
    recorded(world)
        .iter()
        .map(|event| event[field].as_str().unwrap().to_owned())
        .collect()
}

/// A line of shell that waits for a file.
fn until_exists(path: &str) -> String {
    format!("for _ in {{1..600}}; do [ -e {path} ] && break; sleep 0.05; done")
}

#[track_caller]
fn assert_says(outcome: &Outcome, text: &str) {
    crate::support::assert_holds(&outcome.stderr, &[text]);
}
