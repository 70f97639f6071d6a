//! `guard policy import`.

use serde_json::{Value, json};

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

/// A world whose user has imported a project's settings with these `permissions`, and the notes.
fn with_permissions(permissions: Value) -> (World, String) {
    let world = World::new();
    let settings = json!({"model": "opus", "permissions": permissions});
    let notes = import(&world, ".claude/settings.json", settings);
    (world, notes)
}

/// The decision on each command or other request, from one `guard check`.
fn decisions(world: &World, options: &[&str], requests: &[Value]) -> Vec<String> {
    let input: String = requests.iter().map(|it| format!("{it}\n")).collect();
    let output = world.guard_with_input(&[&["check", "--batch"], options].concat(), &input);
    let verdicts = output.stdout.lines().map(serde_json::from_str::<Value>);
    verdicts
        .map(|verdict| verdict.unwrap()["decision"].as_str().unwrap().into())
        .collect()
}

#[test]
fn claude_code() {
    let (world, notes) = with_permissions(json!({
        "allow": ["Bash(git reset:*)", "WebFetch(domain:*.good.test)", "Edit(~/out/**)", "mcp__db__query", "Write(~/other)"],
        "ask": ["Bash(npm run test:*)", "Bash(ls*)"],
        "deny": ["Bash(make *)", "Bash(* --no-verify)", "Read(//etc/hosts)", "Agent(Explore)"],
        "additionalDirectories": ["../docs/"],
        "defaultMode": "acceptEdits",
    }));
    assert_holds(
        &notes,
        &[
            "stricter: allow `mcp__db__query`",
            "stricter: allow `Write(~/other)`",
            "stricter: the mode",
            "no equivalent for deny `Agent(Explore)`",
            "`model`",
        ],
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
            ("'npm run test'", "ask"),
            ("'npm run test:unit -- -v'", "ask"),
            ("'lsblk -a'", "ask"),
            ("make", "deny"),
            ("'git commit -m x --no-verify'", "deny"),
            ("--read /etc/hosts", "deny"),
        ],
    );
}

#[test]
fn a_command_is_denied_if_its_source_matches_and_allowed_only_then() {
    let world = World::new();
    // A pattern, what it matches in Claude Code, and what it does not.
    let rows: [(&str, &[&str], &[&str]); 10] = [
        ("yarn run pack", &["yarn run pack"], &["yarn run pack -w"]),
        ("yarn run *", &["yarn run a -w", "yarn run"], &["yarn add"]),
        ("yarn run a:*", &["yarn run a -w"], &["yarn run a:b"]),
        ("git log * dev", &["git log -3 -p dev"], &["git log dev"]),
        ("git * dev", &["git merge dev"], &["git merge"]),
        ("* --version", &["cc --version"], &["cc -v"]),
        ("ps *", &["ps -e", "ps"], &["pstree"]),
        ("ps*", &["ps -e", "pstree -p"], &["top"]),
        ("* --help *", &["cc --help x"], &["cc --help"]),
        ("frob *", &["A=1 frob x", "timeout 5 frob"], &["frob; cc"]),
    ];
    for (pattern, matching, others) in rows {
        let commands = matching.iter().chain(others);
        let requests: Vec<_> = commands.map(|it| json!({"command": it})).collect();
        for list in ["allow", "deny"] {
            let settings = json!({"permissions": {list: [format!("Bash({pattern})")]}});
            import(&world, ".claude/settings.json", settings);
            let found = decisions(&world, &["--mode", "allow-list"], &requests);
            let (inside, outside) = found.split_at(matching.len());
            assert_eq!(inside, vec![list; matching.len()], "{pattern}");
            assert_eq!(outside.len(), others.len());
            assert!(outside.iter().all(|it| it != "allow"), "{pattern}");
        }
    }
}

#[test]
fn a_denial_of_text_finds_it_however_the_shell_splits_it() {
    let deny = [
        "Bash(*wipe it all*)",
        "Bash(touch $NAME)",
        "Bash(* >> made)",
    ];
    let (world, notes) = with_permissions(json!({"deny": deny}));
    assert_holds(&notes, &["stricter: deny `Bash(* >> made)`"]);
    for line in [
        "touch made \"wipe it all\"",
        "NAME=made; touch $NAME",
        "echo >> made",
    ] {
        let script = format!("echo tried; bash -c '{line}'");
        assert_eq!(world.run(&script, &[]).stdout, "tried\n");
        assert!(!world.project.join("made").exists(), "{line}");
        world.native(&format!("{script} && rm made")).succeeded();
    }
}

