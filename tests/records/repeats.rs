//! A noisy run's log stays small, and still accounts for every request.

use serde_json::Value;

use super::output;
use crate::support::{World, assert_holds, wait_for};

/// How many requests the records that pass `is_wanted` stand for.
fn total(world: &World, is_wanted: impl Fn(&Value) -> bool) -> u64 {
    let records = world.audit().into_iter().filter(is_wanted);
    records.map(|it| it["count"].as_u64().unwrap_or(1)).sum()
}

const PRELUDE: &str = "import os, random, string
def make(name): open(name, 'w').close()
def fresh(): return ''.join(random.choices(string.ascii_lowercase, k=12))
random.seed(1)
";

#[test]
fn short_lived_files_are_counted_and_those_that_stay_are_listed() {
    for (step, edits) in [
        ("make('lock'); os.unlink('lock')", 2),
        ("make(f'lock.{i}'); os.unlink(f'lock.{i}')", 2),
        ("n = fresh(); make(n); os.chmod(n, 0o600); os.unlink(n)", 3),
        (
            "n = fresh(); os.mkdir(n); make(n + '/f'); os.unlink(n + '/f'); os.rmdir(n)",
            4,
        ),
        ("n = fresh(); make(n); os.rename(n, 'state')", 2),
        (
            "n = fresh(); make(n); os.link(n, 'lock'); os.unlink(n); os.unlink('lock')",
            4,
        ),
    ] {
        let world = World::new();
        let script = format!(
            "{PRELUDE}for i in range(4000): {step}
make('stays'); make('draft'); os.rename('draft', 'final'); os.unlink('.gitignore')"
        );
        world.run(&script, &[]).succeeded();
        assert_eq!(
            total(&world, |it| it["tool"] == "edit"),
            4000 * edits + 4,
            "{step}"
        );
        let records = world.audit();
        assert!(records.len() < 1200, "{step}: {}", records.len());
        for name in ["stays", "final", ".gitignore"] {
            let path = world.project.join(name);
            let is_listed =
                |it: &Value| it["input"]["path"] == path.to_str().unwrap() && it["count"].is_null();
            assert!(records.iter().any(is_listed), "{step}: {name}");
        }
        output(&world, &["log", "--verify"]);
    }
}

#[test]
fn a_command_in_a_loop_is_counted_and_another_is_listed() {
    let world = World::new();
    world.run(
        "for i in {1..400}; do /bin/true $i; done; /bin/true other",
        &[],
    );
    assert_eq!(
        total(&world, |it| it["input"]["argv"][0] == "/bin/true"),
        401
    );
    assert!(world.audit().len() < 120);
    for args in [&["log"][..], &["log", "--tree"]] {
        assert_holds(&output(&world, args), &["true other", "repeats like this"]);
    }
}

#[test]
fn no_denial_is_lost() {
    let world = World::new();
    let script = "exec 2>/dev/null; for i in {1..2500}; do : >$OUT/keep; done; : >$OUT/keep2";
    let told = world.run(script, &["--mode", "dont-ask"]).stderr;
    assert_holds(&told, &["2501 requests denied"]);
    assert_eq!(total(&world, |it| it["decision"] == "deny"), 2501);
    let records = world.audit();
    assert!(records.len() < 1020 && records.last().unwrap()["denials"] == 2501);
    assert_holds(&output(&world, &["log", "--denied"]), &["keep2", "repeats"]);
    assert_holds(
        &world.guard(&["policy", "suggest"]).stderr,
        &["2501 questions"],
    );
}

#[test]
fn what_is_held_or_counted_is_written_while_the_run_is_idle() {
    let world = World::new();
    let script = format!(
        "{PRELUDE}for i in range(300): make('lock'); os.unlink('lock')\nmake('stays'); input()"
    );
    let guard = world.start(&world.guarded(&world.program(&script), &[]));
    wait_for(|| {
        let log = world.text(&world.audit_file);
        (log.contains("project/stays") && log.contains(r#""count":"#)).then_some(())
    });
    world.finish(guard, "\n").succeeded();
}

#[test]
fn a_suggested_policy_covers_what_was_counted() {
    let world = World::new();
    let script = format!(
        "{PRELUDE}for name in [*(f'lock.{{os.getpid()}}{{i}}' for i in range(500)), 'once']:
    path = os.environ['OUT'] + '/' + name; make(path); os.unlink(path)"
    );
    world.run(&script, &["--mode", "auto-run"]).succeeded();
    let policy = world.put("../learned.toml", output(&world, &["policy", "suggest"]));
    world
        .run(&script, &["--policy", &policy, "--fail-on-deny"])
        .succeeded();
}
