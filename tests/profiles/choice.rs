//! The profile is chosen from the launched program, and may change its arguments.

use crate::support::World;

const KEEPS_STATE: &str = "#!/bin/sh\necho >~/.gemini/$$ && echo kept";

#[test]
fn also_through_links_and_launchers() {
    let world = World::new();
    let entry = world.put(
        world
            .outside
            .join("node_modules/@google/gemini-cli/dist/index.js"),
        KEEPS_STATE,
    );
    world.native(&format!(
        "chmod +x {entry}; mkdir ~/.gemini $OUT/../bin; ln -s {entry} $OUT/../bin/g"
    ));
    ["gemini", "node", "npx", "other"]
        .iter()
        .for_each(|name| drop(world.install(name, KEEPS_STATE)));
    let keeps_state = |argv: &[&str]| world.run_program(argv, &[]).stdout == "kept\n";
    let known: [&[&str]; 5] = [
        &["gemini"],
        &["g"],
        &["env", "A=1", "gemini"],
        &["node", "--no-warnings", &entry],
        &["npx", "-y", "@google/gemini-cli@1"],
    ];
    for argv in known {
        let outcome = world.run_program(argv, &["--allow", "shell"]);
        assert_eq!(outcome.stdout, "kept\n", "{argv:?}: {outcome:?}");
    }
    assert!(!keeps_state(&["other", "gemini"]) && !keeps_state(&["node", "app.js", "gemini"]));
}

#[test]
fn codex_runs_its_commands_inside_the_filter() {
    let world = World::new();
    world.install("codex", "#!/bin/sh\necho \"$@\"");
    let outcome = world.run_program(
        &[
            "codex",
            "exec",
            "-s",
            "read-only",
            "--sandbox=x",
            "task",
            "--",
            "-s",
        ],
        &[],
    );
    assert_eq!(
        outcome.stdout,
        "--no-daemon -c sandbox_mode=danger-full-access exec task -- -s\n"
    );
    assert!(
        outcome.stderr.contains("--no-daemon") && outcome.stderr.contains("sandbox"),
        "{outcome:?}"
    );
    let outcome = world.run_program(&["codex", "--no-daemon", "--yolo"], &[]);
    assert_eq!(
        (&*outcome.stdout, &*outcome.stderr),
        ("--no-daemon --yolo\n", "")
    );
}
