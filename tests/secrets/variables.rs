//! What a run sees of the secrets in guard's environment.

use super::{TOKEN, set};
use crate::support::{SECRET, World, assert_holds};

fn with_secrets() -> World {
    let mut world = World::new();
    set(&mut world, "GITHUB_TOKEN", TOKEN);
    set(&mut world, "DB_PASSWORD", SECRET);
    set(
        &mut world,
        "DB",
        &format!("postgres://app:{SECRET}@db.test/app"),
    );
    set(&mut world, "COPY", &format!("-p {SECRET} -v"));
    world
}

#[test]
fn variables_get_the_same_stand_ins_in_each_run_and_are_named_once() {
    let world = with_secrets();
    let script = "echo $GITHUB_TOKEN $DB_PASSWORD $DB $COPY";
    let first = world.run(script, &[]).succeeded();
    let words: Vec<_> = first.stdout.split_whitespace().collect();
    let (token, password) = (words[0], words[1]);
    assert!(token.starts_with("ghp_") && token != TOKEN && password != SECRET);
    assert_eq!((token.len(), password.len()), (TOKEN.len(), SECRET.len()));
    let rest = format!("postgres://app:{password}@db.test/app -p {password} -v");
    assert_eq!(words[2..].join(" "), rest);
    assert_eq!(first.stderr.matches("stand-ins").count(), 1);
    assert_holds(
        &first.stderr,
        &["GITHUB_TOKEN", "DB_PASSWORD", "secret(NAME)"],
    );
    assert_eq!(world.run(script, &["--allow", "*"]).stdout, first.stdout);
}

#[test]
fn a_run_without_secrets_says_nothing_and_needs_no_key() {
    let world = World::new();
    assert_eq!(world.run("true", &["--quiet"]).succeeded().stderr, "");
    assert!(!world.home.join(".local/state/guard/stand-ins.key").exists());
}

#[test]
fn neither_other_processes_nor_the_key_can_be_read() {
    let world = with_secrets();
    let mut other = world.start(&["sleep", "100"]);
    let script = format!(
        "cat /proc/{{$PPID,{0},{0}/task/{0}}}/environ ~/.local/state/guard/stand-ins.key; ps eww {0}",
        other.id()
    );
    let guarded = world.run(&script, &["--mode", "auto-run", "--allow", "read(/**)"]);
    let native = world.native(&script);
    other.kill().and(other.wait()).unwrap();
    for part in [SECRET, "stand-in key 1"] {
        assert!(
            native.stdout.contains(part) && !guarded.stdout.contains(part),
            "{guarded:?}"
        );
    }
}

#[test]
fn a_run_works_where_the_key_cannot_be_stored() {
    let world = with_secrets();
    world.put("../.local/state/guard/stand-ins.key/in-the-way", "");
    let shown = world.run("echo -n $DB_PASSWORD", &[]).succeeded().stdout;
    assert!(shown.len() == SECRET.len() && shown != SECRET);
}

#[test]
fn a_hook_keeps_its_environment() {
    let world = with_secrets();
    let hook = world.install("hook", "#!/bin/sh\necho $DB_PASSWORD >$OUT/seen\n");
    let hooks = serde_json::json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": hook}]}]}});
    world.put(world.config.join("hooks.json"), hooks.to_string());
    world.run("true", &[]).succeeded();
    assert_eq!(world.text(world.outside.join("seen")).trim(), SECRET);
}
