//! `guard policy allow`, `ask`, `deny`, `forget` and `reload`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};

use super::{assert_holds, assert_verdicts, run_answering, user_policy};
use crate::support::{World, wait_for};

/// A run that carries out lines as it gets them.
struct LiveRun(Child, BufReader<ChildStdout>);

impl LiveRun {
    fn start(world: &World, options: &[&str]) -> Self {
        let shell = world.program("while read -r line; do (eval \"$line\"); echo $?; done");
        Self::of(world, &shell, options)
    }

    fn of(world: &World, program: &[String], options: &[&str]) -> Self {
        let mut child = world.start(&world.guarded(program, options));
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut run = Self(child, output);
        assert!(run.succeeds("true"));
        run
    }

    fn send(&mut self, line: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn has_succeeded(&mut self) -> bool {
        let mut status = String::new();
        self.1.read_line(&mut status).unwrap();
        status == "0\n"
    }

    fn succeeds(&mut self, line: &str) -> bool {
        self.send(line);
        self.has_succeeded()
    }
}

#[test]
fn a_denial_names_the_step_that_lifts_it() {
    let world = World::new();
    for script in [
        "echo x >~/\"it's here\"",
        "perl -pe1 ~/.aws/credentials | grep -q aws",
    ] {
        let refused = world.run(script, &[]);
        assert_ne!(refused.status, 0);
        let (_, step) = refused
            .stderr
            .split_once("the user can run: guard")
            .unwrap();
        let step = format!("{} {}", world.guard.display(), step.lines().next().unwrap());
        assert_holds(&world.native(&step).succeeded().stdout, &[".policy.toml"]);
        world.run(script, &[]).succeeded();
    }
    assert_verdicts(&world, &[("--by python3 --read ~/.aws/credentials", "ask")]);
    let elsewhere = format!(
        "--workspace {} --edit \"~/it's here\"",
        world.outside.display()
    );
    assert_verdicts(&world, &[(&elsewhere, "ask")]);
}

#[test]
fn a_live_run_takes_rules_up() {
    let world = World::new();
    let mut run = LiveRun::start(&world, &["--deny", "edit(./flag)"]);
    assert!(!run.succeeds("echo >~/a"));
    let added = world.guard(&["policy", "allow", "edit(~/a)"]).succeeded();
    assert_holds(&added.stdout, &["1 live run"]);
    assert!(run.succeeds("echo >~/a") && run.succeeds("echo >b"));
    world
        .guard(&["policy", "deny", "--user", "edit(./b)"])
        .succeeded();
    world.guard(&["policy", "forget", "edit(~/a)"]).succeeded();
    assert!(!run.succeeds("echo >b") && !run.succeeds("echo >~/a") && !run.succeeds("echo >flag"));

    user_policy(&world, "[rules");
    assert_eq!(world.guard(&["policy", "reload"]).status, 1);
    assert!(!run.succeeds("echo >b"));
    user_policy(&world, "");
    world.guard(&["policy", "reload"]).succeeded();
    assert!(run.succeeds("echo >b"));
    world.finish(run.0, "");
    assert_holds(&world.text(&world.audit_file), &["policy.reloaded"]);
}

#[test]
fn a_new_rule_settles_a_waiting_question() {
    let world = World::new();
    let mut run = LiveRun::start(&world, &["--ask-via", "socket"]);
    run.send("echo >~/a");
    wait_for(|| world.guard(&["pending", "--json"]).stdout.pop());
    world.guard(&["policy", "allow", "edit(~/a)"]).succeeded();
    assert!(run.has_succeeded());
    world.finish(run.0, "");
}

#[test]
fn an_older_workspace_policy_that_the_agent_checks_out_is_not_taken_up() {
    let world = World::new();
    world.put(".guard/policy.toml", "# nothing yet\n");
    world
        .native("git add . && git commit -qm old && git branch old")
        .succeeded();
    world
        .guard(&["policy", "deny", "--project", "edit(./b)"])
        .succeeded();
    world.native("git commit -qam new").succeeded();
    let mut run = LiveRun::start(&world, &[]);
    assert!(run.succeeds("git checkout -q old"));
    world.guard(&["policy", "allow", "edit(~/a)"]).succeeded();
    assert!(run.succeeds("echo >~/a") && !run.succeeds("echo >b"));
    world.finish(run.0, "");
}

#[test]
fn the_file_keeps_its_comments_its_link_and_its_content_after_a_bad_rule() {
    let world = World::new();
    let text = "# mine\r\n[rules]\r\ndeny = [\r\n  'edit(~/a)',\r\n  'shell(x)', # why\r\n]\r\n";
    let real = world.put(world.home.join("dotfiles/policy.toml"), text);
    world
        .native("mkdir -p ~/.config/guard; ln -s ~/dotfiles/policy.toml ~/.config/guard")
        .succeeded();
    let bad = world.guard(&["policy", "ask", "--user", "edit(~/b)", "shel(x)"]);
    assert_holds(&bad.stderr, &["did you mean `shell`"]);
    assert_eq!(world.text(&real), text);
    world
        .guard(&["policy", "allow", "--user", "edit(~/a)"])
        .succeeded();
    assert_eq!(
        world.text(&real),
        "# mine\r\n[rules]\r\ndeny = [\r\n  'shell(x)', # why\r\n]\r\nallow = [\r\n    \"edit(~/a)\",\r\n]\r\n"
    );
    user_policy(&world, "[reads]\nwatch = false\n");
    let useless = world.guard(&["policy", "deny", "--user", "read(~/a)"]);
    assert_holds(&useless.stderr, &["nothing was changed"]);
    assert_eq!(world.text(&real), "[reads]\nwatch = false\n");
}

#[test]
fn a_project_rule_keeps_trust_and_gives_none() {
    let world = World::new();
    for rule in ["edit(~/a)", "edit(~/b)"] {
        world
            .guard(&["policy", "allow", "--project", rule])
            .succeeded();
    }
    assert_verdicts(&world, &[("--edit ~/a", "allow"), ("--edit ~/b", "allow")]);
    world.put(".guard/policy.toml", "mode = 'auto-run'\n");
    let added = world.guard(&["policy", "allow", "--project", "edit(~/c)"]);
    assert_holds(&added.stderr, &["guard policy trust"]);
    assert_verdicts(&world, &[("--edit ~/c", "ask")]);
}

#[test]
fn a_rule_replaces_the_opposite_answer() {
    let world = World::new();
    run_answering(&world, "echo >~/a", &[], &["approve --scope always"]);
    world.guard(&["policy", "ask", "edit(~/a)"]).succeeded();
    assert_verdicts(&world, &[("--edit ~/a", "ask")]);
}

#[test]
fn inside_a_run_the_users_commands_say_so_and_cause_no_denial() {
    let world = World::new();
    for words in [
        "policy allow 'edit(~/a)'",
        "policy trust",
        "diff",
        "log",
        "undo",
        "pending",
    ] {
        let outcome = world.run(&format!("{} {words}", world.guard.display()), &[]);
        assert_eq!(
            (outcome.status, outcome.stderr.lines().count()),
            (1, 1),
            "{outcome:?}"
        );
        assert_holds(&outcome.stderr, &["inside a run"]);
        world.assert_quiet();
    }
    assert_verdicts(&world, &[("--edit ~/a", "ask")]);
}

#[test]
fn rules_from_the_agents_sandbox_outlast_a_change_to_its_settings() {
    let world = World::new();
    let settings = r#"{"sandbox": {"enabled": true, "filesystem": {"denyWrite": ["./b"]}}}"#;
    let settings = world.put(".claude/settings.json", settings);
    let script = "#!/bin/bash\nwhile read -r line; do sh -c \"$line\"; echo $?; done";
    let mut run = LiveRun::of(&world, &[world.install("claude", script)], &[]);
    assert!(!run.succeeds("echo >b"));
    std::fs::remove_file(settings).unwrap();
    world.guard(&["policy", "reload"]).succeeded();
    assert!(run.succeeds("echo >c") && !run.succeeds("echo >b"));
    world.finish(run.0, "");
}
