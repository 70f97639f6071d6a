//! `guard log`.

use std::io::{BufRead, BufReader};

use super::{FIXTURE, output};
use crate::support::World;

#[test]
fn version_1_reads_as_a_timeline_and_as_a_tree() {
    let mut world = World::new();
    world.env.push(("TZ".into(), "UTC0".into()));
    let file = world.put("audit.jsonl", FIXTURE);
    assert_eq!(
        output(&world, &["log", &file]),
        include_str!("audit-v1.timeline")
    );
    assert_eq!(
        output(&world, &["log", &file, "--tree"]),
        include_str!("audit-v1.tree")
    );
    assert_eq!(output(&world, &["log", &file, "--json"]), FIXTURE);
}

#[test]
fn filters_choose_records() {
    let world = World::new();
    let outcome = world.run(
        "echo x >src/a.txt; sh -c 'echo $$; touch inner; true'; git push; echo x >$OUT/keep",
        &[],
    );
    let count = |filter: &[&str]| {
        output(&world, &[&["log", "--json"], filter].concat())
            .lines()
            .count()
    };
    assert_eq!(count(&["--denied"]), 2);
    assert_eq!(count(&["--asked", "--tool", "shell"]), 1);
    assert_eq!(count(&["--path", "src"]), 1);
    assert_eq!(count(&["--grep", "outside/keep"]), 1);
    assert_eq!(
        count(&["--pid", outcome.stdout.trim(), "--tool", "shell"]),
        2
    );
}

#[test]
fn following_shows_records_as_they_come_and_ends_with_the_run() {
    for is_killed in [false, true] {
        let world = World::new();
        let mut run = world.start(&world.guarded(
            &world.program("echo; /bin/echo first; read; /bin/echo second"),
            &[],
        ));
        let mut told = BufReader::new(run.stdout.take().unwrap()).lines();
        told.next();
        let mut follower = world.start(&world.launched(&["log", "--follow"]));
        let mut lines = BufReader::new(follower.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        assert!(lines.any(|line| line.contains("echo first")));
        assert!(output(&world, &["log", "--verify"]).contains("still going on"));
        if is_killed {
            run.kill().unwrap();
        }
        world.finish(run, "\n");
        assert_eq!(lines.any(|line| line.contains("echo second")), !is_killed);
        assert_eq!(
            world
                .finish(follower, "")
                .stderr
                .contains("has no last record"),
            is_killed
        );
    }
}

#[test]
fn a_file_that_is_no_log_is_named_with_its_line() {
    let world = World::new();
    let outcome = world.guard(&["log", "src/a.txt"]);
    assert!(
        outcome.status == 1 && outcome.stderr.contains("src/a.txt:1: not a record"),
        "{outcome:?}"
    );
    assert!(
        world
            .guard(&["log", "missing.jsonl"])
            .stderr
            .contains("cannot read the log missing.jsonl")
    );
}
