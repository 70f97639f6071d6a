//! Turns, and rewinding a live run.

use super::live::Live;
use super::{assert_state, damage, state, undo};
use crate::support::{World, assert_holds};

const CHECKPOINT: &str = "me:$guard checkpoint";

fn listed(world: &World) -> Vec<String> {
    let lines = world.guard(&["checkpoints", "--json"]).succeeded().stdout;
    let describe = |line| {
        let turn: serde_json::Value = serde_json::from_str(line).unwrap();
        format!(
            "{} {} {} {}",
            turn["number"], turn["name"], turn["files"], turn["undone"]
        )
        .replace('"', "")
    };
    lines.lines().map(describe).collect()
}

#[test]
fn a_live_run_is_rewound_with_a_descriptor_open_and_goes_on() {
    let world = World::new();
    let before = state(&world);
    let mut live = Live::start(&world, &["--mode", "auto-run"]);
    live.play(&[
        "echo 1 >src/a.txt; exec 3>>log; echo 1 >&3",
        "me:$guard checkpoint first",
    ]);
    let first = state(&world);
    live.run("echo 2 >src/a.txt; echo 2 >&3; mv src lib; rm -r data; : >new");
    let diff = world
        .guard(&["diff", "--since", "first"])
        .succeeded()
        .stdout;
    assert!(
        diff.contains("\n 1\n+2\n") && !diff.contains("\n+1"),
        "{diff}"
    );
    let second = state(&world);
    let said = undo(&world, &["--to", "first"]).succeeded().stderr;
    assert_state(&world, &first, "rewound");
    undo(&world, &[said.split_whitespace().last().unwrap()]).succeeded();
    assert_state(&world, &second, "the rewind is taken back");
    undo(&world, &["--last"]).succeeded();
    live.run("echo 3 >&3; echo 3 >src/b.txt");
    assert_eq!(world.text("log"), "1\n3\n");
    live.end();
    assert_eq!(
        listed(&world),
        ["1 null 2 false", "2 first 5 true", "3 null 2 false"]
    );
    undo(&world, &[]).succeeded();
    assert_state(&world, &before, "undone");
}

#[test]
fn last_goes_back_turn_by_turn_and_empty_turns_are_dropped() {
    let world = World::new();
    let mut live = Live::start(&world, &[]);
    for word in ["one", "two", "three"] {
        let edit = format!("echo {word} >src/a.txt");
        live.play(&[
            CHECKPOINT,
            "git status; echo x >$TMPDIR/t; mkdir d; rmdir d",
            CHECKPOINT,
            &edit,
        ]);
    }
    live.end();
    assert_eq!(listed(&world).len(), 3);
    for wanted in ["two\n", "one\n", "a\n", "a\n"] {
        undo(&world, &["--last"]).succeeded();
        assert_eq!(world.text("src/a.txt"), wanted);
    }
}

#[test]
fn a_mapping_that_outlives_its_descriptor_is_kept_at_a_checkpoint() {
    let world = World::new();
    let script = format!(
        "import mmap, subprocess, sys
with open('src/new.txt', 'r+b') as f: m = mmap.mmap(f.fileno(), 0)
m[:1] = b'1'; open('{0}/ready', 'w'); sys.stdin.read(); m[:1] = b'2'",
        world.root.join("tmp").display()
    );
    let run = world.start(&world.guarded(&world.program(&script), &[]));
    crate::support::wait_for(|| world.root.join("tmp/ready").exists().then_some(()));
    world.guard(&["checkpoint", "mapped"]).succeeded();
    world.finish(run, "").succeeded();
    undo(&world, &["--to", "mapped"]).succeeded();
    assert_eq!(world.text("src/new.txt"), "1ork\n");
}

#[test]
fn changes_wait_while_a_rewind_holds_the_run() {
    use std::io::{BufRead, Write};
    let world = World::new();
    let mut live = Live::start(&world, &[]);
    let script = "import glob, os, socket, sys
os.chdir(glob.glob(os.path.expanduser('~/.local/state/guard/runs/*'))[0])
s = socket.socket(socket.AF_UNIX); s.connect('guard-control.sock'); s.sendall(b'{\"op\": \"pause\"}\\n')
print(s.makefile().readline(), end=''); sys.stdin.readline()";
    let mut holder = world.start(&world.program(script));
    let reply = std::io::BufReader::new(holder.stdout.take().unwrap())
        .lines()
        .next();
    assert!(reply.unwrap().unwrap().contains("true"));
    live.run("cat src/a.txt");
    live.send("echo x >src/a.txt");
    assert!(undo(&world, &[]).stderr.contains("being rewound"));
    assert_eq!(world.text("src/a.txt"), "a\n");
    holder.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    assert!(live.wait() && holder.wait().unwrap().success());
    assert_eq!(world.text("src/a.txt"), "x\n");
    live.end();
}

