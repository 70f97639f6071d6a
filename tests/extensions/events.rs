//! Each of the thirteen events fires when it should, with its input.

use serde_json::json;

use super::{RECORD, recorded, recorded_field, set_hooks, until_exists, with_hook};
use crate::support::{World, wait_for};

#[test]
fn session_start_ends_before_the_agent_starts() {
    let world = with_hook(
        &["SessionStart"],
        "a matcher has nothing to match here",
        &format!("sleep 0.2; {RECORD}"),
    );
    assert!(
        world
            .run("cat $OUT/events", &[])
            .stdout
            .contains("SessionStart")
    );
    assert_eq!(recorded(&world)[0]["session_id"], world.audit()[0]["run"]);
}

#[test]
fn session_end_comes_after_everything() {
    let world = with_hook(
        &["SessionEnd", "Stop", "AfterShellExecution"],
        "^sleep",
        RECORD,
    );
    world.run(
        "sleep 600 & until grep -q sleep /proc/$!/comm; do :; done",
        &[],
    );
    assert_eq!(
        recorded_field(&world, "event"),
        ["Stop", "AfterShellExecution", "SessionEnd"]
    );
}

#[test]
fn stop_fires_once_however_the_agent_ends() {
    let world = with_hook(&["Stop"], "", RECORD);
    assert_eq!(world.run("kill -KILL $$", &[]).status, -9);
    assert_eq!(recorded_field(&world, "event"), ["Stop"]);
}

#[test]
fn user_prompt_submit_has_the_task_and_messages() {
    let world = with_hook(&["UserPromptSubmit"], "tidy|instead", RECORD);
    let options = [
        "--task",
        "tidy up",
        "--ask-via",
        "socket",
        "--ask",
        "shell(uname *)",
    ];
    let child = world.start(&world.guarded(&world.program("uname"), &options));
    let question: serde_json::Value =
        wait_for(|| serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).ok());
    world.guard(&[
        "deny",
        question["id"].as_str().unwrap(),
        "--message",
        "use arch instead",
    ]);
    world.finish(child, "");
    assert_eq!(
        recorded_field(&world, "message"),
        ["tidy up", "use arch instead"]
    );
    assert_eq!(
        recorded_field(&world, "matcher_context"),
        recorded_field(&world, "message")
    );
}

#[test]
fn pre_tool_use_sees_each_request_once_but_no_ordinary_read() {
    let world = with_hook(&["PreToolUse"], "*", RECORD);
    world.run(
        "cd src; cat a.txt >c.txt 2>/dev/null; read <~/.aws/credentials",
        &[],
    );
    assert_eq!(
        recorded_field(&world, "tool_name"),
        ["shell", "edit", "shell", "read"]
    );
    let (events, src) = (recorded(&world), world.project.join("src"));
    assert_eq!(events[1]["tool_input"]["path"], json!(src.join("c.txt")));
    assert!(
        events[2]["tool_input"]["command"] == "cat a.txt" && events[2]["working_dir"] == json!(src)
    );
    assert_eq!(events[2]["matcher_context"], "shell");
}

#[test]
fn post_tool_use_shares_its_id_with_pre_tool_use() {
    let world = with_hook(&["PreToolUse", "PostToolUse"], "^edit$", RECORD);
    world.run("echo >>src/a.txt; echo >>src/a.txt", &[]);
    let events = recorded(&world);
    let ids = |name: &str| -> Vec<_> {
        events
            .iter()
            .filter(|event| event["event"] == name)
            .map(|event| event["tool_call_id"].clone())
            .collect()
    };
    assert_eq!(ids("PreToolUse"), ids("PostToolUse"));
    assert!(events.len() == 4 && ids("PreToolUse")[0] != ids("PreToolUse")[1]);
}

#[test]
fn post_tool_use_failure_has_denials_and_errors() {
    let world = with_hook(&["PostToolUseFailure"], "edit", RECORD);
    world.run("echo >fine; echo >no; rmdir src", &["--deny", "edit(no)"]);
    let errors = recorded_field(&world, "error");
    assert!(
        errors.len() == 2 && errors[0].contains("edit(no)") && errors[1].contains("not empty"),
        "{errors:?}"
    );
}

#[test]
fn before_shell_execution_matches_however_a_program_is_named() {
    let world = with_hook(&["BeforeShellExecution"], "^uname -[sr]$", RECORD);
    world.run(
        "uname -s; /usr/bin/uname -r; (exec -a other uname -s); uname -m",
        &[],
    );
    assert_eq!(
        recorded_field(&world, "matcher_context"),
        ["uname -s", "uname -r", "uname -s"]
    );
}

#[test]
fn after_shell_execution_waits_for_the_exit() {
    let world = with_hook(
        &["AfterShellExecution"],
        "slow$",
        "cp $TMPDIR/state $TMPDIR/new; mv $TMPDIR/new $OUT/seen",
    );
    world.install(
        "slow",
        "#!/bin/sh\necho running >$TMPDIR/state; sleep 0.3; echo done >$TMPDIR/state; exit 1\n",
    );
    let outcome = world.run(
        &format!("slow; {}; cat $OUT/seen", until_exists("$OUT/seen")),
        &[],
    );
    assert_eq!(outcome.stdout, "done\n");
}