#[test]
fn a_path_is_denied_if_its_source_matches_and_allowed_only_then() {
    let world = World::new();
    // A pattern, what it allows, what it only denies, and what it does neither to.
    for (pattern, both, denied, neither) in [
        ("lib/**", "lib/a", "third/lib/b", "libs/a"),
        ("/lib/**", "lib/a/b", "", "third/lib/b"),
        ("**/lib/**", "third/lib/b", "", "a"),
        ("lib/ui/**", "lib/ui/a", "", "third/lib/ui/a"),
        ("/lib/**/*.go", "lib/a/b.go", "", "lib/b.rs"),
        ("notes", "a/notes", "notes/a", "notes2"),
        ("./notes", "notes", "a/notes", "notes2"),
        ("*.cfg", "a/b.cfg", "b.cfg/c", "cfg"),
        ("old/", "a/old/b", "", "older"),
        ("./Tax (new)/**", "Tax (new)/a", "", "Tax/a"),
        ("{a,b}", "{a,b}", "a", "c"),
        ("~/Papers/*.ps", "~/Papers/a.ps", "", "~/Papers/b/a.ps"),
        ("//srv/a.txt", "/srv/a.txt", "", "srv/a.txt"),
        ("//**/notes", "/srv/b/notes", "", "a"),
    ] {
        for (list, expected) in [("allow", "ask"), ("deny", "deny")] {
            let settings = json!({"permissions": {list: [format!("Edit({pattern})")]}});
            import(&world, ".claude/settings.json", settings);
            for (path, expected) in [(both, list), (denied, expected), (neither, "ask")] {
                let arguments = ["--mode", "allow-list", "--edit", path];
                let is_right = path.is_empty() || world.verdict(&arguments) == expected;
                assert!(is_right, "{list} {pattern}: {path}");
            }
        }
    }
}

#[test]
fn a_leading_slash_starts_where_the_settings_are() {
    let world = World::new();
    let settings = json!({"permissions": {"deny": ["Read(/keys/**)"]}});
    for (file, denied, free) in [
        ("../.claude/settings.json", "~/.claude/keys/a", "keys/a"),
        ("app/.claude/settings.local.json", "app/keys/a", "keys/a"),
        ("ci/agent.json", "ci/keys/a", "app/keys/a"),
    ] {
        import(&world, file, &settings);
        assert_eq!(world.verdict(&["--read", denied]), "deny", "{file}");
        assert_eq!(world.verdict(&["--edit", denied]), "deny", "{file}");
        assert_eq!(world.verdict(&["--read", free]), "allow", "{file}");
    }
}

#[test]
fn a_denied_path_binds_the_agent_and_its_viewers_but_not_other_programs() {
    let (world, _) = with_permissions(json!({"deny": ["Read(./.venv/**)"]}));
    world
        .native("python3 -m venv --without-pip .venv")
        .succeeded();
    let script = "cat .venv/pyvenv.cfg; grep -r home .venv; read -r line <.venv/pyvenv.cfg; echo $line
        sed -i s/home/x/ .venv/pyvenv.cfg; .venv/bin/python -c 'import sys; print(sys.prefix[-5:])'";
    assert_eq!(world.run(script, &[]).stdout, "\n.venv\n");
    let agent = "import sys\nprint(open('.venv/pyvenv.cfg').read())";
    assert_holds(&world.run(agent, &[]).stderr, &["PermissionError"]);
    assert_holds(&world.native(agent).stdout, &["home"]);
}

#[test]
fn no_mode_is_looser_than_its_source() {
    let world = World::new();
    let requests = ["ls src", "make", "mkdir new", "echo a >src/a.txt"];
    let requests = requests.map(|it| json!({"command": it}));
    for (file, mode, expected) in [
        ("", "default", "allow ask ask ask"),
        ("", "manual", "allow ask ask ask"),
        ("", "acceptEdits", "allow ask allow allow"),
        ("", "plan", "allow deny deny deny"),
        ("", "dontAsk", "allow deny deny deny"),
        ("", "bypassPermissions", "allow ask ask ask"),
        ("", "new", "allow ask ask ask"),
        ("../", "auto", "allow ask allow allow"),
        ("../", "bypassPermissions", "allow allow allow allow"),
    ] {
        let settings = json!({"permissions": {"defaultMode": mode}});
        import(&world, &format!("{file}.claude/settings.json"), settings);
        assert_eq!(
            decisions(&world, &[], &requests).join(" "),
            expected,
            "{mode}"
        );
    }
}

#[test]
fn whole_tools_and_hosts() {
    let (world, _) = with_permissions(json!({"deny": ["B*", "WebFetch"]}));
    assert_verdicts(
        &world,
        &[
            ("ls", "deny"),
            ("--agent claude --by agent --egress a.test:443", "deny"),
            ("--agent claude --by agent --egress claude.ai:443", "allow"),
        ],
    );
    let (world, _) = with_permissions(json!({
        "allow": ["WebFetch(domain:Good.test.)", "WebFetch(domain:ok.*)", "WebFetch"],
        "deny": ["WebFetch(domain:cdn*.bad.test)"],
    }));
    assert_verdicts(
        &world,
        &[
            ("--egress good.test:443", "allow"),
            ("--egress ok.test:443", "ask"),
            ("--egress cdn1.bad.test:443", "deny"),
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
    let settings = json!({"permissions": {"deny": deny}});
    assert!(!import(&world, ".axon/settings.json", settings).contains("deny"));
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
