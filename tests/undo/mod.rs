//! Undo data, `guard diff` and `guard undo`.

mod checkpoints;
mod churn;
mod command;
mod diff;
mod hooks;
mod kinds;
mod later_work;
mod limits;
pub mod live;
mod other_authors;
mod property;
mod repository;

use crate::support::{Outcome, World};

/// Runs `scramble.py` without guard.
fn scramble(world: &World, args: &[&str]) -> String {
    let script = world.put(world.root.join("scramble.py"), include_str!("scramble.py"));
    let outcome = world.finish(
        world.start(&[&["/usr/bin/python3", "-B", &script], args].concat()),
        "",
    );
    assert_eq!(outcome.status, 0, "{}\n{}", outcome.stdout, outcome.stderr);
    outcome.stdout
}

/// All that a change could alter in the project and in `$OUT`, one line for each file.
fn state(world: &World) -> String {
    scramble(world, &["describe", ".", world.outside.to_str().unwrap()])
}

#[track_caller]
fn assert_state(world: &World, wanted: &str, context: &str) {
    let found = state(world);
    let only_in = |one: &str, other: &str| {
        one.lines()
            .filter(|line| !other.contains(line))
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert!(
        found == wanted,
        "{context}\nwanted:\n{}\nfound:\n{}",
        only_in(wanted, &found),
        only_in(&found, wanted)
    );
}

/// Runs a script that asks about nothing but what needs confirmation.
#[track_caller]
fn damage(world: &World, script: &str) -> Outcome {
    world
        .run(script, &["--mode", "auto-run", "--fail-on-deny"])
        .succeeded()
}

fn undo(world: &World, more: &[&str]) -> Outcome {
    world.guard(&[&["undo", "--yes"], more].concat())
}

/// Puts guard's state on another file system for as long as the result lives.
fn move_state_away(world: &mut World) -> tempfile::TempDir {
    use std::os::unix::fs::MetadataExt;
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    assert_ne!(
        directory.path().metadata().unwrap().dev(),
        world.root.metadata().unwrap().dev()
    );
    std::os::unix::fs::lchown(&directory, world.user, world.user).unwrap();
    world.env.push((
        "XDG_STATE_HOME".into(),
        directory.path().to_str().unwrap().into(),
    ));
    directory
}