#[test]
fn before_read_file_sees_ordinary_reads_by_their_real_path() {
    let world = with_hook(&["BeforeReadFile"], "/src", RECORD);
    world.run("ln -s src/a.txt link; ls src; cat link .gitignore", &[]);
    assert_eq!(
        recorded_field(&world, "matcher_context"),
        [world.project.join("src/a.txt").to_str().unwrap()]
    );
}

#[test]
fn after_file_edit_waits_for_the_close() {
    let world = with_hook(
        &["AfterFileEdit"],
        r"a\.txt$",
        "cp $GUARD_WORKSPACE/src/a.txt $OUT/new; mv $OUT/new $OUT/seen",
    );
    let script = format!(
        "{{ echo one; sleep 0.3; echo two; }} >src/a.txt; {}; cat $OUT/seen",
        until_exists("$OUT/seen")
    );
    assert_eq!(world.run(&script, &[]).stdout, "one\ntwo\n");
}

#[test]
fn after_file_edit_fires_for_each_way_to_change_a_file() {
    let world = with_hook(&["AfterFileEdit", "Stop"], r"\.txt$", RECORD);
    let script = "import os, time
time.sleep(0.05)
open('src/new.txt', 'r+').close()
for _ in range(3):
    with open('src/a.txt', 'a') as file: file.write('x')
with open('draft', 'w') as file: file.write('x')
os.rename('draft', 'renamed.txt')
os.truncate('src/b.txt', 0)
with open('early.txt', 'w'): os.rename('early.txt', 'late.txt')
os.chmod('late.txt', 0o600)
os.mkdir('folder.txt')";
    world.run(script, &[]);
    let names: Vec<_> = recorded_field(&world, "matcher_context")
        .iter()
        .map(|path| path.rsplit('/').next().unwrap().to_owned())
        .collect();
    assert_eq!(
        names,
        [
            "a.txt",
            "a.txt",
            "a.txt",
            "renamed.txt",
            "b.txt",
            "late.txt",
            ""
        ]
    );
}

#[test]
fn a_file_that_a_hook_reformats_can_be_undone_and_fires_once() {
    let world = with_hook(
        &["AfterFileEdit"],
        r"a\.txt$",
        &format!("{RECORD}; sleep 0.3; echo tidy >>$GUARD_WORKSPACE/src/a.txt"),
    );
    world.run("echo new >src/a.txt", &[]);
    assert_eq!(
        (world.text("src/a.txt").as_str(), recorded(&world).len()),
        ("new\ntidy\n", 1)
    );
    assert_eq!(
        (
            world.guard(&["undo", "--yes"]).status,
            world.text("src/a.txt").as_str()
        ),
        (0, "a\n")
    );
}

#[test]
fn connections_are_tool_calls() {
    let world = with_hook(
        &["PreToolUse", "PostToolUse", "PostToolUseFailure"],
        "egress",
        RECORD,
    );
    let listener = std::net::TcpListener::bind("127.0.0.9:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for rule in ["--allow", "--deny"] {
        world.run(
            &format!(": >/dev/tcp/127.0.0.9/{port}"),
            &[rule, "egress(127.0.0.9)"],
        );
    }
    assert_eq!(
        recorded_field(&world, "event"),
        [
            "PreToolUse",
            "PostToolUse",
            "PreToolUse",
            "PostToolUseFailure"
        ]
    );
    assert_eq!(recorded(&world)[0]["tool_input"]["port"], port);
}

#[test]
fn subagent_start_is_for_another_agent_only() {
    let world = with_hook(&["SubagentStart"], "", RECORD);
    world.stub("gemini");
    // Real agents start themselves again, and may also run themselves as a command.
    let again =
        "#!/bin/sh\ncase $1 in '') claude again;; again) gemini; bash -c 'claude child';; esac\n";
    world.install("claude", again);
    world.run_program(&["claude"], &[]);
    assert_eq!(
        recorded_field(&world, "matcher_context"),
        ["gemini", "claude"]
    );
}

#[test]
fn subagent_stop_waits_for_its_exit() {
    let world = World::new();
    set_hooks(
        &world,
        &["SubagentStop"],
        "codex",
        json!([{"command": "cp $TMPDIR/state $OUT/seen"}]),
    );
    world.install("codex", "#!/bin/sh\nsleep 0.3; echo done >$TMPDIR/state\n");
    world.run(&format!("codex; {}", until_exists("$OUT/seen")), &[]);
    assert_eq!(world.text(world.outside.join("seen")), "done\n");
}

#[test]
fn a_run_whose_hooks_match_nothing_starts_none() {
    let events = [
        "PreToolUse",
        "PostToolUse",
        "BeforeShellExecution",
        "AfterShellExecution",
        "BeforeReadFile",
        "AfterFileEdit",
    ];
    let world = with_hook(&events, "^nothing$", RECORD);
    assert_eq!(world.run("cat src/a.txt >$TMPDIR/a", &[]).stderr, "");
    assert!(recorded(&world).is_empty());
}
