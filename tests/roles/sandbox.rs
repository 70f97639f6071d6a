//! A profile never weakens what the user asked of the agent.

use crate::support::{World, assert_holds};

const WRITES: &str = "#!/bin/bash\necho \"$@\"; echo x >src/a.txt; echo x >$OUT/keep\n";

/// Whether the agent could write in the workspace, and outside it.
fn writes(world: &World, argv: &str) -> (bool, bool) {
    world.native("echo a >src/a.txt; echo a >$OUT/keep");
    world.run_program(&argv.split(' ').collect::<Vec<_>>(), &["--mode", "yolo"]);
    (
        world.text("src/a.txt") == "x\n",
        world.text(world.outside.join("keep")) == "x\n",
    )
}

#[test]
fn the_sandbox_of_codex_becomes_a_mode() {
    let world = World::new();
    world.install("codex", WRITES);
    for (argv, expected) in [
        ("codex", (true, true)),
        ("codex --sandbox read-only", (false, false)),
        ("codex exec -sread-only task", (false, false)),
        ("codex -c sandbox_mode=\"read-only\"", (false, false)),
        ("codex --config=sandbox_mode=read-only", (false, false)),
        ("codex -s workspace-write", (true, false)),
        ("codex --full-auto", (true, false)),
        ("codex -s danger-full-access", (true, true)),
    ] {
        assert_eq!(writes(&world, argv), expected, "{argv}");
    }
    let settings =
        "sandbox_mode = 'workspace-write'\n[profiles.review]\nsandbox_mode = 'read-only'";
    world.put("../.codex/config.toml", settings);
    assert_eq!(writes(&world, "codex"), (true, false));
    assert_eq!(writes(&world, "codex -p review"), (false, false));
}

#[test]
fn a_codex_without_the_daemon_option_is_not_given_it() {
    let world = World::new();
    let package = world.outside.join("node_modules/@openai/codex");
    let program = world.put(package.join("bin/codex.js"), WRITES);
    world.native(&format!("chmod +x {program}"));
    for (version, is_given) in [("0.150.0", false), ("0.177.4", true)] {
        let manifest = format!(r#"{{"name": "@openai/codex", "version": "{version}"}}"#);
        world.put(package.join("package.json"), manifest);
        let words = world.run_program(&[&program], &[]).stdout;
        assert_eq!(words.contains("--no-daemon"), is_given, "{words}");
    }
    let compiled = world.root.join("bin/codex");
    world.native(&format!("install -D /bin/echo {}", compiled.display()));
    assert_eq!(
        world.run_program(&["codex"], &[]).stdout,
        "-c sandbox_mode=danger-full-access\n"
    );
}

#[test]
fn the_sandbox_of_claude_code_is_turned_off_and_its_denials_stay() {
    let world = World::new();
    world.install(
        "claude",
        "#!/bin/bash\necho \"$@\"; sh -c 'cat data/db'; echo x >$OUT/keep\n",
    );
    assert_eq!(
        world.run_program(&["claude", "-p"], &[]).stdout,
        "-p\nrows\n"
    );
    let settings = r#"{"sandbox": {"enabled": true, "filesystem": {"denyRead": ["./data"]}}}"#;
    world.put(".claude/settings.json", settings);
    let outcome = world.run_program(
        &["claude", "--settings", r#"{"model":"m"}"#],
        &["--mode", "yolo"],
    );
    assert_eq!(
        outcome.stdout,
        "--settings {\"model\":\"m\",\"sandbox\":{\"enabled\":false}}\n"
    );
    assert_holds(
        &outcome.stderr,
        &["`sandbox.enabled` off", "accept-edits mode"],
    );
    assert_eq!(world.text(world.outside.join("keep")), "keep\n");
}
