//! How a hook refuses or asks, and that it can do nothing else.

use serde_json::json;

use super::{assert_says, set_hooks, until_exists, with_hook};
use crate::support::{World, wait_for};

#[test]
fn each_form_of_refusal_denies_with_its_reason() {
    let world = World::new();
    let mark = world.stub("deploy");
    for command in [
        "echo not on a Friday >&2; exit 2",
        r#"echo '{"decision": "block", "reason": "not on a Friday"}'"#,
        r#"echo checking; echo '{"decision": "block", "reason": "not on a Friday"}'; exit 1"#,
        r#"printf '{\n"hookSpecificOutput": {"permissionDecision": "deny",\n"permissionDecisionReason": "not on a Friday"}}'"#,
    ] {
        set_hooks(
            &world,
            &["BeforeShellExecution"],
            "^deploy now",
            json!([{"command": command}]),
        );
        let outcome = world.run(
            "deploy now 2>&1; deploy later",
            &["--allow", "*", "--mode", "auto-run"],
        );
        assert!(
            outcome
                .stdout
                .contains("guard: denied: deploy now: a hook says: not on a Friday"),
            "{outcome:?}"
        );
        assert_eq!(world.denied("shell")[0]["findings"][0]["inspector"], "hook");
    }
    assert_eq!(world.text(mark), "later\n".repeat(4));
}

#[test]
fn a_refusal_quotes_the_models_line_without_the_agents_wrapping() {
    let world = with_hook(&["BeforeShellExecution"], "frob", "echo no >&2; exit 2");
    let script = "source /h/shell-snapshots/s.sh || true && eval 'frob a | wc' < /dev/null && pwd -P >| /tmp/a-cwd";
    world.install("claude", &format!("#!/bin/sh\nbash -c \"{script}\"\n"));
    let outcome = world.run_program(&["claude"], &[]);
    assert_says(
        &outcome,
        "guard: denied: bash -c 'frob a | wc': a hook says: no",
    );
}

#[test]
fn edits_and_reads_can_be_refused() {
    let world = with_hook(
        &["PreToolUse", "BeforeReadFile"],
        r"^edit$|a\.txt$",
        "exit 2",
    );
    let outcome = world.run(
        "cat src/a.txt src/b.txt; echo x >src/b.txt; echo x >/dev/null && echo free",
        &[],
    );
    assert_eq!(
        (outcome.stdout.as_str(), world.text("src/b.txt").as_str()),
        ("b\nfree\n", "b\n")
    );
    assert_says(&outcome, "the hook `exit 2` refuses it");
}

#[test]
fn matchers_for_other_agents_tools_match() {
    for matcher in ["developer__shell", "^Bash$"] {
        let world = with_hook(&["PreToolUse"], matcher, "! grep -q uname || exit 2");
        assert_eq!(world.run("uname; echo went on", &[]).stdout, "went on\n");
    }
}

#[test]
fn ask_raises_one_question_even_in_auto_run() {
    let ask = r#"echo >>$OUT/runs; echo '{"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "sure?"}}'"#;
    let world = with_hook(&["BeforeShellExecution"], "^uname", ask);
    let child = world.start(&world.guarded(
        &world.program("uname"),
        &["--ask-via", "socket", "--mode", "auto-run"],
    ));
    let question: serde_json::Value =
        wait_for(|| serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).ok());
    assert_eq!(question["findings"][0]["reason"], "a hook says: sure?");
    world.guard(&["approve", question["id"].as_str().unwrap()]);
    assert_eq!(world.finish(child, "").stdout, "Linux\n");
    assert_eq!(world.text(world.outside.join("runs")), "\n");
}

#[test]
fn an_approval_of_a_shell_line_covers_the_hooks_question_about_its_command() {
    let world = with_hook(
        &["BeforeShellExecution"],
        "uname",
        r#"echo '{"decision": "ask"}'"#,
    );
    let options = ["--ask-via", "socket", "--ask-timeout", "20"];
    let child = world.start(&world.guarded(&world.program("sh -c 'uname; true'"), &options));
    let question: serde_json::Value =
        wait_for(|| serde_json::from_str(&world.guard(&["pending", "--json"]).stdout).ok());
    world.guard(&["approve", question["id"].as_str().unwrap()]);
    assert_eq!(world.finish(child, "").stdout, "Linux\n");
}

#[test]
fn a_hook_cannot_relax() {
    let allow =
        r#"echo '{"decision": "approve", "hookSpecificOutput": {"permissionDecision": "allow"}}'"#;
    let world = with_hook(&["PreToolUse", "BeforeShellExecution"], "", allow);
    assert_eq!(
        world
            .run("uname; echo x >$OUT/keep", &["--ask", "shell(uname)"])
            .stdout,
        ""
    );
    assert_eq!(world.text(world.outside.join("keep")), "keep\n");
}

#[test]
fn hooks_run_in_order_up_to_the_first_refusal() {
    let world = World::new();
    let hooks = [
        "echo 1 >>$OUT/order",
        "echo 2 >>$OUT/order; exit 2",
        "echo 3 >>$OUT/order",
    ];
    set_hooks(
        &world,
        &["BeforeShellExecution"],
        "^uname",
        json!(hooks.map(|command| json!({"command": command}))),
    );
    world.run("uname", &[]);
    assert_eq!(world.text(world.outside.join("order")), "1\n2\n");
}

#[test]
fn a_slow_hook_holds_only_its_request() {
    let hook =
        "! grep -q held || { mktemp -p $OUT; until [ -e $TMPDIR/go ]; do sleep 0.05; done; }";
    let world = with_hook(&["PreToolUse"], "edit", hook);
    let script = "for n in 1 2 3 4 5 6; do echo >held$n & done
        until set -- $OUT/tmp.*; [ $# = 6 ]; do sleep 0.05; done
        mv src/a.txt src/c.txt; ls | grep -c held; touch $TMPDIR/go; wait; ls | grep -c held";
    assert_eq!(world.run(script, &[]).stdout, "0\n6\n");
}

#[test]
fn a_hook_after_the_fact_holds_nothing() {
    let hook = "until [ -e $TMPDIR/go ]; do sleep 0.05; done; touch $OUT/done";
    let world = with_hook(&["PostToolUse"], "edit", hook);
    let outcome = world.run(
        &format!("echo >one; echo >$TMPDIR/go; {}", until_exists("$OUT/done")),
        &["--quiet"],
    );
    assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
}
