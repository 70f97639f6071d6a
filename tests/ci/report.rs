//! `--report` and `--fail-on-deny`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{outside_code, write_to_markup};
use crate::support::{SECRET, World};

const WORK: &str = "echo 1 >made; echo 1 >$OUT/new; echo 2 >$OUT/new; echo 1 >locked; true";

fn json(world: &World, path: &str) -> Value {
    serde_json::from_str(&world.text(path)).unwrap()
}

/// Checks that each field of `fixture` is there, with a value of the same kind.
#[track_caller]
fn assert_has_shape(found: &Value, fixture: &Value) {
    assert_eq!(
        std::mem::discriminant(found),
        std::mem::discriminant(fixture),
        "{found} is not like {fixture}"
    );
    match fixture {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, value)| assert_has_shape(&found[name], value)),
        Value::Array(items) => found
            .as_array()
            .unwrap()
            .iter()
            .zip(items)
            .for_each(|(a, b)| assert_has_shape(a, b)),
        _ => {}
    }
}

#[test]
fn json_tells_what_was_skipped_from_what_was_refused() {
    for mode in ["accept-edits", "dont-ask"] {
        let world = World::new();
        let outcome = world.run(
            WORK,
            &[
                "--report",
                "new/report.JSON",
                "--deny",
                "edit(locked)",
                "--mode",
                mode,
            ],
        );
        let report = json(&world, "new/report.JSON");
        assert!(
            outcome.status == 0 && outcome.stdout.is_empty(),
            "{outcome:?}"
        );
        assert_has_shape(
            &report,
            &serde_json::from_str(include_str!("report-v1.json")).unwrap(),
        );
        let numbers = ["version", "status", "files_changed", "denied"]
            .map(|name| report[name].as_u64().unwrap());
        assert_eq!(
            (numbers, &report["run"]),
            ([1, 0, 1, 3], &world.audit()[0]["run"])
        );
        let (skipped, refused) = (&report["skipped"][0], &report["refused"][0]);
        assert!(
            skipped["what"].as_str().unwrap().ends_with("/outside/new") && skipped["count"] == 2,
            "{report:#}"
        );
        assert!(
            refused["what"].as_str().unwrap().ends_with("/locked") && refused["by"] == "rule",
            "{report:#}"
        );
        assert_eq!(
            world
                .guard(&["log", "--verify", report["audit_log"].as_str().unwrap()])
                .status,
            0
        );

        world.run(
            WORK,
            &[
                "--allow",
                skipped["rules"][0].as_str().unwrap(),
                "--mode",
                mode,
            ],
        );
        world.assert_quiet();
    }
}

#[test]
fn every_skipped_request_is_listed_or_counted() {
    let world = World::new();
    world.run(
        "for n in {1..1200}; do echo >$OUT/file$n; done 2>/dev/null",
        &["--report", "report.json"],
    );
    let report = json(&world, "report.json");
    let listed = report["skipped"].as_array().unwrap().len() as u64;
    assert!(listed >= 1000 && listed + report["unlisted_denials"].as_u64().unwrap() == 1200);
}

#[test]
fn a_run_that_is_killed_or_never_starts_is_reported_too() {
    let world = World::new();
    world.run("kill -KILL $$", &["--report", "report.json"]);
    let report = json(&world, "report.json");
    assert_eq!(
        [&report["status"], &report["signal"]],
        [&json!(null), &json!(9)]
    );
    world.run_program(&["no-such-program"], &["--report", "report.md"]);
    assert!(
        world
            .text("report.md")
            .contains("`no-such-program` ended with status 127")
    );
}

#[test]
fn the_agents_text_is_no_markup_and_its_secrets_are_masked() {
    for name in ["report.md", "report.json"] {
        let world = World::new();
        let script = format!("{}; echo >$OUT/password={SECRET}", write_to_markup());
        world.run_program(
            &[
                world.program(&script),
                vec!["--token".into(), SECRET.into()],
            ]
            .concat(),
            &["--report", name],
        );
        let page = world.text(name);
        assert!(
            page.contains("<img") && !page.contains(SECRET) && !page.contains("##["),
            "{page}"
        );
        let markup = outside_code(&page);
        assert!(
            name == "report.json"
                || !["<", "[", "`", "title", "::"]
                    .iter()
                    .any(|it| markup.contains(it)),
            "{page}"
        );
    }
}

#[test]
fn the_agent_can_neither_redirect_nor_spoil_the_report() {
    for script in [
        "ln -sf $OUT/keep out/report.md",
        "ln -f $OUT/keep out/report.md",
        "mv out moved; ln -s $OUT out",
        "rm -rf out; ln -s $OUT out",
        "rm -rf out; : >out",
        "mkdir other; ln -s $OUT/keep other/report.md; rm -rf out; mv -T other out",
        "rm out/report.md; mkfifo out/report.md",
        "rm out/report.md; mkdir -p out/report.md",
    ] {
        for earlier in [None, Some("out/other"), Some("out/report.md")] {
            let world = World::new();
            earlier.map(|path| world.put(path, "earlier"));
            let outcome = world.run(script, &["--report", "out/report.md", "--mode", "headless"]);
            assert!(
                world.text("out/report.md").starts_with("## guard"),
                "{script}, {earlier:?}: {outcome:?}"
            );
            assert!(
                world.text(world.outside.join("keep")) == "keep\n"
                    && !world.outside.join("report.md").exists()
            );
        }
    }
}

#[test]
fn a_report_that_was_locked_out_fails_the_run() {
    let world = World::new();
    let outcome = world.run("chmod a-w src", &["--report", "src/report.md"]);
    // Nothing locks root out.
    assert!(
        outcome.status == 125 || world.text("src/report.md").starts_with("## guard"),
        "{outcome:?}"
    );
    world.native("chmod u+w src");
}

#[test]
fn the_report_is_not_there_for_the_agent_to_commit() {
    let world = World::new();
    let outcome = world.run("git add -A; git status --short", &["--report", "report.md"]);
    assert!(
        outcome.stdout.contains("new.txt") && !outcome.stdout.contains("report"),
        "{outcome:?}"
    );
    assert!(
        world
            .text("report.md")
            .starts_with("## guard: nothing denied\n")
    );
}

#[test]
fn a_path_that_cannot_take_a_report_stops_the_run_before_it_starts() {
    let world = World::new();
    symlink(world.outside.join("keep"), world.project.join("link.md")).unwrap();
    world.put("directory.md/file", "");
    for (path, cause) in [
        ("report.txt", "must end in .json, .md or .html"),
        ("link.md", "symbolic link"),
        ("directory.md", "not a regular file"),
        ("src/a.txt/report.md", "Not a directory"),
        ("missing/../report.md", "no such directory"),
    ] {
        let outcome = world.run("echo ran", &["--report", path]);
        assert!(
            outcome.status == 125 && outcome.stdout.is_empty() && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

#[test]
fn fail_on_deny_changes_only_a_success_with_a_denial() {
    let world = World::new();
    for (script, status) in [
        ("true", 0),
        ("echo >$OUT/new; true", 4),
        ("echo >$OUT/new; exit 7", 7),
    ] {
        assert_eq!(
            world.run(script, &["--fail-on-deny"]).status,
            status,
            "{script}"
        );
    }
}
