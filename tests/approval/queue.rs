//! Questions that wait together, and questions that end without an answer.

use std::io::Write;

use super::{asked, has_sources, pending, questions, start, wait_for_file};
use crate::support::{World, wait_for};

#[test]
fn equal_questions_are_one_and_the_rest_of_the_run_goes_on() {
    let world = World::new();
    let script = "for n in 1 2 3; do (echo $n >>$OUT/keep) & done; rm -rf src & : >went-on; wait";
    let child = start(&world, script, &[]);
    wait_for_file(&world, "went-on");
    questions::<2>(&world);
    for question in pending(&world) {
        let verb = if question["tool"] == "edit" {
            "deny"
        } else {
            "approve"
        };
        assert_eq!(
            world
                .guard(&[verb, question["id"].as_str().unwrap()])
                .status,
            0
        );
    }
    assert!(world.finish(child, "").status == 0 && !has_sources(&world));
    assert_eq!(world.denied("edit").len(), 3);
}

#[test]
fn a_question_lasts_while_one_of_its_callers_lives() {
    let world = World::new();
    let script = "rm -rf src & a=$!; rm -rf src & b=$!; read; kill -9 $a; wait $a; : >one-left; read; kill -9 $b; read";
    let mut child = start(&world, script, &[]);
    let [id] = questions(&world);
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    wait_for_file(&world, "one-left");
    questions::<1>(&world);
    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    questions::<0>(&world);
    let late = world.guard(&["approve", &id, "--scope", "always"]);
    assert!(
        late.status == 1 && late.stderr.contains("no question"),
        "{late:?}"
    );
    world.finish(child, "\n");
    world.run("rm -rf src", &[]);
    assert!(has_sources(&world));
}

// nono#1524
#[test]
fn a_question_that_times_out_is_denied_and_recorded() {
    let world = World::new();
    world.finish(start(&world, "rm -rf src", &["--ask-timeout", "1"]), "");
    assert!(has_sources(&world));
    assert_eq!(asked(&world), ["deny by timeout"]);
}

#[test]
fn a_wide_answer_settles_a_flood_of_questions() {
    let world = World::new();
    let child = start(
        &world,
        "for n in {1..100}; do (echo >$OUT/file$n) & done; wait",
        &[],
    );
    let [first, ..] = questions::<100>(&world);
    assert_eq!(
        world
            .guard(&["approve", &first, "--scope", "run", "--choice", "1"])
            .status,
        0
    );
    assert_eq!(world.finish(child, "").status, 0);
    assert_eq!(world.outside.read_dir().unwrap().count(), 101);
}

#[test]
fn a_new_mode_settles_waiting_questions_and_is_recorded() {
    for (mode, is_kept) in [("yolo", false), ("dont-ask", true)] {
        let world = World::new();
        let child = start(&world, "rm -rf src", &[]);
        questions::<1>(&world);
        let switch = world.guard(&["mode", mode]);
        assert_eq!(switch.status, 0, "{switch:?}");
        world.finish(child, "");
        assert_eq!(has_sources(&world), is_kept);
        assert!(world.text(&world.audit_file).contains(if is_kept {
            "dont-ask"
        } else {
            "auto-run"
        }));
        assert!(
            world
                .guard(&["mode", "plan"])
                .stderr
                .contains("no live run")
        );
    }
}

#[test]
fn the_mode_of_a_run_without_questions_can_be_switched() {
    let world = World::new();
    let script = "echo 1 >one; : >$TMPDIR/ready; read; echo 2 >two";
    let child = world.start(&world.guarded(&world.program(script), &["--mode", "plan"]));
    wait_for(|| world.root.join("tmp/ready").exists().then_some(()));
    assert_eq!(world.guard(&["mode", "accept-edits"]).status, 0);
    world.finish(child, "\n");
    assert_eq!(
        (world.text("one"), world.text("two")),
        ("".into(), "2\n".into())
    );
}
