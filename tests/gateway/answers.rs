//! Answers that last: for the run, always and never.

use super::{assert_holds, assert_verdicts, run_answering};
use crate::support::{SECRET, World, wait_for};

#[test]
fn an_answer_for_the_run_holds_for_other_processes_and_ends_with_it() {
    let world = World::new();
    run_answering(
        &world,
        "(echo 1 >$OUT/keep); (echo 2 >>$OUT/keep)",
        &[],
        &["approve --scope run"],
    );
    assert_eq!(world.text(world.outside.join("keep")), "1\n2\n");
    assert_verdicts(&world, &[("--edit ../../outside/keep", "ask")]);
}

#[test]
fn always_is_narrow_shown_and_can_be_forgotten() {
    let world = World::new();
    run_answering(&world, "echo 1 >~/'a*'", &[], &["approve --scope always"]);
    assert_verdicts(
        &world,
        &[
            ("--edit '~/a*'", "allow"),
            ("--ask edit --edit '~/a*'", "allow"),
            ("--deny edit --edit '~/a*'", "deny"),
            ("--mode plan --edit '~/a*'", "deny"),
            ("--edit ~/ab", "ask"),
            ("--workspace src --edit '~/a*'", "ask"),
        ],
    );
    assert_holds(
        &world.guard(&["policy", "show"]).stdout,
        &[r#""edit(~/a\\*)",  # remembered: always"#],
    );
    assert_holds(
        &world.guard(&["policy", "forget", "edit(~/a)"]).stderr,
        &["the closest is"],
    );
    assert_eq!(
        world.guard(&["policy", "forget", r"edit(~/a\\*)"]).status,
        0
    );
    assert_verdicts(&world, &[("--edit '~/a*'", "ask")]);
}

#[test]
fn always_for_a_command_is_for_its_words() {
    let world = crate::files::world_after("echo mine >src/a.txt");
    run_answering(&world, "git reset --hard", &[], &["approve --scope always"]);
    assert_verdicts(
        &world,
        &[
            ("'git reset --hard'", "allow"),
            ("'git reset --hard HEAD~9'", "ask"),
        ],
    );
}

#[test]
fn a_secret_in_a_remembered_command_is_not_saved() {
    let world = World::new();
    world.stub("psql");
    let line = |secret: &str| format!("psql postgres://u:{secret}@/db -c 'DROP TABLE a'");
    run_answering(&world, &line(SECRET), &[], &["approve --scope always"]);
    assert_eq!(
        world.native(&format!("grep -r {SECRET} ~/.config")).status,
        1
    );
    assert_eq!(
        [SECRET, "another-secret"].map(|secret| world.verdict(&[&line(secret)])),
        ["allow", "ask"]
    );
    let shown = world
        .guard(&["policy", "show"])
        .stdout
        .parse::<toml::Table>()
        .unwrap();
    assert_eq!(
        world
            .guard(&[
                "policy",
                "forget",
                shown["rules"]["allow"][0].as_str().unwrap()
            ])
            .status,
        0
    );
    assert_eq!(world.verdict(&[&line(SECRET)]), "ask");
}

#[test]
fn never_denies_in_every_mode_until_it_is_forgotten() {
    let world = crate::files::world_after("echo mine >src/a.txt");
    run_answering(&world, "git reset --hard", &[], &["deny --scope always"]);
    assert_verdicts(
        &world,
        &[("--mode yolo --allow '*' 'git -C src reset --hard'", "deny")],
    );
    world.guard(&["policy", "forget", "shell(git reset --hard)"]);
    assert_verdicts(&world, &[("'git reset --hard'", "ask")]);
}

#[test]
fn forgetting_reaches_a_live_run() {
    let world = World::new();
    run_answering(&world, "echo 1 >~/a", &[], &["approve --scope always"]);
    let child = world.start(&world.guarded(&world.program("echo 2 >~/a; read; echo 3 >~/a"), &[]));
    wait_for(|| (world.text("../a") == "2\n").then_some(()));
    world.guard(&["policy", "forget", "edit(~/a)"]);
    world.finish(child, "\n");
    assert_eq!(world.text("../a"), "2\n");
}

#[test]
fn concurrent_runs_lose_none_of_each_others_answers() {
    const RUNS: usize = 6;
    let world = World::new();
    let guard = world.guard.to_str().unwrap();
    let start = |number| {
        world.start(&[
            guard,
            "run",
            "--ask-via",
            "socket",
            "--",
            "sh",
            "-c",
            &format!(": >~/f{number}"),
        ])
    };
    let mut children: Vec<_> = (0..RUNS).map(start).collect();
    let pending = wait_for(|| {
        Some(world.guard(&["pending", "--json"]).stdout).filter(|text| text.lines().count() == RUNS)
    });
    for line in pending.lines() {
        let question: serde_json::Value = serde_json::from_str(line).unwrap();
        children.push(world.start(&[
            guard,
            "approve",
            "--scope",
            "always",
            question["id"].as_str().unwrap(),
        ]));
    }
    children
        .into_iter()
        .for_each(|child| assert_eq!(world.finish(child, "").status, 0));
    assert_eq!(
        world
            .guard(&["policy", "show"])
            .stdout
            .matches("remembered: always")
            .count(),
        RUNS
    );
}

#[test]
fn an_answer_that_cannot_be_saved_holds_for_the_run() {
    let world = World::new();
    world.put(world.config.join("workspaces"), "in the way");
    let outcome = run_answering(
        &world,
        "(echo 1 >~/a); (echo 2 >~/a)",
        &[],
        &["approve --scope always"],
    );
    assert!(
        world.text("../a") == "2\n" && outcome.stderr.contains("could not be saved"),
        "{outcome:?}"
    );
}