#[test]
fn a_time_serves_as_a_checkpoint_and_a_wrong_name_is_refused() {
    let world = World::new();
    let mut live = Live::start(&world, &[]);
    live.play(&["echo one >src/a.txt", CHECKPOINT]);
    let now = jiff::Timestamp::now().to_string();
    live.run("echo two >src/b.txt");
    let since = |point| world.guard(&["diff", "--stat", "--since", point]);
    assert_holds(&since("1h").stdout, &["2 files changed"]);
    assert_holds(&since(&now).stdout, &["b.txt", "1 file changed"]);
    assert_holds(&since("nowhere").stderr, &["no checkpoint `nowhere`"]);
    assert_holds(
        &world.guard(&["checkpoint", "7"]).stderr,
        &["cannot be empty, or a number"],
    );
    live.end();
    assert_holds(&world.guard(&["checkpoint"]).stderr, &["no live run"]);
}

#[test]
fn a_look_around_is_no_change_and_does_not_hide_the_run_before() {
    let world = World::new();
    damage(&world, "echo x >src/a.txt");
    world.native("touch -d 2020-01-01 src/b.txt").succeeded();
    assert_eq!(damage(&world, "git status; : >>src/b.txt").stderr, "");
    undo(&world, &[]).succeeded();
    assert_eq!(world.text("src/a.txt"), "a\n");
}

#[test]
fn older_files_are_kept_wherever_they_lie_and_new_ones_are_counted() {
    let world = World::new();
    let files = "$TMPDIR/old ~/.cache/old old.o";
    world
        .native(&format!("mkdir ~/.cache; echo mine | tee {files}"))
        .succeeded();
    damage(
        &world,
        &format!("rm old.o; echo x | tee {files} $TMPDIR/new"),
    );
    assert_holds(
        &undo(&world, &[]).succeeded().stderr,
        &["not kept: 1 new file"],
    );
    assert_eq!(
        world.native(&format!("cat {files}")).stdout,
        "mine\n".repeat(3)
    );
}

#[test]
fn a_large_cache_is_not_kept_and_causes_no_question() {
    let world = World::new();
    world.put(world.home.join(".cache/large"), "x".repeat(2 << 20));
    let policy = world.put(
        world.root.join("small.toml"),
        "[records]\nundo_limit_mb = 1\n",
    );
    let ran = world.run(
        "rm ~/.cache/large",
        &["--policy", &policy, "--fail-on-deny"],
    );
    assert_holds(&ran.succeeded().stderr, &["not kept"]);
    assert_holds(
        &undo(&world, &[]).stderr,
        &["its earlier state was not kept"],
    );
}

#[test]
fn damaged_data_is_named_and_never_applied() {
    for damage_it in [
        ": >journal",
        "rm journal",
        "truncate -s -1 journal",
        "printf b | dd of=1.copy conv=notrunc",
    ] {
        let world = World::new();
        damage(&world, "echo x >src/a.txt");
        world
            .native(&format!("cd ~/.local/state/guard/runs/*/undo; {damage_it}"))
            .succeeded();
        let outcome = undo(&world, &[]);
        assert!(
            outcome.status == 1 && outcome.stderr.contains("damaged"),
            "{outcome:?}"
        );
        assert_eq!(world.text("src/a.txt"), "x\n");
    }
}

#[test]
fn a_lock_file_that_comes_and_goes_leaves_little_undo_data() {
    let world = World::new();
    let script = "import os\nopen('src/a.txt', 'w').close()\nname = 'l' * 200\nfor _ in range(12000): open(name, 'w').close(); os.unlink(name)";
    damage(&world, script);
    let kilobytes = world
        .native("du -sk ~/.local/state/guard/runs/*/undo | cut -f1")
        .stdout;
    assert!(
        kilobytes.trim().parse::<u32>().unwrap() < 2500,
        "{kilobytes}"
    );
    undo(&world, &[]).succeeded();
    assert_eq!(world.text("src/a.txt"), "a\n");
}
