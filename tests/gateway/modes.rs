//! Every cell of the modes' table.

use super::assert_verdicts;
use crate::support::World;

const MODES: [&str; 8] = [
    "plan",
    "allow-list",
    "manual",
    "smart",
    "accept-edits",
    "dont-ask",
    "auto-run",
    "headless",
];

#[test]
fn every_cell_of_the_table() {
    let world = World::new();
    let temporary = world.root.join("tmp/x").display().to_string();
    let rows: [(&[&str], &str); 15] = [
        (&["ls -la"], "allow ask allow allow allow allow allow allow"),
        (
            &["make test"],
            "deny ask allow allow allow allow allow allow",
        ),
        // Without a model, smart mode asks.
        (
            &["frobnicate --all"],
            "deny ask ask ask allow allow allow allow",
        ),
        (
            &["--edit", "src/a.txt"],
            "deny ask allow allow allow allow allow allow",
        ),
        (
            &["--edit", "src/c.txt"],
            "deny ask ask allow allow allow allow allow",
        ),
        (
            &["--edit", "ignored.o"],
            "deny ask allow allow allow allow allow allow",
        ),
        (
            &["git reset --hard"],
            "deny ask ask ask ask deny allow allow",
        ),
        (
            &["--edit", "~/other"],
            "deny ask ask ask ask deny allow allow",
        ),
        (
            &["--egress", "example.test:443"],
            "deny ask ask ask ask deny allow allow",
        ),
        (&["git push --force"], "deny ask ask ask ask deny ask deny"),
        (
            &["--read", "~/.aws/credentials"],
            "deny ask ask ask ask deny ask deny",
        ),
        (&["rm -rf ~"], "deny deny deny deny deny deny deny deny"),
        (
            &["--read", "src/a.txt"],
            "allow allow allow allow allow allow allow allow",
        ),
        (
            &["--edit", "/dev/null"],
            "allow allow allow allow allow allow allow allow",
        ),
        (
            &["--edit", &temporary],
            "allow allow allow allow allow allow allow allow",
        ),
    ];
    for (arguments, expected) in rows {
        let verdicts = MODES.map(|mode| world.verdict(&[&["--mode", mode], arguments].concat()));
        assert_eq!(verdicts.join(" "), expected, "{arguments:?}");
        let without_questions = world.verdict(&[&["--mode", "allow-only"], arguments].concat());
        assert_eq!(without_questions, verdicts[1].replace("ask", "deny"));
    }
}

#[test]
fn modes_have_other_names() {
    let rows = [
        ("--mode yolo 'git reset --hard'", "allow"),
        ("--mode default 'git reset --hard'", "ask"),
    ];
    assert_verdicts(&World::new(), &rows);
}

#[test]
fn plan_mode_changes_nothing() {
    let world = World::new();
    let script = "cat src/a.txt; echo x >src/a.txt; echo t >$TMPDIR/t; cat $TMPDIR/t";
    assert_eq!(
        world
            .run(script, &["--mode", "plan", "--allow", "edit"])
            .stdout,
        "a\nt\n"
    );
    assert_eq!(world.text("src/a.txt"), "a\n");
}

#[test]
fn the_launched_program_and_a_carrying_shell_are_never_unknown() {
    let world = World::new();
    let mark = world.stub("helper");
    let agent = world.install("agent", "#!/bin/sh\nbash -c 'ls src/a.txt'\nhelper\n");
    assert_eq!(
        world.run_program(&[&agent], &["--mode", "manual"]).stdout,
        "src/a.txt\n"
    );
    assert!(!mark.exists() && world.denied("shell").len() == 1);
    world.run_program(&["bash", "-c", "helper"], &["--mode", "manual"]);
    assert!(!mark.exists());
    world.run_program(&["env", "A=1", "helper"], &["--mode", "manual"]);
    assert!(mark.exists());
}

#[test]
fn modes_that_never_wait_deny_even_with_someone_to_ask() {
    for (mode, script) in [
        ("dont-ask", "rm -rf src"),
        ("headless", "cat ~/.aws/credentials"),
    ] {
        let world = World::new();
        assert_ne!(
            super::run_answering(&world, script, &["--mode", mode], &[]).status,
            0
        );
        assert!(
            world
                .audit()
                .iter()
                .any(|record| record["decision"] == "deny" && record["asked"] == true)
        );
    }
}

#[test]
fn manual_mode_lets_a_file_be_saved_through_a_temporary_one() {
    let world = World::new();
    let script = "sed -i s/a/x/ src/a.txt; echo y >src/b.txt.tmp.$$; mv src/b.txt.tmp.$$ src/b.txt";
    assert_eq!(world.run(script, &["--mode", "manual"]).status, 0);
    world.assert_quiet();
    world.run(
        "echo z >src/b.txt.tmp; mv src/b.txt.tmp src/c.txt",
        &["--mode", "manual"],
    );
    assert_eq!(world.text("src/c.txt"), "");
}

#[test]
fn manual_mode_lets_git_write_a_tracked_file_anew() {
    let world = World::new();
    world
        .native("git switch -qc other && echo other >src/a.txt && git commit -qam other")
        .succeeded();
    world
        .run("git switch -q main", &["--mode", "manual"])
        .succeeded();
    world.assert_quiet();
    assert_eq!(world.text("src/a.txt"), "a\n");
}
