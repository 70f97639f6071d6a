//! The examples in `docs/examples` do what they say.

use std::path::Path;
use std::process::Command;

use super::assert_says;
use crate::support::World;

fn with_example_hooks() -> World {
    let world = World::new();
    for (name, text) in [
        (
            "hooks.json",
            include_str!("../../docs/examples/hooks/hooks.json"),
        ),
        (
            "protect_branch.py",
            include_str!("../../docs/examples/hooks/protect_branch.py"),
        ),
        (
            "check_syntax.py",
            include_str!("../../docs/examples/hooks/check_syntax.py"),
        ),
    ] {
        world.put(world.config.join(name), text);
    }
    world
}

#[test]
fn protect_branch_refuses_commits_on_main() {
    let world = with_example_hooks();
    let script =
        "git add .; git commit -qm one; (cd /; git -c a.b=c -C ~/project commit -qm two); git log --grep commit
        git switch -qc work; git commit -qm three; git log --format=%s";
    let outcome = world.run(script, &[]);
    assert_eq!(outcome.stdout, "three\nstart\n");
    assert_says(&outcome, "do not commit on main");
}

#[test]
fn check_syntax_names_broken_files() {
    let outcome = with_example_hooks().run(
        "echo '{}' >good.json; echo '{' >bad.json; echo 'def' >bad.py",
        &[],
    );
    assert_says(&outcome, "bad.json was saved with a syntax error");
    assert_says(&outcome, "bad.py was saved with a syntax error");
    assert!(!outcome.stderr.contains("good.json"));
}

#[test]
fn the_library_example_adds_an_inspector() {
    let guard = std::env::var("GUARD_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_guard").into());
    let built = Path::new(&guard).with_file_name("examples/frozen_migrations");
    // A plain `cargo test` builds examples, and `cargo test --test guard` does not.
    if let Some(cargo) = std::env::var_os("CARGO") {
        let profile = if cfg!(debug_assertions) {
            "--profile=dev"
        } else {
            "--release"
        };
        assert!(
            Command::new(cargo)
                .args(["build", "-q", "--example=frozen_migrations", profile])
                .status()
                .unwrap()
                .success()
        );
    }
    let world = World::new();
    let example = world.root.join("example").display().to_string();
    assert!(
        Command::new("cp")
            .arg(built)
            .arg(&example)
            .status()
            .unwrap()
            .success()
    );
    world.put("migrations/1.sql", "one\n");
    let dropped = world.stub("dropdb");
    let script = "echo x >migrations/1.sql; mv migrations/1.sql old; echo two >migrations/2.sql; dropdb; exit 7";
    let outcome = world.finish(
        world.start(&[vec![example], world.program(script)].concat()),
        "",
    );
    assert_says(&outcome, "add a new migration");
    assert_eq!(
        [
            world.text("migrations/1.sql"),
            world.text("migrations/2.sql")
        ],
        ["one\n", "two\n"]
    );
    assert!(outcome.status == 7 && !dropped.exists());
}
