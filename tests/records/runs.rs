//! `guard runs`.

use std::io::{BufRead, BufReader};

use serde_json::json;

use super::{output, runs};
use crate::support::World;

#[test]
fn it_says_how_each_run_ended() {
    let world = World::new();
    world.run("echo x >src/a.txt; git push; exit 3", &[]);
    let mut live = world.start(&world.guarded(&world.program("echo; read"), &[]));
    BufReader::new(live.stdout.as_mut().unwrap()).lines().next();
    let facts = |run: &serde_json::Value| {
        json!([
            run["state"],
            run["status"],
            run["denials"],
            run["files_changed"]
        ])
    };
    assert_eq!(
        runs(&world).iter().map(facts).collect::<Vec<_>>(),
        [
            json!(["running", null, null, null]),
            json!(["ended", 3, 1, 1])
        ]
    );
    live.kill().unwrap();
    world.finish(live, "");
    let table = output(&world, &["runs"]);
    assert!(
        table.contains("cut off") && table.contains("status 3"),
        "{table}"
    );
}

#[test]
fn other_workspaces_runs_are_listed_only_on_request() {
    let world = World::new();
    world.run("true", &["--workspace", world.outside.to_str().unwrap()]);
    assert!(runs(&world).is_empty());
    assert_eq!(
        output(&world, &["runs", "--all", "--json"]).lines().count(),
        1
    );
}
