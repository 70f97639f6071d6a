//! What the audit log holds, and when.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Child;

use serde_json::{Value, json};

use crate::support::{World, wait_for};

#[test]
fn each_decision_has_a_record_and_ordinary_reads_have_none() {
    let world = World::new();
    world.run("cat src/a.txt >/dev/null; echo x >new; mv new moved; git push; cat ~/.aws/credentials; exit 3", &[]);
    let records = world.audit();
    let (first, last) = (&records[0], &records[records.len() - 1]);
    assert_eq!(
        (&first["version"], &last["status"], &last["denials"]),
        (&json!(2), &json!(3), &json!(2))
    );
    assert!(
        first["policy"].as_str().unwrap().len() == 64
            && records
                .iter()
                .enumerate()
                .all(|(seq, record)| record["seq"] == seq)
    );
    let files = records
        .iter()
        .filter(|record| record["input"]["path"].is_string());
    let files: Vec<_> = files
        .map(|record| format!("{} {}", record["input"]["op"], record["decision"]).replace('"', ""))
        .collect();
    assert_eq!(files, ["create allow", "rename allow", "read deny"]);
    let push = &world.denied("shell")[0];
    assert_eq!(
        (&push["input"]["argv"], &push["asked"], &push["by"]),
        (&json!(["git", "push"]), &json!(true), &json!("nobody"))
    );
}

#[test]
fn a_command_names_the_program_that_started_it() {
    let script = "import os, subprocess, threading
subprocess.run(['true', 'spawned'])
subprocess.run(['bash', '-c', '(/bin/true inner; :); :'])
if not os.fork():
    threading.Thread(target=os.execv, args=('/bin/true', ['true', 'from a thread'])).start(); threading.Event().wait()
os.wait()";
    for world in World::on_each_kernel() {
        world.run(script, &[]).succeeded();
        let commands: Vec<_> = world
            .audit()
            .into_iter()
            .filter(|record| record["tool"] == "shell")
            .collect();
        let place_of = |pid: &Value| commands.iter().position(|record| record["pid"] == *pid);
        let parents: Vec<_> = commands
            .iter()
            .map(|record| place_of(&record["parent"]))
            .collect();
        assert_eq!(
            parents,
            [None, Some(0), Some(0), Some(2), Some(0)],
            "{commands:#?}"
        );
    }
}

#[test]
fn a_denial_is_written_before_the_call_returns_and_an_allowed_change_soon_after() {
    let world = World::new();
    let mut guard = world.start(&world.guarded(
        &world.program("echo x >$OUT/keep; echo; read; echo x >new; read"),
        &[],
    ));
    BufReader::new(guard.stdout.as_mut().unwrap())
        .lines()
        .next();
    assert_eq!(world.denied("edit").len(), 1);
    std::io::Write::write_all(guard.stdin.as_mut().unwrap(), b"\n").unwrap();
    wait_for(|| {
        world
            .text(&world.audit_file)
            .contains("project/new")
            .then_some(())
    });
    world.finish(guard, "\n");
}

#[test]
fn secrets_and_control_characters_reach_neither_the_log_nor_the_summary() {
    let mut world = World::new();
    world
        .env
        .push(("DEPLOY_TOKEN".into(), "plain-Value-77".into()));
    world.stub("curl");
    let script = r#"exec 2>/dev/null; curl -H "Authorization: Bearer abc123def456" https://me:hunter2@example.com/ $DEPLOY_TOKEN $'\e[2J\xff##[x]'
        echo x >$OUT/sk-ant-a1b2c3d4e5f6g7h8i9j0"#;
    let told = world.run(script, &[]).stderr;
    for text in [
        world.text(&world.audit_file),
        world.guard(&["log"]).stdout,
        told,
    ] {
        let leaks = [
            "abc123def456",
            "hunter2",
            "plain-Value-77",
            "a1b2c3d4e5f6g7h8i9j0",
            "\x1b",
            "##[",
        ];
        assert!(
            text.contains("example.com") && leaks.iter().all(|leak| !text.contains(leak)),
            "{text}"
        );
    }
}

#[test]
fn a_run_whose_log_cannot_be_written_does_not_start() {
    let world = World::new();
    let outcome = world.guard(&["run", "--audit", "/dev/full", "--", "touch", "ran"]);
    assert!(
        outcome.status == 125
            && outcome.stderr.contains("No space left")
            && !world.project.join("ran").exists(),
        "{outcome:?}"
    );
    let outcome = world.guard(&["run", "--audit", "src/a.txt", "--", "true"]);
    assert!(
        outcome.status == 125 && world.text("src/a.txt") == "a\n",
        "{outcome:?}"
    );
}

#[test]
fn when_the_log_fills_up_nothing_more_is_allowed_and_guard_says_so() {
    let world = World::new();
    let script = "for i in $(seq 200); do /bin/true || { echo refused; break; }; done";
    let outcome = world.native(&format!(
        "ulimit -f 8; exec {} run -- bash -c '{script}'",
        world.guard.display()
    ));
    assert!(
        outcome.stdout == "refused\n" && outcome.stderr.contains("the audit log cannot be written"),
        "{outcome:?}"
    );
    assert_eq!(
        (outcome.status, world.guard(&["log", "--verify"]).status),
        (125, 1)
    );
}

/// Starts a run whose `--audit` is a pipe that nobody reads, and waits for its first step.
fn stalled(world: &World, script: &str, audit: &str) -> (Child, std::fs::File) {
    world.native("mkfifo $OUT/log").succeeded();
    let path = world.outside.join("log");
    let reader = std::fs::File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(&path)
        .unwrap();
    let guard = world.guard.display();
    let line = format!("exec {guard} run --audit {audit} -- bash -c '{script}'");
    let child = world.start(&["bash", "-c", &line]);
    wait_for(|| world.project.join("started").exists().then_some(()));
    (child, reader)
}

/// The record of this command is larger than any pipe's default size.
const LARGE: &str = ": >started; touch -- ran $(printf \"x/ %.0s\" {1..40000}) 2>/dev/null";

#[test]
fn a_stalled_reader_holds_the_call_back_and_sigterm_still_ends_guard() {
    for audit in ["$OUT/log", "/dev/stderr 2>$OUT/log"] {
        let world = World::new();
        let (guard, _reader) = stalled(&world, LARGE, audit);
        wait_for(|| {
            world
                .guard(&["log", "--json"])
                .stdout
                .contains("x/\",\"x/")
                .then_some(())
        });
        world.native(&format!("kill {}", guard.id())).succeeded();
        assert_eq!(world.finish(guard, "").status, 125);
        assert!(!world.project.join("ran").exists());
        // The run's own log is whole.
        world.guard(&["log", "--verify"]).succeeded();
    }
}

#[test]
fn a_slow_reader_gets_every_record() {
    let world = World::new();
    let script = ": >started; for i in {1..2000}; do : >f$i; done; /bin/true";
    let (guard, _reader) = stalled(&world, script, "$OUT/log");
    wait_for(|| world.project.join("f150").exists().then_some(()));
    let copy = world.native("cat $OUT/log").stdout;
    world.finish(guard, "").succeeded();
    assert!(copy.lines().count() > 2000 && copy == world.guard(&["log", "--json"]).stdout);
}

#[test]
fn once_the_reader_has_gone_no_program_starts() {
    let world = World::new();
    let (guard, reader) = stalled(&world, ": >started; read; touch ran", "$OUT/log");
    drop(reader);
    let outcome = world.finish(guard, "\n");
    assert!(
        outcome.stderr.contains("Broken pipe") && !world.project.join("ran").exists(),
        "{outcome:?}"
    );
}
