//! Old runs are pruned by age and by size.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::runs;
use crate::support::World;

fn ids(world: &World) -> Vec<String> {
    runs(world)
        .iter()
        .map(|run| run["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Dates the latest run back by years, and makes pruning due.
fn age(world: &World) {
    let directory = runs(world)[0]["directory"].as_str().unwrap().to_owned();
    let (all, name) = directory.rsplit_once('/').unwrap();
    std::fs::rename(&directory, format!("{all}/2001{}", &name[4..])).unwrap();
    let _ = std::fs::remove_file(Path::new(all).join(".pruned"));
}

#[test]
fn an_old_run_goes_unless_it_is_live() {
    let world = World::new();
    world.run("rm src/a.txt", &[]);
    age(&world);
    let mut live = world.start(&world.guarded(&world.program("echo; read"), &[]));
    BufReader::new(live.stdout.as_mut().unwrap()).lines().next();
    let before = ids(&world);
    age(&world);
    world.guard(&["run", "--", "true"]);
    assert_eq!(ids(&world)[1..], before[..1]);
    world.finish(live, "\n");
}

#[test]
fn the_oldest_runs_go_when_all_together_are_too_large_but_never_the_one_that_ends() {
    let world = World::new();
    let policy = world.put(world.root.join("small.toml"), "[records]\nkeep_mb = 3\n");
    let mut left = Vec::new();
    for megabytes in [1, 1, 1, 4] {
        world.put("large", "x".repeat(megabytes << 20));
        world.run("rm large", &["--policy", &policy]);
        left.push(ids(&world).len());
    }
    assert_eq!(left, [1, 2, 2, 1]);
    assert_eq!(world.guard(&["undo", "--yes"]).status, 0);
}

#[test]
fn a_large_log_evicts_no_recent_undo_data() {
    let world = World::new();
    let policy = world.put(world.root.join("small.toml"), "[records]\nkeep_mb = 1\n");
    world.run("rm src/new.txt", &[]);
    let first = ids(&world).remove(0);
    let noisy = "for i in {a..z}; do /bin/true $i {1..9000}; done";
    for _ in 0..2 {
        world.run(noisy, &["--policy", &policy]);
    }
    // The first large log has gone, since its run has no undo data.
    assert_eq!(ids(&world)[1..], [first.as_str()]);
    world.guard(&["undo", "--yes", &first]).succeeded();
    assert_eq!(world.text("src/new.txt"), "work\n");
}

#[test]
fn after_the_clock_has_stepped_back_the_latest_run_is_still_the_latest() {
    let world = World::new();
    world.run("echo first >src/a.txt", &[]);
    let directory = runs(&world)[0]["directory"].as_str().unwrap().to_owned();
    let (all, name) = directory.rsplit_once('/').unwrap();
    std::fs::rename(&directory, format!("{all}/2999{}", &name[4..])).unwrap();
    let mut expected = ids(&world);
    for word in ["second", "third"] {
        world.run(&format!("echo {word} >src/a.txt"), &[]);
        expected.insert(0, world.audit()[0]["run"].as_str().unwrap().to_owned());
    }
    assert_eq!(ids(&world), expected);
    assert!(runs(&world)[0]["started"].as_str().unwrap() < "2999");
    world.guard(&["undo", "--yes"]).succeeded();
    assert_eq!(world.text("src/a.txt"), "second\n");
}
