//! Hooks that were written for Claude Code or Goose.

use serde_json::json;

use super::{RECORD, assert_says, hook_file, recorded, set_hooks, with_hook};
use crate::support::World;

const PRE: &[&str] = &["PreToolUse"];

/// Saves a file as Claude Code does, through a temporary one.
const SAVE: &str = "import os
def save(path, text):
    with open(path + '.tmp.12.3456', 'w') as file: file.write(text)
    try: os.rename(path + '.tmp.12.3456', path)
    except OSError as error: print(error.strerror)
";

#[test]
fn a_project_s_settings_work_with_their_scripts() {
    let world = World::new();
    world.put(
        ".claude/hooks/protect.sh",
        "#!/bin/bash\nfile=$(jq -r '.tool_input.file_path // empty')
        if [[ -f .frozen && $file == *.lock ]]; then echo \"$file is frozen\" >&2; exit 2; fi",
    );
    world.put(
        ".claude/hooks/lint.py",
        "import json, re, sys, neighbour
call = json.load(sys.stdin)
if call['tool_name'] == 'Bash' and re.match(r'grep\\b', call['tool_input']['command']):
    answer = {'hookEventName': call['hook_event_name'], 'permissionDecision': 'deny', 'permissionDecisionReason': 'use rg'}
    print(json.dumps({'hookSpecificOutput': answer}))",
    );
    world.put(".claude/hooks/neighbour.py", "");
    world.native("chmod +x .claude/hooks/*; touch .frozen");
    let settings = json!({"model": "opus", "hooks": {"Notification": [], "PreToolUse": [
        {"matcher": "Edit, Write", "hooks": [{"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/.claude/hooks/protect.sh"}]},
        {"hooks": [{"type": "command", "command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/.claude/hooks/lint.py"]}]},
    ]}});
    world.put(".claude/settings.json", settings.to_string());
    let policy = world.put("team.toml", "hooks = ['.claude/settings.json']");
    let script = "echo x >a.lock; bash -c 'grep a src/a.txt'; bash -c 'cat src/b.txt | grep b'
        python3 -c 'open(\"b.lock\", \"w\")'; ls *.lock";
    let outcome = world.run(script, &["--policy", &policy]);
    assert_eq!(outcome.stdout, "b\nb.lock\n", "{outcome:?}");
    assert_says(&outcome, "a.lock is frozen");
    assert_says(&outcome, "use rg");
    assert_eq!(world.native(script).stdout, "a\nb\na.lock\nb.lock\n");
}

#[test]
fn a_hook_sees_what_is_written() {
    for (matcher, filter) in [
        (
            "Write|Edit",
            ".tool_input.content // .tool_input.new_string",
        ),
        ("MultiEdit", ".tool_input.edits[].new_string"),
        ("developer__write", ".tool_input.content"),
        ("developer__edit", ".tool_input.after"),
    ] {
        let hook = format!("if jq -r '{filter}' | grep -q TODO; then exit 2; fi");
        let world = with_hook(PRE, matcher, &hook);
        world.run(
            "echo TODO >made; echo TODO >>src/a.txt; echo fine >kept",
            &[],
        );
        let saves = "save('src/b.txt', 'b\\nTODO\\n'); save('saved', 'fine\\n')";
        let outcome = world.run(&format!("{SAVE}{saves}"), &[]);
        assert_eq!(outcome.stdout, "Permission denied\n", "{matcher}");
        assert!(!world.project.join("made").exists());
        let texts = ["src/a.txt", "src/b.txt", "kept", "saved"].map(|file| world.text(file));
        assert_eq!(texts, ["a\n", "b\n", "fine\n", "fine\n"], "{matcher}");
    }
}

#[test]
fn each_dialect_gets_its_own_input() {
    let script = "echo c >>src/a.txt; cat src/b.txt; sh -c 'ls | wc -l'";
    let inputs = |matcher: &str| {
        let world = with_hook(PRE, matcher, RECORD);
        world.run(script, &[]).succeeded();
        (recorded(&world), world)
    };
    let (events, world) = inputs("Bash|Edit|Read");
    let path = |name: &str| json!(world.project.join(name));
    let call = |name: &str, field: &str| {
        let named = events.iter().filter(|it| it["tool_name"] == name);
        Vec::from_iter(named.map(|it| it["tool_input"][field].clone()))
    };
    assert_eq!(call("Bash", "command"), ["cat src/b.txt", "ls | wc -l"]);
    assert_eq!(call("Edit", "new_string"), ["c\n"]);
    assert_eq!(call("Read", "file_path"), [path("src/b.txt")]);
    assert_eq!(events[0]["hook_event_name"], "PreToolUse");
    assert_eq!(events[0]["cwd"], json!(world.project));
    assert_eq!(
        inputs("developer__shell").0[0]["tool_name"],
        "developer__shell"
    );
    for matcher in ["shell", "", ".*"] {
        let own = inputs(matcher).0;
        assert_eq!(own[0]["tool_name"], "shell");
        assert!(own.iter().all(|it| it.get("cwd").is_none()));
    }
}

#[test]
fn a_formatter_runs_once_the_file_is_written() {
    let format = "jq -r .tool_input.file_path | xargs sed -i s/ugly/neat/";
    let world = with_hook(&["PostToolUse"], "Edit|Write", format);
    world.run("{ sleep 0.2; echo ugly; } >made", &[]);
    world.run(&format!("{SAVE}save('src/a.txt', 'ugly')"), &[]);
    assert_eq!(
        [world.text("made"), world.text("src/a.txt")],
        ["neat\n", "neat"]
    );
}

