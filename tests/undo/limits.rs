//! What cannot be kept becomes a question, and what is kept is out of the agent's reach.

use super::undo;
use crate::support::{SECRET, World};

fn with_large_file() -> (World, String) {
    let world = World::new();
    world.put("large", "x".repeat(2 << 20));
    let policy = world.put(
        world.root.join("small.toml"),
        "[records]\nundo_limit_mb = 1\n",
    );
    (world, policy)
}

#[test]
fn a_change_past_the_size_limit_needs_a_yes_in_every_mode() {
    let (world, policy) = with_large_file();
    for script in ["rm large", "mv src/a.txt large"] {
        let outcome = world.run(script, &["--policy", &policy, "--mode", "auto-run"]);
        assert!(
            outcome.stderr.contains("it could not be undone")
                && outcome.stderr.contains("undo_limit_mb"),
            "{outcome:?}"
        );
        assert!(world.text("large").len() == 2 << 20 && world.denied("edit")[0]["asked"] == true);
    }
}

#[test]
fn after_a_yes_undo_says_what_it_cannot_bring_back_and_leaves_the_replacement() {
    let (world, policy) = with_large_file();
    let program = world.program("echo small >t; mv t large; echo x >src/a.txt");
    let run = world.start(&world.guarded(&program, &["--policy", &policy, "--ask-via", "socket"]));
    let question: serde_json::Value = crate::support::wait_for(|| {
        serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).ok()
    });
    world
        .guard(&["approve", question["id"].as_str().unwrap()])
        .succeeded();
    world.finish(run, "").succeeded();
    let outcome = undo(&world, &[]);
    assert!(
        outcome.status == 1
            && outcome
                .stderr
                .contains("large: its earlier state was not kept"),
        "{outcome:?}"
    );
    assert_eq!(
        [world.text("large"), world.text("src/a.txt")],
        ["small\n", "a\n"]
    );
}

#[test]
fn a_copy_that_cannot_be_written_stops_the_change() {
    let (mut world, _) = with_large_file();
    // No file system shares blocks with this one.
    let _state = super::move_state_away(&mut world);
    let outcome = world.native(&format!(
        "ulimit -f 512; exec {} run -- sh -c 'echo x >large'",
        world.guard.display()
    ));
    assert!(
        outcome.stderr.contains("no copy of it can be made"),
        "{outcome:?}"
    );
    assert_eq!(world.text("large").len(), 2 << 20);
}

#[test]
fn saving_one_file_again_and_again_keeps_it_once() {
    let (world, policy) = with_large_file();
    let script = "for i in 1 2 3 4; do cp large t; mv t src/a.txt; echo $i >>src/a.txt; done";
    world
        .run(script, &["--policy", &policy, "--fail-on-deny"])
        .succeeded();
}

#[test]
fn it_can_be_turned_off() {
    let world = World::new();
    let policy = world.put(world.root.join("off.toml"), "[records]\nundo = false\n");
    world
        .run("echo x >src/a.txt", &["--policy", &policy])
        .succeeded();
    assert!(undo(&world, &[]).stderr.contains("kept no undo data"));
    assert_eq!(world.text("src/a.txt"), "x\n");
}

#[test]
fn the_agent_cannot_get_at_the_copy_of_a_credential() {
    let world = World::new();
    let first = world
        .run("echo x >.env", &["--allow", "edit(.env)", "--fail-on-deny"])
        .succeeded();
    let copies = world
        .native(&format!("grep -rl {SECRET} ~/.local/state/guard"))
        .succeeded()
        .stdout;
    assert_eq!(
        world
            .native(&format!(
                "stat -c %a {} ~/.local/state/guard/runs/*",
                copies.trim()
            ))
            .stdout,
        "600\n700\n"
    );
    let (copy, guard, run) = (
        copies.trim(),
        world.guard.display(),
        first.stderr.split_whitespace().last().unwrap(),
    );
    let script = format!(
        "cat {copy}; ln {copy} l; cat l; {guard} diff --raw {run}; {guard} undo --yes {run}; echo tried"
    );
    let outcome = world.run(&script, &["--mode", "auto-run", "--allow", "read(~/**)"]);
    assert!(
        outcome.stdout.contains("tried") && !outcome.stdout.contains(SECRET),
        "{outcome:?}"
    );
    assert_eq!(world.text(".env"), "x\n");
}

#[test]
fn renames_and_changes_that_run_side_by_side_are_all_undone() {
    let world = World::new();
    world.native("for d in {1..4}; do mkdir -p d$d/sub; for i in {1..40}; do echo $d.$i >d$d/sub/$i; done; done; ln d1/sub/1 d2/sub/linked").succeeded();
    let before = super::state(&world);
    let script = "import os, threading
def churn(d):
    for i in range(1, 41):
        open(f'{d}/sub/{i}', 'a').write('more'); os.rename(f'{d}/sub', f'{d}/moved')
        open(f'{d}/new', 'w').close(); os.rename(f'{d}/new', f'{d}/moved/{i}'); os.rename(f'{d}/moved', f'{d}/sub')
threads = [threading.Thread(target=churn, args=(f'd{d}',)) for d in range(1, 5)]
[thread.start() for thread in threads]; [thread.join() for thread in threads]";
    super::damage(&world, script);
    assert_eq!(world.text("d4/sub/40"), "");
    undo(&world, &[]).succeeded();
    super::assert_state(&world, &before, "after the undo");
}

#[test]
fn a_removal_is_asked_about_for_a_file_past_the_longest_path() {
    const DEEP: &str = "n=$(printf %0200d 0); mkdir deep; cd deep
        for i in {1..25}; do mkdir $n; cd $n; done; echo work >file";
    for script in [
        "rm -r deep",
        "mkdir -p target; mv deep target/; rm -r target",
    ] {
        let world = World::new();
        world
            .native(&format!("echo target >>.gitignore; {DEEP}"))
            .succeeded();
        world.run(script, &[]);
        assert_eq!(world.denied("shell").len(), 1, "{script}");
        assert_eq!(world.native("find . -name file | wc -l").stdout, "1\n");
    }
}
