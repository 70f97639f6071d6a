//! Any sequence of file operations, followed by undo, restores the tree exactly. `GUARD_TEST_SEEDS=200` tries more.

use super::{move_state_away, scramble, undo};
use crate::support::World;

fn seeds() -> Vec<String> {
    let count = std::env::var("GUARD_TEST_SEEDS").map_or(4, |count| count.parse().unwrap());
    (1..=count).map(|seed: u32| seed.to_string()).collect()
}

fn check(world: &World, trial: &str) {
    for seeds in seeds().chunks(10) {
        let words = ["check", world.guard.to_str().unwrap(), trial]
            .into_iter()
            .chain(seeds.iter().map(String::as_str));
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
    for trial in ["plain", "killed", "undo_killed", "both_killed"] {
        check(&world, trial);
    }
}

#[test]
fn rewinds_among_other_authors_lose_nothing_of_theirs() {
    let world = World::new();
    let script = world.put(
        world.root.join("interleave.py"),
        include_str!("interleave.py"),
    );
    for seed in seeds() {
        let argv = [
            "/usr/bin/python3",
            "-B",
            &script,
            world.guard.to_str().unwrap(),
            &seed,
        ];
        let outcome = world.finish(world.start(&argv), "");
        assert_eq!(outcome.status, 0, "{}{}", outcome.stdout, outcome.stderr);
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

#[test]
fn so_it_is_if_the_run_was_killed_too() {
    check(&World::new(), "both_killed");
}

#[test]
fn a_killed_undo_does_not_mistake_a_file_for_the_one_that_had_replaced_it() {
    for (call, turn) in [
        ("pwrite64", 4),
        ("pwrite64", 5),
        ("pwrite64", 6),
        ("utimensat", 1),
        ("utimensat", 2),
    ] {
        let mut world = World::new();
        let _state = move_state_away(&mut world);
        world
            .native("echo b >b; echo z >z; touch -r b z")
            .succeeded();
        world.run("mv z b", &[]).succeeded();
        let (guard, kill) = (
            world.guard.display(),
            format!("inject={call}:signal=KILL:when={turn}"),
        );
        world.native(&format!(
            "strace -qqq -o /dev/null -e {call} -e {kill} {guard} undo --yes"
        ));
        undo(&world, &[]).succeeded();
        assert_eq!([world.text("b"), world.text("z")], ["b\n", "z\n"], "{kill}");
    }
}
