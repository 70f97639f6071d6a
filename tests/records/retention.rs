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
