//! Undo never loses what was done after the run, and links cannot send it elsewhere.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use super::{assert_state, damage, state, undo};
use crate::support::World;

#[test]
fn what_changed_after_the_run_stays_and_force_keeps_it() {
    for (script, later, said) in [
        (
            "echo x >src/a.txt",
            "echo mine >src/a.txt",
            "src/a.txt: it was changed after the run",
        ),
        (
            "echo x >src/a.txt",
            "sed -i s/x/y/ src/a.txt",
            "src/a.txt: it was changed after the run",
        ),
        (
            "echo x >src/a.txt",
            "cp -p src/a.txt ../t; echo y >src/a.txt; touch -r ../t src/a.txt",
            "changed after",
        ),
        (
            "echo x >src/a.txt",
            "rm src/a.txt",
            "src/a.txt: it was removed after the run",
        ),
        (
            "echo x >new",
            "echo mine >>new",
            "new: it was changed after the run",
        ),
        (
            "rm src/a.txt",
            "echo mine >src/a.txt",
            "src/a.txt: it was changed after the run",
        ),
        (
            "sed -i s/a/x/ src/a.txt",
            "echo mine >>src/a.txt",
            "src/a.txt: it was changed after the run",
        ),
        (
            "mv src/a.txt moved",
            "echo mine >src/a.txt",
            "moved: something else has its name now",
        ),
    ] {
        let world = World::new();
        let before = state(&world);
        damage(&world, &format!("{script}; echo x >src/b.txt"));
        world.native(later).succeeded();
        let without_b = || {
            state(&world)
                .lines()
                .filter(|line| !line.contains("b.txt"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let mine = without_b();
        let outcome = undo(&world, &[]);
        assert!(
            outcome.status == 1 && outcome.stderr.contains(said),
            "{script}; {later}: {outcome:?}"
        );
        assert_eq!(
            (without_b(), world.text("src/b.txt")),
            (mine, "b\n".into()),
            "{script}; {later}"
        );

        let partly_undone = state(&world);
        let forced = undo(&world, &["--force"]).succeeded();
        assert_state(&world, &before, later);
        undo(&world, &[forced.stderr.split_whitespace().last().unwrap()]).succeeded();
        assert_state(&world, &partly_undone, later);
    }
}

#[test]
fn later_work_under_a_files_other_name_stays() {
    let world = World::new();
    world.native("ln src/a.txt twin").succeeded();
    damage(&world, "echo x >src/a.txt; rm src/a.txt");
    std::thread::sleep(Duration::from_millis(150));
    world.put("twin", "mine\n");
    assert_eq!(
        (undo(&world, &[]).status, world.text("twin")),
        (1, "mine\n".into())
    );
}

#[test]
fn a_file_that_the_run_never_touched_stays_even_by_force() {
    let world = World::new();
    damage(
        &world,
        "mkdir -p new/deep; echo x >new/deep/theirs; mv data moved",
    );
    world
        .native("echo mine >new/deep/mine; echo mine >moved/mine")
        .succeeded();
    let outcome = undo(&world, &["--force"]);
    assert!(
        outcome.status == 1
            && outcome
                .stderr
                .contains("new/deep: it holds files that stay"),
        "{outcome:?}"
    );
    assert_eq!(
        ["new/deep/mine", "data/mine", "new/deep/theirs"].map(|path| world.text(path)),
        ["mine\n", "mine\n", ""]
    );
}

#[test]
fn a_file_that_the_user_has_put_back_is_no_conflict() {
    let world = World::new();
    damage(&world, "rm src/a.txt; echo x >src/b.txt; echo x >new");
    world.native("git checkout -q src; rm new").succeeded();
    undo(&world, &[]).succeeded();
}

#[test]
fn a_link_in_a_directorys_place_is_not_followed() {
    let world = World::new();
    world.put(world.outside.join("a.txt"), "theirs\n");
    damage(&world, "echo x >src/a.txt; rm src/b.txt; echo x >src/keep");
    world.native("mv src aside; ln -s $OUT src").succeeded();
    let before = world.native("ls -l --full-time $OUT; cat $OUT/*").stdout;
    assert_eq!(undo(&world, &[]).status, 1);
    undo(&world, &["--force"]);
    assert_eq!(
        world.native("ls -l --full-time $OUT; cat $OUT/*").stdout,
        before
    );
}

#[test]
fn links_that_the_run_left_in_place_of_files_are_removed_and_not_written_through() {
    let world = World::new();
    let before = state(&world);
    damage(
        &world,
        "echo x >src/a.txt; ln -sf $OUT/keep src/a.txt; echo x >src/b.txt; ln -f $OUT/keep src/b.txt; rm -r data; ln -s $OUT data",
    );
    undo(&world, &[]).succeeded();
    assert_state(&world, &before, "");
}

#[test]
fn after_a_kill_the_runs_last_writes_are_told_from_later_work() {
    let world = World::new();
    let script = "exec 3>>src/a.txt; echo x >src/b.txt; echo; read; echo late >&3; echo; read";
    let mut guard = world.start(&world.guarded(&world.program(script), &[]));
    let mut lines = BufReader::new(guard.stdout.take().unwrap()).lines();
    lines.next();
    // Long after guard has last seen the run do anything.
    std::thread::sleep(Duration::from_millis(400));
    guard.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    lines.next();

    guard.kill().unwrap();
    world.finish(guard, "");
    std::thread::sleep(Duration::from_millis(50));
    world.put("src/b.txt", "mine\n");
    assert_eq!(undo(&world, &[]).status, 1);
    assert_eq!(
        [world.text("src/a.txt"), world.text("src/b.txt")],
        ["a\n", "mine\n"]
    );
}

#[test]
fn runs_side_by_side_are_undone_each_by_itself() {
    let world = World::new();
    let start = |name: &str| {
        let script = format!(
            "echo x >src/{name}.txt; mkdir -p both; echo x >both/{name}; touch $TMPDIR/{name}; until [ -e $TMPDIR/a -a -e $TMPDIR/b ]; do sleep 0.05; done"
        );
        world.start(&world.launched(&["run", "--", "bash", "-c", &script]))
    };
    let [first, second] =
        [start("a"), start("b")].map(|run| world.finish(run, "").succeeded().stderr);
    undo(&world, &[first.split_whitespace().last().unwrap()]);
    assert_eq!(
        ["src/a.txt", "both/a", "src/b.txt", "both/b"].map(|path| world.text(path)),
        ["a\n", "", "x\n", "x\n"]
    );
    undo(&world, &[second.split_whitespace().last().unwrap()]).succeeded();
    assert_eq!(world.text("src/b.txt"), "b\n");
}
