//! The recipes in the manual, run as they stand.

use crate::support::{World, code_block};

const PAGE: &str = include_str!("../../docs/ci.md");

fn world() -> World {
    let world = World::new();
    world.install(
        "guard",
        &format!("#!/bin/sh\nexec {} \"$@\"\n", world.guard.display()),
    );
    world
}

#[test]
fn each_job_fails_on_a_denial_and_leaves_its_artifacts() {
    let lines: Vec<_> = PAGE
        .lines()
        .filter_map(|line| line.find("guard run --policy").map(|at| &line[at..]))
        .collect();
    assert_eq!(lines.len(), 2);
    for line in lines {
        let world = world();
        world.install(
            "claude",
            "#!/bin/sh\necho fixed >src/a.txt; git push; true\n",
        );
        let outcome = world.native(line);
        assert_eq!(
            (outcome.status, world.text("src/a.txt").as_str()),
            (4, "fixed\n"),
            "{outcome:?}"
        );
        assert!(
            (world.text("guard/report.json") + &world.text("guard/report.md")).contains("git push")
        );
        assert_eq!(
            world
                .guard(&["log", "--verify", "guard/audit.jsonl"])
                .status,
            0
        );
    }
}

#[test]
fn the_test_on_the_audit_log_notices_a_build_that_strays() {
    let call = "import pathlib, tempfile\ntest_the_build_stays_offline_and_in_the_project(pathlib.Path(tempfile.mkdtemp()))";
    for (recipe, passes) in [("touch built", true), ("-touch $$OUT/built", false)] {
        let world = world();
        world.put("Makefile", format!("all:\n\t{recipe}\n"));
        let outcome = world.native(&format!("{}\n{call}", code_block(PAGE, "python")));
        assert_eq!(
            [
                outcome.status == 0,
                !outcome.stderr.contains("AssertionError")
            ],
            [passes; 2],
            "{outcome:?}"
        );
    }
}
