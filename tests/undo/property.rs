//! Any sequence of file operations, followed by undo, restores the tree exactly. `GUARD_TEST_SEEDS=200` tries more.

use super::{move_state_away, scramble};
use crate::support::World;

fn check(world: &World, trial: &str) {
    let count = std::env::var("GUARD_TEST_SEEDS").map_or(4, |count| count.parse().unwrap());
    let seeds: Vec<_> = (1..=count).map(|seed: u32| seed.to_string()).collect();
    for seeds in seeds.chunks(10) {
        let words = ["check", world.guard.to_str().unwrap(), trial].into_iter().chain(seeds.iter().map(String::as_str));
        scramble(world, &words.collect::<Vec<_>>());
    }
}

#[test]
fn undo_restores_the_tree_and_can_be_repeated_and_undone() {
    check(&World::new(), "plain");
}

#[test]
fn so_it_does_with_the_state_directory_on_another_file_system() {
    let mut world = World::new();
    let _state = move_state_away(&mut world);
    for trial in ["plain", "killed", "undo_killed"] {
        check(&world, trial);
    }
}

#[test]
fn runs_are_undone_one_after_another() {
    check(&World::new(), "stacked");
}

#[test]
fn racing_threads_are_undone() {
    check(&World::new(), "threads");
}

#[test]
fn a_run_whose_guard_was_killed_is_undone() {
    check(&World::new(), "killed");
}

#[test]
fn an_undo_that_was_killed_is_finished_by_the_next() {
    check(&World::new(), "undo_killed");
}
