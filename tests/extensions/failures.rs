//! Hooks that crash, hang or flood, and the state that a hook starts in.

use serde_json::json;

use super::{assert_says, set_hooks, until_exists, with_hook};
use crate::support::World;

/// It may still wait to be collected.
fn has_ended(pid: &str) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline"))
        .unwrap_or_default()
        .is_empty()
}

#[test]
fn every_failure_is_in_the_summary_and_follows_on_failure() {
    let world = World::new();
    for (command, cause) in [
        ("echo oops >&2; exit 1", "exited with status 1: oops"),
        ("kill -KILL $$", "killed by signal 9"),
        ("no-such-program", "status 127"),
        ("yes", "more than 1 MB"),
        ("yes >&2", "more than 1 MB"),
        (
            r#"echo '{"decision": "block", "reason": "a "quoted" word"}'"#,
            "not valid JSON",
        ),
    ] {
        for (on_failure, stdout) in [("allow", "Linux\n"), ("block", "")] {
            set_hooks(
                &world,
                &["BeforeShellExecution"],
                "^uname",
                json!([{"command": command, "on_failure": on_failure}]),
            );
            let outcome = world.run("uname 2>/dev/null", &[]);
            assert_eq!(outcome.stdout, stdout, "{command}");
            assert_says(&outcome, "guard: the BeforeShellExecution hook `");
            assert_says(&outcome, cause);
            assert!(world.text(&world.audit_file).contains("hook.failed"));
        }
    }
}

#[test]
fn failures_of_hooks_that_cannot_refuse_are_in_the_summary_too() {
    let world = with_hook(
        &["SessionStart", "PostToolUse", "Stop", "SessionEnd"],
        "",
        "exit 3",
    );
    let outcome = world.run("echo ran", &[]);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (0, "ran\n"));
    for event in ["SessionStart", "PostToolUse", "Stop", "SessionEnd"] {
        assert_says(&outcome, &format!("the {event} hook `exit 3` failed"));
    }
}

#[test]
fn a_time_out_kills_children_and_daemons() {
    let world = World::new();
    let linger = "sh -c 'echo $$ >>$OUT/pids; exec sleep 600'";
    let command = format!("{linger} & (setsid {linger} &); trap '' TERM; {linger}");
    set_hooks(
        &world,
        &["BeforeShellExecution"],
        "^uname",
        json!([{"command": command, "timeout": 2}]),
    );
    let outcome = world.run("uname", &[]);
    assert_eq!(outcome.stdout, "Linux\n");
    assert_says(&outcome, "timed out after 2 s");
    let pids = world.text(world.outside.join("pids"));
    assert_eq!(pids.lines().count(), 3);
    assert!(pids.lines().all(has_ended), "{pids}");
}

#[test]
fn a_hook_whose_request_is_gone_ends_with_the_run() {
    let world = with_hook(
        &["BeforeShellExecution"],
        "^uname",
        "sleep 600 & echo $! >$OUT/new; mv $OUT/new $OUT/pid; wait",
    );
    assert_says(
        &world.run(&format!("uname & {}", until_exists("$OUT/pid")), &[]),
        "the run ended before it did",
    );
    assert!(has_ended(world.text(world.outside.join("pid")).trim()));
}

#[test]
fn a_hook_may_ignore_a_large_input_or_leave_work_in_the_background() {
    let command = "(until [ -e $TMPDIR/go ]; do sleep 0.05; done; touch $OUT/done) & exit 0";
    let world = with_hook(&["BeforeShellExecution"], "^/bin/true", command);
    assert_eq!(
        world.run("/bin/true $(seq 50000) && echo ran", &[]).stderr,
        ""
    );
    world.put(world.root.join("tmp/go"), "");
    crate::support::wait_for(|| world.outside.join("done").exists().then_some(()));
}

#[test]
fn no_exit_status_is_lost_among_many() {
    let world = with_hook(&["BeforeShellExecution"], "^uname", "exit 2");
    let outcome = world.run(
        "for n in {1..60}; do uname & (/bin/true &); done 2>/dev/null; wait",
        &[],
    );
    assert_eq!(
        (outcome.stdout.as_str(), world.denied("shell").len()),
        ("", 60)
    );
    assert!(!outcome.stderr.contains("failed"), "{outcome:?}");
}

#[test]
fn a_hook_starts_as_it_would_without_guard() {
    let state = "{ umask; ulimit -n; grep -E '^(NoNewPrivs|Seccomp|CapEff):' /proc/$$/status; }";
    let world = with_hook(
        &["SessionStart", "BeforeShellExecution"],
        "^uname",
        &format!("{state} >>$OUT/state"),
    );
    let prepare = [
        "/bin/bash",
        "-c",
        "umask 027; ulimit -Sn 200; trap '' CHLD; exec \"$@\"",
        "-",
    ]
    .map(String::from);
    let guarded = world.guarded(&world.program("umask 0; : >made; uname"), &["--quiet"]);
    assert_eq!(
        world
            .finish(world.start(&[&prepare[..], &guarded].concat()), "")
            .stderr,
        ""
    );
    let native = [
        "/bin/sh".into(),
        "-c".into(),
        format!("{state} >>$OUT/native"),
    ];
    world.finish(world.start(&[&prepare[..], &native].concat()), "");
    assert_eq!(
        world.text(world.outside.join("state")),
        world.text(world.outside.join("native")).repeat(2)
    );
}

#[test]
fn a_hook_starts_with_no_signal_blocked() {
    let world = with_hook(
        &["BeforeShellExecution"],
        "^uname",
        "exec grep -q 'SigBlk:.0*$' /proc/self/status",
    );
    assert_eq!(world.run("uname", &[]).stderr, "");
}

#[test]
fn hooks_leave_no_script_busy() {
    let world = with_hook(&["PostToolUse"], "edit", "true");
    let script = "cd $TMPDIR; for n in {1..40}; do install /dev/null run$n; echo '#!/bin/true' >run$n; ./run$n; done";
    assert_eq!(world.run(script, &[]).stderr, "");
}
