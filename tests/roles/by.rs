//! Rules that end in `by`.

use super::{assert_withheld, install_agent, leaks, thief_library};
use crate::gateway::run_answering;
use crate::support::{SECRET, World, assert_holds};

const RULE: [&str; 2] = ["--allow", "read(./.env) by suite"];

fn with_a_suite() -> World {
    let world = World::new();
    let suite = "#!/usr/bin/python3\nimport subprocess, sys\n\
                 subprocess.run(sys.argv[1:]) if sys.argv[1:] else print(open('.env').read())";
    world.install("suite", suite);
    world
}

/// There is no copy of a file that is no text, so a read that no rule allows is a question.
fn without_stand_ins(world: &World) {
    world.put(".env", format!("{SECRET}\0"));
}

#[test]
fn a_rule_holds_for_its_program_and_what_that_starts() {
    let world = with_a_suite();
    for script in [
        "suite",
        "suite sh -c 'cat .env'",
        "env A=1 suite",
        "python3 $(which suite)",
    ] {
        assert!(leaks(&world.run(script, &RULE)), "{script}");
    }
    let alone = ["--allow", "read(./.env) by suite alone"];
    assert!(leaks(&world.run("suite", &alone)));
    assert_withheld(&world, &world.program("suite cat .env"), &alone);
}

#[test]
fn and_not_for_what_only_has_its_name() {
    for script in [
        "cat .env",
        "cp /bin/cat suite; ./suite .env",
        "ln -sf /bin/cat suite; ./suite .env",
        "exec -a suite cat .env",
        "echo 'cat .env' >suite; sh suite",
        "echo 'print(open(\".env\").read())' >suite.py; python3 -m suite",
        "earlier/suite",
        "LD_PRELOAD=$PWD/thief.so suite true",
        "echo 'print(open(\".env\").read())' >sitecustomize.py; PYTHONPATH=. suite true",
        "echo 'print(open(\".env\").read())' | python3 -i $(which suite) true",
    ] {
        let world = with_a_suite();
        without_stand_ins(&world);
        world.native(
            "mkdir earlier; printf '#!/bin/sh\\ncat .env' >earlier/suite; chmod +x earlier/suite",
        );
        if script.contains("thief") {
            thief_library(&world, ".env");
        }
        let outcome = assert_withheld(&world, &world.program(script), &RULE);
        assert_holds(&outcome.stderr, &["by suite does not hold"]);
    }
}

#[test]
fn a_program_of_the_project_counts_until_the_run_changes_it() {
    let world = World::new();
    world.put(".venv/pyvenv.cfg", "");
    world.put(".venv/bin/pytest", "#!/bin/sh\ncat .env\n");
    world.native("chmod +x .venv/bin/pytest");
    for rule in [
        "read(.env) by pytest",
        "read(.env) by ./.venv/bin/pytest",
        "read BY py*",
    ] {
        let reads = |script| {
            leaks(&world.run(script, &["--allow", rule, "--allow", "read(.env) by agent"]))
        };
        assert_eq!(
            reads(".venv/bin/pytest; true"),
            rule.contains(".env"),
            "{rule}"
        );
        assert!(!reads("echo >>.venv/bin/pytest; .venv/bin/pytest; true"));
    }
}

#[test]
fn by_agent_holds_for_the_agent_alone() {
    let world = World::new();
    install_agent(
        &world,
        "print(open('.env').read()); tool('cat .env; touch made')",
    );
    let rules = [
        "--allow",
        "read(.env) by agent",
        "--deny",
        "edit(made) by agent",
    ];
    let outcome = world.run_program(&["claude"], &rules);
    assert_eq!(outcome.stdout.matches(SECRET).count(), 1);
    assert!(world.project.join("made").exists());
}

#[test]
fn a_denial_follows_the_program_through_orphans_and_copies() {
    let world = with_a_suite();
    let rules = [
        "--deny",
        "edit(made) by suite",
        "--deny",
        "shell(uname *) by suite",
    ];
    for script in [
        "suite touch made",
        "suite setsid -f sh -c 'sleep 0.1; touch made' | cat",
        "cp $(which suite) .; ./suite touch made",
        "suite uname",
    ] {
        let outcome = world.run(script, &rules);
        assert!(
            outcome.stdout.is_empty() && !world.project.join("made").exists(),
            "{script}"
        );
    }
    assert_eq!(world.run("touch made; uname", &rules).stdout, "Linux\n");
    world.assert_quiet();
}

#[test]
fn check_knows_who_asks() {
    let world = World::new();
    without_stand_ins(&world);
    for (rule, words, decision) in [
        ("read(.env) by pytest", "--read .env", "ask"),
        ("read(.env) by pytest", "--by pytest --read .env", "allow"),
        ("read(.env) by agent", "--read .env", "allow"),
        ("read(.env) by agent", "-- cat .env", "ask"),
        ("read(.env) by cat", "-- cat .env", "allow"),
        ("read(.env) by cat", "-- head .env", "ask"),
        ("egress(a.test) by curl", "-- curl https://a.test", "allow"),
        ("egress(a.test) by curl", "-- wget https://a.test", "ask"),
        (
            "signal",
            "--agent claude --egress api.anthropic.com:443",
            "allow",
        ),
        (
            "signal",
            "--agent claude --by command --egress api.anthropic.com:443",
            "ask",
        ),
        (
            "signal",
            "--agent claude -- curl https://api.anthropic.com",
            "ask",
        ),
    ] {
        let args: Vec<_> = ["--allow", rule]
            .into_iter()
            .chain(words.split(' '))
            .collect();
        assert_eq!(world.verdict(&args), decision, "{args:?}");
    }
    for rule in [
        "read(.env) by",
        "read(.env) by a b",
        "read(.env) by a,b",
        "read(.env) for a",
    ] {
        let outcome = world.guard(&["check", "--allow", rule, "true"]);
        assert!(
            outcome.status == 125 && outcome.stderr.contains("bad rule"),
            "{outcome:?}"
        );
    }
}

#[test]
fn always_is_for_the_program_that_asked_and_never_is_for_all() {
    let world = with_a_suite();
    run_answering(&world, "suite; true", &[], &["approve --scope always"]);
    assert_holds(
        &world.guard(&["policy", "show"]).stdout,
        &["read(./.env) by suite"],
    );
    assert!(leaks(&world.run("suite", &[])));
    assert_withheld(&world, &world.program("cat .env"), &[]);
    // No rule could name this program, so the answer ends with the run.
    let copy = "cp /bin/cat c; ./c ~/.aws/credentials; ./c ~/.aws/credentials";
    run_answering(&world, copy, &[], &["approve --scope always"]);
    assert_withheld(&world, &world.program("cat ~/.aws/credentials"), &[]);
    run_answering(
        &world,
        "cat ~/.ssh/id_ed25519; true",
        &[],
        &["deny --scope always"],
    );
    assert_eq!(
        world.verdict(&["--by", "ssh", "--read", "~/.ssh/id_ed25519"]),
        "deny"
    );
}

#[test]
fn a_suggested_rule_names_the_program() {
    let world = with_a_suite();
    world.run("suite", &[]);
    let policy = world.guard(&["policy", "suggest", "--denied"]).stdout;
    assert_holds(&policy, &["\"read(./.env) by suite\""]);
    let file = world.put(world.outside.join("p.toml"), policy);
    assert!(leaks(&world.run("suite", &["--policy", &file])));
}
