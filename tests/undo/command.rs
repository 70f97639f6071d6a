//! `guard undo` as a person uses it.

use super::{assert_state, damage, state, undo};
use crate::support::{Outcome, World, assert_holds};

fn on_terminal(world: &World, typed: &str) -> Outcome {
    let line = format!("{} undo", world.guard.display());
    world.finish(world.start(&["script", "-qec", &line, "/dev/null"]), typed)
}

#[test]
fn it_shows_what_it_would_do_and_changes_nothing_without_a_yes() {
    let world = World::new();
    let before = state(&world);
    let ran = damage(
        &world,
        "sed -i s/a/x/ src/a.txt; rm src/b.txt; mv data moved; echo x >$'new\\e[2J'",
    );
    assert!(ran.stderr.contains("4 files changed"), "{ran:?}");
    let after = state(&world);
    let preview = world.guard(&["undo", "--dry-run"]).succeeded().stdout;
    let steps = [
        "  move    moved/ back to data",
        "  remove  new\\u{1b}[2J",
        "  revert  src/a.txt",
        "  restore src/b.txt",
    ];
    assert_eq!(preview.lines().skip(1).collect::<Vec<_>>(), steps);
    let unasked = world.guard_with_input(&["undo"], "y\n");
    assert!(
        unasked.status == 1 && unasked.stderr.contains("--yes"),
        "{unasked:?}"
    );
    for answer in ["n\n", "\n"] {
        assert_eq!(on_terminal(&world, answer).status, 1);
    }
    assert_state(&world, &after, "not yet");
    on_terminal(&world, "y\n").succeeded();
    assert_state(&world, &before, "undone");
}

#[test]
fn paths_are_undone_by_their_old_or_new_names_and_the_rest_later() {
    let world = World::new();
    let before = state(&world);
    damage(
        &world,
        "echo x >src/a.txt; echo x >src/b.txt; mv src/new.txt moved; rm -r data; mkdir -p n/m; echo x >n/m/f",
    );
    let in_src = format!(
        "cd src && {} undo --yes --path a.txt --path ../data/db --path new.txt",
        world.guard.display()
    );
    world.native(&in_src).succeeded();
    let texts =
        ["src/a.txt", "data/db", "src/new.txt", "src/b.txt", "n/m/f"].map(|path| world.text(path));
    assert_eq!(texts, ["a\n", "rows\n", "work\n", "x\n", "x\n"]);
    assert!(
        undo(&world, &["--path", "nowhere"])
            .succeeded()
            .stderr
            .contains("nothing to undo")
    );
    undo(&world, &[]).succeeded();
    assert_state(&world, &before, "");
}

#[test]
fn a_long_undo_shows_its_progress_and_then_clears_it() {
    let world = World::new();
    damage(&world, "touch made{1..6}");
    let slowly = "strace -qqq -o /dev/null -e unlinkat -e inject=unlinkat:delay_enter=150ms";
    let line = format!("{slowly} {} undo --yes", world.guard.display());
    let shown = world
        .finish(world.start(&["script", "-qec", &line, "/dev/null"]), "")
        .succeeded()
        .stdout;
    assert_holds(
        &shown,
        &["█░", " 5/6 files", "\r\x1b[Kguard: reverted 6 files"],
    );
}

#[test]
fn it_finishes_when_nobody_reads_its_output() {
    let world = World::new();
    damage(&world, "echo x >src/a.txt");
    world
        .native(&format!("{} undo --yes >/dev/full", world.guard.display()))
        .succeeded();
    assert_eq!(world.text("src/a.txt"), "a\n");
}

#[test]
fn an_unknown_run_is_named() {
    let world = World::new();
    assert!(undo(&world, &[]).stderr.contains("no run in"));
    let outcome = undo(&world, &["../x"]);
    assert!(
        outcome.status == 1 && outcome.stderr.contains("no run `../x`"),
        "{outcome:?}"
    );
}
