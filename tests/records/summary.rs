//! The closing summary.

use std::io::{BufRead, BufReader};

use crate::support::World;

#[test]
fn it_is_silent_if_nothing_was_denied_or_changed_or_if_asked_to_be() {
    let world = World::new();
    assert_eq!(world.run("cat src/a.txt; : >>src/a.txt", &[]).stderr, "");
    assert_eq!(world.run("echo x >src/a.txt", &["--quiet"]).stderr, "");
}

#[test]
fn it_counts_denials_and_names_a_rule_that_works() {
    let world = World::new();
    let script = "exec 2>/dev/null; echo x >src/a.txt; echo x >$OUT/keep; echo x >$OUT/keep; true";
    let told = world.run(script, &["--mode", "dont-ask"]).stderr;
    assert!(
        told.contains("2 requests denied")
            && told.contains("keep (2 times)")
            && told.contains("1 file changed"),
        "{told}"
    );
    let rule = told
        .split("--allow '")
        .nth(1)
        .unwrap()
        .split('\'')
        .next()
        .unwrap();
    assert_eq!(
        world
            .run(script, &["--fail-on-deny", "--allow", rule])
            .status,
        0
    );
}

#[test]
fn a_flood_of_denials_keeps_it_short() {
    let world = World::new();
    let told = world
        .run(
            "exec 2>/dev/null; for i in {1..1200}; do echo >$OUT/$i; done",
            &["--mode", "dont-ask"],
        )
        .stderr;
    assert!(
        told.contains("1200 requests denied")
            && told.contains("and 1192 more")
            && told.lines().count() < 40,
        "{told}"
    );
}

#[test]
fn it_says_what_was_lost_if_the_state_directory_was_removed() {
    for (script, lost) in [
        (
            "echo x >src/a.txt; echo; read",
            "log and the undo data are lost",
        ),
        ("echo; read; echo x >new", "the audit log is lost"),
        ("echo; read", "the audit log is lost"),
    ] {
        let world = World::new();
        let mut guard = world.start(&world.guarded(&world.program(script), &["--report", "r.md"]));
        BufReader::new(guard.stdout.as_mut().unwrap())
            .lines()
            .next();
        std::fs::remove_dir_all(world.home.join(".local/state/guard")).unwrap();
        for told in [world.finish(guard, "\n").stderr, world.text("r.md")] {
            assert!(
                told.contains(lost) && !told.contains("guard undo"),
                "{told}"
            );
        }
    }
}