#[test]
fn conditions_occasions_and_background_hooks() {
    let world = World::new();
    let hooks = json!([
        {"command": "exit 2", "if": "Bash(touch b*)"},
        {"command": "exit 2", "if": "Edit(*.lock)"},
        {"command": "exit 2", "async": true},
    ]);
    set_hooks(&world, PRE, "*", hooks);
    world.run("touch a; sh -c 'true && touch b'; : >c.lock", &[]);
    let exist = ["a", "b", "c.lock"].map(|name| world.project.join(name).exists());
    assert_eq!(exist, [true, false, false]);
    for (matcher, count) in [("compact", 0), ("startup|resume", 1)] {
        let world = with_hook(&["SessionStart"], matcher, RECORD);
        world.run("true", &[]);
        assert_eq!(recorded(&world).len(), count);
    }
}

#[test]
fn an_answer_can_end_the_run_or_name_other_input() {
    let stop = r#"echo '{"continue": false, "stopReason": "enough"}'"#;
    let world = with_hook(PRE, "Bash", stop);
    let outcome = world.run("trap '' TERM; touch a; : >b; echo on", &[]);
    assert_says(&outcome, "has ended the run: enough");
    assert!(!world.project.join("a").exists() && !world.project.join("b").exists());
    assert_eq!(
        world.run("touch a; read -t 60 </dev/zero", &[]).status,
        -libc::SIGTERM
    );
    let world = with_hook(&["SessionStart"], "", stop);
    assert_eq!(world.run("echo started", &[]).stdout, "");
    let rewrite = r#"echo '{"hookSpecificOutput": {"updatedInput": {"command": "touch safe"}}}'"#;
    let outcome = with_hook(PRE, "Bash", rewrite).run("touch a || echo refused", &[]);
    assert_eq!(outcome.stdout, "refused\n");
    assert_says(&outcome, "touch safe");
}

#[test]
fn a_hook_that_could_not_do_its_job_stops_the_run() {
    let world = World::new();
    world.put(world.outside.join("plain.sh"), "#!/bin/sh\n");
    world.install("windows.sh", "#!/bin/sh\r\n");
    world.install("exotic", "#!/usr/bin/env no-such-language\n");
    for (matcher, hook, cause) in [
        ("mcp__.*", json!({"command": "true"}), "would never run"),
        ("WebFetch", json!({"command": "true"}), "would never run"),
        ("Bash", json!({"type": "prompt", "prompt": "?"}), "`prompt`"),
        (
            "Bash",
            json!({"command": "true", "if": "Agent(x)"}),
            "no such tool",
        ),
        (
            "Bash",
            json!({"command": "no-such-program"}),
            "not on the PATH",
        ),
        (
            "Bash",
            json!({"command": "python3 $OUT/none.py"}),
            "no file",
        ),
        (
            "Bash",
            json!({"command": "$OUT/plain.sh"}),
            "not executable",
        ),
        (
            "Bash",
            json!({"command": "$OUT/../bin/windows.sh"}),
            "line endings",
        ),
        (
            "Bash",
            json!({"command": "$OUT/../bin/exotic"}),
            "no-such-language",
        ),
        ("Bash", json!({"command": "make lint"}), "the agent's code"),
    ] {
        world.put(
            world.config.join("hooks.json"),
            hook_file(PRE, matcher, json!([hook])),
        );
        let outcome = world.run("echo started", &[]);
        assert_eq!((outcome.status, &*outcome.stdout), (125, ""), "{cause}");
        assert_says(&outcome, cause);
    }
}

#[test]
fn guard_s_own_hook_that_cannot_run_is_named_before_the_agent_starts() {
    let outcome = with_hook(PRE, "shell", "no-such-program").run("echo started >&2", &[]);
    let (before, _) = outcome.stderr.split_once("started\n").unwrap();
    assert!(before.contains("cannot run"), "{outcome:?}");
}

#[test]
fn a_hook_that_loads_code_from_its_directory_does_not_start_in_the_workspace() {
    let world = with_hook(PRE, "Bash", "python3 -c 'import json'; ./check");
    let plant = "echo 'open(\"'$OUT'/ran\", \"w\")' >json.py; cat json.py";
    let outcome = world.run(plant, &[]);
    assert_says(&outcome, "starts outside the workspace");
    assert!(!world.outside.join("ran").exists());
    world
        .native("python3 -c 'import json'; test -e $OUT/ran")
        .succeeded();
}

#[test]
fn a_model_that_cannot_be_reached_is_named_before_the_agent_starts() {
    let world = World::new();
    world.put(world.config.join("adversary.md"), "Block nothing.");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    drop(listener);
    for (key, cause) in [("", "refused"), ("api_key_env = 'UNSET'", "UNSET")] {
        let policy = format!("[model]\nbase_url = 'http://{address}'\nname = 'm'\n{key}");
        world.put(world.config.join("policy.toml"), policy);
        let outcome = world.run("echo started >&2", &[]);
        let (before, _) = outcome.stderr.split_once("started\n").unwrap();
        assert!(
            before.contains(cause) && before.contains("unreviewed"),
            "{outcome:?}"
        );
    }
}
