//! `[lock]`. Each command runs in a mount namespace, in which `/etc` is the test's own.

use super::user_policy;
use crate::support::{Outcome, World, assert_holds};

const SYSTEM: &str = "extends = ['rust']
[limits]
minutes = 60
[lock]
modes = ['accept-edits', 'manual', 'plan']
keys = ['reads.watch', 'records', 'rules', 'limits', 'hooks']";

fn with_system_policy(text: &str) -> World {
    let world = World::new();
    world.put(world.root.join("etc/guard/policy.toml"), text);
    world
}

/// Runs a script in which `guard` is the command.
fn shell(world: &World, script: &str) -> Outcome {
    let root = world.root.display();
    let script = format!("mount --bind {root}/etc /etc && PATH=$PATH:{root} || exit\n{script}");
    let argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script];
    world.finish(world.start(&argv), "")
}

#[test]
fn a_layer_that_would_undo_a_lock_stops_guard() {
    let world = with_system_policy(SYSTEM);
    for (text, cause) in [
        ("mode = 'yolo'", ":1: the mode cannot be auto-run"),
        ("\n[reads]\nwatch = false", ":3: `reads.watch` is locked"),
        ("reads = { \"watch\" = false }", "`reads.watch` is locked"),
        ("records.undo = false", "`records.undo` is locked"),
        ("records.export = 'syslog://a.test'", "`records.export`"),
        ("rules.allow = ['shell(*)']", "`rules.allow` is locked"),
        ("extends = ['node']", "`rules.allow` is locked"),
        ("limits.minutes = 60.5", "`limits.minutes` is locked"),
        ("limits.processes = 99999", "`limits.processes` is locked"),
    ] {
        let path = user_policy(&world, text);
        let outcome = shell(&world, "guard run -- echo started");
        assert_eq!((outcome.status, &*outcome.stdout), (125, ""), "{text}");
        assert_holds(&outcome.stderr, &[cause, "by /etc/guard/policy.toml:"]);
        world.guard(&["policy", "validate", &path]).succeeded();
    }
}

#[test]
fn a_layer_may_repeat_or_tighten_what_is_locked() {
    let world = with_system_policy(SYSTEM);
    user_policy(
        &world,
        "mode = 'manual'\nextends = ['rust']\nreads.watch = true\nrecords.undo = true
        rules.deny = ['shell(make)']\nlimits = { minutes = 5, memory_mb = 4000 }",
    );
    world.put(".guard/policy.toml", "reads.watch = false");
    assert_holds(
        &shell(&world, "guard policy show").succeeded().stdout,
        &[
            "# locked by /etc/guard/policy.toml:5: modes = [\"accept-edits\", \"manual\", \"plan\"]",
            "# locked by /etc/guard/policy.toml:6: reads.watch",
            "watch = true",
            "minutes = 5",
        ],
    );
    let trusted = shell(&world, "guard policy trust; guard check ls");
    assert_holds(&trusted.stderr, &["`reads.watch` is locked"]);
}

#[test]
fn flags_hooks_and_a_live_switch_are_refused() {
    let world = with_system_policy(SYSTEM);
    let live = "guard run -- sh -c ': >started; until [ -e done ]; do sleep 0.05; done' &
        until [ -e started ]; do sleep 0.05; done
        guard mode yolo; status=$?; guard mode manual; : >done; wait; exit $status";
    for (script, cause) in [
        (
            "guard run --mode headless -- true",
            "--mode: the mode cannot",
        ),
        ("guard run --allow edit -- true", "--allow: `rules.allow`"),
        ("guard run --policy ci -- true", "is locked"),
        (
            "guard policy allow 'shell(make)'",
            "`rules.allow` is locked",
        ),
        (live, "locked to accept-edits, manual, plan"),
    ] {
        let outcome = shell(&world, script);
        assert_ne!(outcome.status, 0, "{outcome:?}");
        assert_holds(&outcome.stderr, &[cause, "by /etc/guard/policy.toml:"]);
    }
    world.put(world.config.join("hooks.json"), "{\"hooks\": {}}");
    let outcome = shell(&world, "guard run -- true");
    assert_holds(&outcome.stderr, &["hooks.json: `hooks` is locked"]);
}

#[test]
fn a_saved_approval_does_not_undo_a_lock() {
    let world = with_system_policy(SYSTEM);
    let line = "rm -rf src";
    super::run_answering(&world, line, &[], &["approve --scope always"]);
    world.put("src/new.txt", "work");
    assert_eq!(world.verdict(&[line]), "allow");
    let outcome = shell(&world, &format!("guard check '{line}'"));
    assert_eq!(outcome.status, 3);
    assert_holds(&outcome.stderr, &["\"always\" does not apply", "is locked"]);
}

#[test]
fn a_lock_that_would_not_hold_is_an_error() {
    for (text, cause) in [
        ("lock.keys = ['reads.wacth']", "did you mean `reads.watch`?"),
        ("lock.modes = []", "no mode"),
        ("mode = 'yolo'\nlock.modes = ['plan']", "cannot be auto-run"),
    ] {
        let outcome = shell(&with_system_policy(text), "guard check ls");
        assert_holds(&outcome.stderr, &["/etc/guard/policy.toml:1", cause]);
    }
    let world = with_system_policy("lock.modes = ['plan']");
    assert_eq!(shell(&world, "guard check make").status, 4);
    user_policy(&world, "[lock]\nkeys = ['records']");
    let outcome = world.guard(&["check", "ls"]);
    assert_holds(&outcome.stderr, &["only in /etc/guard/policy.toml"]);
}

#[test]
fn another_home_does_not_undo_a_rule() {
    let world = with_system_policy("rules.deny = ['read(~/notes/**)']\nlock.keys = ['rules']");
    let account = format!("root:x:0:0::{}:/bin/sh\n", world.home.display());
    world.put(world.root.join("etc/passwd"), account);
    let outcome = shell(
        &world,
        "notes=~/notes/a; HOME=$OUT guard check --read $notes",
    );
    assert_eq!(outcome.status, 4, "{outcome:?}");
}
