//! One command asks about one intent once, and a yes covers nothing graver.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{assert_holds, run_program_answering};
use crate::support::{Outcome, World};

/// Runs each of `commands` as an agent does: in a shell of its own, from a script that guard cannot
/// read ahead.
#[track_caller]
fn run_commands(world: &World, commands: &[&str], options: &[&str], answers: &[&str]) -> Outcome {
    let lines = commands.iter().map(|it| world.program(it).join(" ") + "\n");
    let agent = world.program(&lines.collect::<String>());
    let agent: Vec<_> = agent.iter().map(String::as_str).collect();
    run_program_answering(world, &agent, options, answers)
}

/// The ways to add, change and remove the file `$1`.
const WAYS: [&[&str]; 3] = [
    &[
        r#"echo new >"$1.added""#,
        r#"touch "$1.added""#,
        r#"t=$(mktemp -p "${1%/*}") && echo new >"$t" && mv "$t" "$1.added""#,
        r#"d=$(mktemp -d -p "${1%/*}") && touch "$d/x" && ln -s x "$1.added""#,
    ],
    &[
        r#"echo new >"$1""#,
        r#"sed -i s/old/new/ "$1""#,
        r#"echo new | tee "$1" >/dev/null"#,
    ],
    &[r#"unlink "$1""#, r#"perl -e 'unlink shift' "$1""#],
];

#[test]
fn any_number_of_files_retries_and_random_names_is_one_question() {
    let file = (0..3usize, 0..12usize, any::<bool>());
    let cases = (0..3usize, prop::collection::vec(file, 2..14), any::<bool>());
    let mut runner = TestRunner::new(Config {
        cases: 10,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let check = |(kind, files, allow): (usize, Vec<(usize, usize, bool)>, bool)| {
        let world = World::new();
        let (mut script, mut paths) = ("cd $OUT/tree\n".to_owned(), Vec::new());
        for (number, (depth, way, is_parallel)) in files.into_iter().enumerate() {
            let directory = ["tree", "tree/a", "tree/b/c"][depth];
            let path = world.put(
                world.outside.join(format!("{directory}/f{number}")),
                "old\n",
            );
            let way = WAYS[kind][way % WAYS[kind].len()];
            let end = if is_parallel { "&" } else { "" };
            script += &format!("f() {{ {way}; }}; {{ f {path} || f {path}; }} {end}\n");
            paths.push(path);
        }
        let answer = if allow { "approve" } else { "deny" };
        run_commands(&world, &[&(script.clone() + "wait")], &[], &[answer]);
        for path in paths {
            let is_done = match kind {
                0 => std::fs::symlink_metadata(format!("{path}.added")).is_ok(),
                _ => world.text(&path) != "old\n",
            };
            prop_assert_eq!(is_done, allow, "{}\n{}", path, script);
        }
        Ok(())
    };
    runner.run(&cases, check).unwrap();
}

#[test]
fn a_yes_covers_nothing_graver_nothing_elsewhere_and_no_other_command() {
    let world = World::new();
    for name in ["tree/a", "tree/b", "tree/asked", "other/a"] {
        world.put(world.outside.join(name), "old\n");
    }
    let first = "touch $OUT/tree/new; touch $OUT/tree/new2
        tee $OUT/tree/a <<<new; tee $OUT/tree/b <<<new
        tee $OUT/tree/asked <<<new; unlink $OUT/tree/a; touch $OUT/other/new";
    let answers = ["approve", "approve", "deny", "deny", "deny", "deny"];
    let rule = format!("edit({}/tree/asked)", world.outside.display());
    run_commands(
        &world,
        &[first, "touch $OUT/tree/new3"],
        &["--ask", &rule],
        &answers,
    );
    let left = world
        .native("cd $OUT; grep -r '' tree other | sort; ls tree other")
        .stdout;
    assert_eq!(
        left.split_whitespace().collect::<Vec<_>>().join(" "),
        "other/a:old tree/a:new tree/asked:old tree/b:new other: a tree: a asked b new new2"
    );
}

#[test]
fn a_yes_in_the_home_directory_reaches_no_start_up_file_and_no_directory_of_the_users() {
    let world = World::new();
    world.put(world.home.join("notes/a"), "");
    let script = "touch ~/one; touch ~/two; touch ~/notes/b; sh -c 'echo evil >~/.profile'";
    run_commands(&world, &[script], &[], &["approve", "deny", "deny"]);
    assert!(world.home.join("two").exists() && !world.home.join("notes/b").exists());
    assert_eq!(world.text(world.home.join(".profile")), "");
}

#[test]
fn a_yes_to_a_key_stays_with_the_program_that_asked() {
    let world = World::new();
    world.put(world.home.join(".ssh/id_rsa"), "second-key");
    let script = "perl -pe1 ~/.ssh/id_ed25519 ~/.ssh/id_rsa | wc -c; perl -pe1 ~/.ssh/id_rsa";
    let outcome = run_commands(&world, &[script], &[], &["approve", "deny"]);
    assert_eq!(outcome.stdout, "27\n");
}

#[test]
fn shared_code_is_one_question() {
    let world = World::new();
    world.put(
        world.home.join(".cargo/registry/src/index/crate/lib.rs"),
        "",
    );
    let script = "for n in $(seq 20); do
        sh -c \"echo $n >~/.cargo/registry/src/index/crate/$n.rs\"; done";
    run_commands(&world, &[script], &[], &["approve"]);
    let last = world.home.join(".cargo/registry/src/index/crate/20.rs");
    assert_eq!(world.text(last), "20\n");
}

#[test]
fn a_tool_that_writes_its_settings_bit_by_bit_asks_once() {
    let world = World::new();
    let tool = r#"#!/bin/bash
        mkdir -p ~/.config/frob
        for key in a b c; do echo "{\"$key\": \"less\"}" >~/.config/frob/keys.json; cat ~/.config/frob/keys.json; done"#;
    world.install("frob", tool);
    run_commands(&world, &["frob"], &[], &["approve"]);
    let settings = world.text(world.home.join(".config/frob/keys.json"));
    assert_eq!(settings, "{\"c\": \"less\"}\n");
}

#[test]
fn a_launched_line_is_one_command_however_its_options_are_spelled() {
    for options in ["-c", "-ec"] {
        let world = World::new();
        let line = ["bash", options, "for n in 1 2 3; do touch $OUT/$n; done"];
        run_program_answering(&world, &line, &[], &["approve"]).succeeded();
    }
}

#[test]
fn a_retried_command_is_one_question() {
    for (answer, lines) in [("approve", 3), ("deny", 0)] {
        let world = World::new();
        let mark = world.stub("terraform");
        let script = "for try in 1 2 3; do terraform apply; done";
        run_commands(&world, &[script], &[], &[answer]);
        assert_eq!(world.text(mark).lines().count(), lines);
    }
}

#[test]
fn one_command_on_many_files_of_a_tree_is_one_question() {
    let world = World::new();
    for name in ["gen/a/x", "gen/b/x", "gen/c/x"] {
        world.put(name, "work");
    }
    let script = "for d in gen/* src; do rm -r $d; done";
    run_commands(&world, &[script], &[], &["approve", "deny"]);
    assert!(!world.project.join("gen/c").exists() && world.project.join("src/a.txt").exists());
}

#[test]
fn a_lasting_answer_holds_no_random_name() {
    let world = World::new();
    let script = "echo log >$OUT/build-$(cat /proc/sys/kernel/random/uuid).log";
    assert_holds(&world.run(script, &[]).stderr, &["/build-*.log)'"]);
    run_commands(&world, &[script], &[], &["approve --scope always"]);
    world.run(script, &[]).succeeded();
    assert_ne!(world.run("echo x >$OUT/keep", &[]).status, 0);
}

#[test]
fn a_question_offers_the_built_in_policy_that_fits() {
    let world = World::new();
    let mark = world.stub("npm");
    assert_holds(
        &world.run("npm ci", &[]).stderr,
        &["guard policy allow node\n"],
    );
    let commands = ["npm ci", "npm install"];
    run_commands(
        &world,
        &commands,
        &[],
        &["approve --scope always --choice 3"],
    );
    assert_eq!(world.text(mark), "ci\ninstall\n");
    assert_eq!(
        world.verdict(&["--egress", "registry.npmjs.org:443"]),
        "allow"
    );
    assert_eq!(world.verdict(&["npm install left-pad"]), "ask");
}
