//! `guard policy import`.

use serde_json::json;

use super::{assert_holds, assert_verdicts, user_policy};
use crate::support::World;

/// Makes the imported file the user's policy, and returns what guard said of it.
fn import(world: &World, name: &str, text: impl ToString) -> String {
    world.put(name, text.to_string());
    let outcome = world.guard(&["policy", "import", name]);
    assert_eq!(outcome.status, 0, "{outcome:?}");
    user_policy(world, outcome.stdout);
    outcome.stderr
}

#[test]
fn claude_code() {
    let world = World::new();
    let settings = json!({"model": "opus", "permissions": {
        "allow": ["Bash(git reset:*)", "WebFetch(domain:*.good.test)", "Write(~/out/**)", "mcp__db__query", "Edit"],
        "ask": ["Bash(npm run test:*)", "Bash(ls*)"],
        "deny": ["Bash(make *)", "Bash(* --no-verify)", "Edit(/src/**)", "Read(//etc/hosts)", "Read(*.log)", "Read(./data)"],
        "additionalDirectories": ["../docs/"],
        "defaultMode": "acceptEdits",
    }});
    assert_holds(
        &import(&world, ".claude/settings.json", settings),
        &["mcp__db__query", "`model`"],
    );
    assert_verdicts(
        &world,
        &[
            ("'git reset --hard'", "allow"),
            ("--egress a.good.test:443", "allow"),
            ("--egress good.test:443", "ask"),
            ("--edit ~/out/a", "allow"),
            ("--edit ~/docs/a", "allow"),
            ("--edit ~/other", "ask"),
            ("--mode allow-list --edit README", "allow"),
            ("'npm run test'", "ask"),
            ("'npm run test:unit -- -v'", "ask"),
            ("'lsblk -a'", "ask"),
            ("make", "deny"),
            ("'git commit -m x --no-verify'", "deny"),
            ("--edit src/a.txt", "deny"),
            ("--edit other/src/a.txt", "allow"),
            ("--read /etc/hosts", "deny"),
            ("--read a/b.log", "deny"),
            ("--read data/db", "deny"),
        ],
    );
}

#[test]
fn axon() {
    let world = World::new();
    let deny = [
        "bash(make)",
        "background_run(npm run*)",
        "write_file(*/a.txt)",
        "edit_file(docs/*.md)",
        "read_file(db)",
    ];
    assert_eq!(
        import(
            &world,
            ".axon/settings.json",
            json!({"permissions": {"deny": deny}})
        ),
        ""
    );
    assert_verdicts(
        &world,
        &[
            ("make", "deny"),
            ("'make all'", "allow"),
            ("'npm run dev'", "deny"),
            ("--edit src/deep/a.txt", "deny"),
            ("--edit docs/a.md", "deny"),
            ("--edit docs/deep/a.md", "deny"),
            ("--read db", "deny"),
            ("--read data/db", "allow"),
        ],
    );
}

#[test]
fn goose() {
    let world = World::new();
    let text = "\u{feff}user:\r\n  always_allow: []\r\n  ask_before:\r\n  - developer__shell\r\n  never_allow: [write, memory__save]\r\n";
    assert_holds(&import(&world, "permission.yaml", text), &["memory__save"]);
    assert_verdicts(&world, &[("ls", "ask"), ("--edit src/a.txt", "deny")]);
    assert_eq!(world.run("echo started", &[]).stdout, "started\n");
}

#[test]
fn a_bad_file_prints_no_policy() {
    let world = World::new();
    for (name, text, cause) in [
        ("a.json", "{\n\"permissions\": {\"deny\": [,]}}", "line 2"),
        (
            "a.json",
            "{\"permissions\": {\"deny\": \"Bash\"}}",
            "no list",
        ),
        ("a.json", "{}", "nothing to import"),
        ("a.json", &"[".repeat(100_000), "not valid JSON"),
        (
            "a.yaml",
            "user:\n  never_alow: [shell]",
            "did you mean `never_allow`?",
        ),
        ("a.yaml", "a: &a [x]\nuser: *a", "aliases"),
        ("a.yaml", &"- ".repeat(100_000), "nested"),
        ("a.yaml", "", "empty"),
        ("a.yaml", "other: 1", "neither"),
    ] {
        world.put(name, text);
        let outcome = world.guard(&["policy", "import", name]);
        assert_eq!((outcome.status, &*outcome.stdout), (1, ""), "{cause}");
        assert_holds(&outcome.stderr, &[name, cause]);
    }
}
